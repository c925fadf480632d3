"""Runs the kernel `run` of a PTX file on the first libcuda.so.1 that the loader finds.

Each BUFFER is a file, which is passed as a pointer and then overwritten with the result.
"""

import argparse
import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path


class Attribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_int * 16))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(Attribute)),
        ("attribute_count", c_uint),
    )


MAX_DYNAMIC_SHARED_BYTES = 8
PROGRAMMATIC_SERIALIZATION = 6
library = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if result := library[name](*arguments):
        raise SystemExit(f"{name} gave {result}")


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def open_stream() -> c_void_p:
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 0))
    return create("cuStreamCreate", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptx", type=Path)
    parser.add_argument("buffers", type=Path, nargs="+", metavar="BUFFER")
    parser.add_argument("--blocks", type=int, default=1)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--shared", type=int, default=0, help="bytes of dynamic shared memory")
    parser.add_argument("--launches", type=int, default=1, help="each dependent on the last")
    options = parser.parse_args()

    stream = open_stream()
    module = create("cuModuleLoadDataEx", options.ptx.read_bytes(), 0, None, None)
    function = create("cuModuleGetFunction", module, b"run")
    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, options.shared)

    contents = [path.read_bytes() for path in options.buffers]
    buffers = [create("cuMemAlloc_v2", c_size_t(len(data))) for data in contents]
    for buffer, data in zip(buffers, contents, strict=True):
        call("cuMemcpyHtoDAsync_v2", buffer, data, c_size_t(len(data)), stream)
    arguments = (c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    overlap = ctypes.pointer(Attribute(PROGRAMMATIC_SERIALIZATION, 0, (1,)))
    shape = (options.blocks, 1, 1), (options.threads, 1, 1), options.shared
    for launch in range(options.launches):
        config = LaunchConfig(*shape, stream, overlap, launch > 0)
        call("cuLaunchKernelEx", byref(config), function, arguments, None)

    for path, buffer, data in zip(options.buffers, buffers, contents, strict=True):
        result = ctypes.create_string_buffer(len(data))
        call("cuMemcpyDtoHAsync_v2", result, buffer, c_size_t(len(data)), stream)
        call("cuStreamSynchronize", stream)
        path.write_bytes(result.raw)


if __name__ == "__main__":
    main()
