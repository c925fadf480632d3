"""A sample of the op tests on PoCL, which is too slow at compiling to take them all."""

import functools

import pytest

import test_ops_attention as attention
import test_ops_cache as cache
import test_ops_layers as layers
import test_ops_quantized as quantized
from test_opencl import assert_plain_opencl

# A suite, one of its tests, and the name of a case. They have what the models lack: masks, windows,
# narrow activations, odd sizes, int8 products and quantizing on the device.
SAMPLE = [
    (attention, attention.test_plain, "plain3"),
    (attention, attention.test_paged, "paged7"),
    (cache, cache.test_append_and_read, "access3"),
    (layers, layers.test_norm, "norm6"),
    (layers, layers.test_rope, "rope11"),
    (quantized, quantized.test_round_trip_is_exact, "roundtrip7"),
    (quantized, quantized.test_matmul, "matmul38"),
]


@pytest.mark.parametrize(("module", "test", "name"), SAMPLE, ids=[row[-1] for row in SAMPLE])
def test_op(module, test, name, compile_mlir, rng):
    case = module.SUITE.cases[name]
    bundle = compile_mlir(f"func.func @f{case.source}", device="opencl")
    assert_plain_opencl(bundle)
    test(functools.partial(bundle.call, "f"), case, rng)
