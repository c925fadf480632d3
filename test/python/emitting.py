"""Small modules with weights, and the steps that turn them into bundles."""

import ml_dtypes
import numpy as np

import tensor_files
from harness import tool

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i32": np.int32}
IDENTITY = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"


def type_of(array):
    (name,) = (name for name, dtype in TYPES.items() if dtype == array.dtype)
    return "tensor<" + "x".join([*map(str, array.shape), name]) + ">"


def load(file, name, array, value="%w"):
    return f'{value} = llm.weight "{file}" "{name}" : {type_of(array)}\n'


def stored(file, array):
    """A module that returns `array` from a weights file."""
    tensor_files.save(file, {"w": array})
    result = type_of(array)
    return f"func.func @f() -> {result} {{ {load(file, 'w', array)} return %w : {result} }}"


def lower(source, *flags):
    return tool("llm-opt", *flags, "--llm-lower-to-cpu", stdin=source).stdout


def emit(lowered, folder, *flags, status=0):
    return tool(
        "llm-translate", "--emit-bundle", "-", "-o", folder, *flags, stdin=lowered, status=status
    )


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
