"""Runs hand-written PTX on the test double of libcuda."""

import sys

import numpy as np

import harness

RUNNER = harness.ROOT / "test" / "cuda" / "run_ptx.py"
# The line at which `module` puts the body.
FIRST_LINE = 10


def module(body, buffers, target="sm_90a"):
    """A kernel in which %a0, %a1, ... point to the buffers, %t is the thread's number in its block,
    %i its number in the grid, and %s the address of dynamic shared memory."""
    parameters = ", ".join(f".param .u64 buffer{i}" for i in range(buffers))
    loads = " ".join(f"ld.param.u64 %a{i}, [buffer{i}];" for i in range(buffers))
    return f""".version 8.4
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry run({parameters}) {{
  .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<32>, %t, %i, %s; .reg .b64 %a<8>, %d<8>;
  {loads}
  mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mad.lo.u32 %i, %r0, %r1, %t;
  mov.u32 %s, memory;
{body}
  ret;
}}
"""


def run(folder, body, *arrays, target="sm_90a", status=0, **launch):
    """Gives the arrays as the kernel leaves them, or with `status=1` the error message."""
    source = folder / "kernel.ptx"
    source.write_text(module(body, len(arrays), target))
    files = [folder / f"buffer{i}" for i in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        file.write_bytes(array.tobytes())
    flags = [f"--{name}={value}" for name, value in launch.items()]
    command = [sys.executable, "-S", RUNNER, source, *files, *flags]
    result = harness.run(command, status=status, env=harness.cuda_env())
    if status:
        return result.stderr
    return [
        np.fromfile(file, array.dtype).reshape(array.shape)
        for file, array in zip(files, arrays, strict=True)
    ]
