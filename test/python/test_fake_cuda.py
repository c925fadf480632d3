"""The test double of libcuda refuses what NVIDIA's driver would."""

import sys

import pytest

import harness
import ptx

PRELUDE = f"""
from ctypes import *
from run_ptx import *
stream = open_stream()
buffer = create("cuMemAlloc_v2", 64)
module = create("cuModuleLoadDataEx", {ptx.module("", 1).encode()}, 0, None, None)
function = create("cuModuleGetFunction", module, b"run")

def launch(shared=0):
    config = LaunchConfig((1, 1, 1), (32, 1, 1), shared, stream)
    call("cuLaunchKernelEx", byref(config), function, pointer(pointer(buffer)), None)

def clear(words=1):
    call("cuMemsetD32Async", buffer, 0, c_size_t(words), stream)

def capture(work):
    call("cuStreamBeginCapture_v2", stream, 1)
    work()
    call("cuStreamEndCapture", stream, byref(graph := c_void_p()))
    return graph

def prepare(work):
    return create("cuGraphInstantiateWithFlags", capture(work), c_size_t(0))

def wait():
    call("cuStreamSynchronize", stream)
"""


def run(code, status, **env):
    env |= harness.cuda_env() | {
        "PYTHONPATH": str(ptx.RUNNER.parent),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return harness.run([sys.executable, "-S", "-c", PRELUDE + code], status=status, env=env)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("create('cuCtxPopCurrent_v2'); clear()", "cuMemsetD32Async gave 201"),
        ("clear(16); clear(17)", "68 bytes at offset 0 are out of bounds"),
        ("launch(48 * 1024 + 1)", "has not opted in"),
        ("call('cuFuncSetAttribute', function, 8, 228 * 1024)", "less shared memory"),
        ("call('cuModuleUnload', module); launch()", "cuLaunchKernelEx gave 400"),
        ("capture(wait)", "cuStreamSynchronize gave 900"),
        ("capture(lambda: create('cuMemAlloc_v2', 64))", "cuMemAlloc_v2 gave 900"),
        (
            "call('cuGraphExecUpdate_v2', prepare(clear), capture(launch), (c_size_t * 3)())",
            "cuGraphExecUpdate_v2 gave 910",
        ),
        (
            "graph = prepare(clear); call('cuMemFree_v2', buffer);"
            "call('cuGraphLaunch', graph, stream); wait()",
            "is in no live allocation",
        ),
    ],
)
def test_mistakes(code, message):
    assert message in run(code, 1).stderr


def test_leaks():
    code = "create('cuCtxPopCurrent_v2'); call('cuDevicePrimaryCtxRelease_v2', 0); exit(1)"
    errors = run(code, 1).stderr
    assert all(f"leaked {what}" in errors for what in ("a stream", "a module", "64 bytes"))


def test_pinned_memory_is_read_when_the_work_runs():
    code = """
host = create("cuMemAllocHost_v2", c_size_t(4))
call("cuMemcpyHtoDAsync_v2", buffer, host, c_size_t(4), stream)
memmove(host, b"late", 4)
call("cuMemcpyDtoHAsync_v2", result := create_string_buffer(5), buffer, c_size_t(5), stream)
print(result.raw)
"""
    assert run(code, 0).stdout.strip() == r"b'late\xff'"


def test_failure_is_injected_and_logged(tmp_path):
    log = tmp_path / "log"
    run("clear(); clear()", 1, FAKE_CUDA_FAIL="cuMemsetD32Async:2:2", FAKE_CUDA_LOG=str(log))
    calls = log.read_text().splitlines()
    assert calls[-2:] == ["cuMemsetD32Async bytes=4 -> 0", "cuMemsetD32Async -> 2"]
