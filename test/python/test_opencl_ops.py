"""A sample of the op tests on PoCL, which is too slow at compiling to take them all."""

import functools

import pytest

import test_ops_attention as attention
import test_ops_cache as cache
import test_ops_layers as layers
import test_ops_quantized as quantized
import test_ops_search as search
from op_suite import check
from test_opencl import assert_plain_opencl

# These have what the models lack: masks, windows, narrow activations, odd sizes, int8 products and
# quantizing on the device.
SAMPLE = [
    (attention, "plain3"),
    (attention, "paged7"),
    (cache, "access3"),
    (layers, "norm6"),
    (layers, "rope11"),
    (quantized, "roundtrip7"),
    (quantized, "matmul38"),
    (search, "roundtrip0"),
]


@pytest.mark.parametrize(("module", "name"), SAMPLE, ids=[name for _, name in SAMPLE])
def test_op(module, name, compile_mlir, rng):
    case = module.SUITE.cases[name]
    bundle = compile_mlir(f"func.func @f{case.source}", device="opencl")
    assert_plain_opencl(bundle)
    check(functools.partial(bundle.call, "f"), case.trials(rng))
