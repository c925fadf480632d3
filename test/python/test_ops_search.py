"""The schemes of the rule `search`, and how `q4` shares them out."""

from dataclasses import dataclass

import numpy as np
import pytest

import harness
import oracles
from expected import Expected, Trial
from op_suite import Suite, check, function, normal, numbered, tensor
from test_ops_quantized import SEARCHED, Matmul, RoundTrip, matrix_type


def balance_factors(gain):
    return np.sqrt(np.maximum(np.abs(gain.astype(np.float32)), 1))


@dataclass
class Balanced:
    scheme: str
    rows: int
    columns: int

    @property
    def source(self):
        matrix = matrix_type(self.rows, self.columns, self.scheme)
        weight, gain = tensor(self.rows, self.columns, "f32"), tensor(self.columns, "bf16")
        body = f"""
            %b = llm.balance %w, %gain : {weight}, {gain} -> {weight}
            %q = llm.quantize %b : {weight} -> {matrix}
            %values = llm.dequantize %q : {matrix} -> {weight}"""
        return function({"w": weight, "gain": gain}, body, {"values": weight})

    def trials(self, rng):
        weight = normal(rng, (self.rows, self.columns))
        # Square roots of these are exact on every device.
        gain = rng.choice([0, 0.3, -1, 4, -16], self.columns).astype(harness.DTYPES["bf16"])
        expected = oracles.round_trip(weight * balance_factors(gain), self.scheme)
        yield Trial([weight, gain], [Expected(expected, "f32")])


CASES = [
    RoundTrip("q4g256", 19, 300),
    RoundTrip("q5g192", 35, 192, "bf16"),
    *(RoundTrip(scheme, 5, 230) for scheme in SEARCHED),
    Balanced("q4g192", 18, 200),
    Matmul("q4g256", "int8", 40, 1300),
    Matmul("q4g192", "int8", 17, 576, tokens=(1, 2, 4, 8, 26)),
    Matmul("q5g256", "int8", 33, 300),
    Matmul("q4g256", "f32", 20, 500),
    Matmul("q5g192", "f32", 20, 200),
    *(Matmul(scheme, "int8", 20, 230) for scheme in SEARCHED),
]
SUITE = Suite(numbered(CASES))


@SUITE.each(RoundTrip | Matmul | Balanced)
def test_op(call, case, rng):
    check(call, case.trials(rng))


def flat_rows(rng, rows, columns):
    """Weights whose levels would all be the largest, were their sums not bounded."""
    signs = np.where(rng.random((rows, 1)) < 0.5, -1, 1) * np.ones(columns)
    signs[1::3, ::32] *= -1
    signs[2::3] = np.resize([1, 1, 0, 0], columns)
    return (signs * rng.uniform(0.9, 1, (rows, columns))).astype(np.float32)


@SUITE.each(Matmul)
def test_sums_of_levels_do_not_overflow(call, case, rng):
    weight = flat_rows(rng, case.rows, case.columns)
    x = np.resize(np.float32([1, -1]), 4)[:, None] * np.ones(case.columns, np.float32)
    check(call, [case.trial(x[:1], weight), case.trial(x, weight)])


@pytest.mark.parametrize("size", [1e-30, 1e-6, 1, 1e30])
def test_errors_are_below_q4_0_at_any_magnitude(rng, size):
    """Checks the rule itself, of which `test_op` shows that the oracle is exact."""
    weight = normal(rng, (64, 512))
    values = oracles.round_trip(weight * np.float32(size), "q4g256") / size
    plain = oracles.relative_l2(oracles.round_trip(weight, "q4_0"), weight)
    assert oracles.relative_l2(values, weight) < 0.95 * plain


@pytest.mark.parametrize("bits", [3, 4, 5])
def test_levels_are_nearest_and_bounded(rng, bits):
    weight = np.vstack([flat_rows(rng, 12, 256), rng.standard_t(3, (50, 256))]).astype(np.float32)
    levels, steps = oracles.quantize_search(weight, bits, 256)
    assert np.abs(levels).reshape(-1, 8, 2, 2).sum(axis=(1, 3)).max() <= 258
    ratios = weight.reshape(levels.shape) / steps
    least = np.abs(ratios[..., None] - oracles.search_levels(bits)).min(axis=-1)
    assert (np.abs(levels - ratios) <= least + 1e-4).all()


def test_assemble_is_refused():
    source = """func.func @f(%c: tensor<1x256xi8>, %s: tensor<1x1xf32>, %f: tensor<1x8xi8>) {
      %q = llm.assemble %c, %s, %f block = [1, 256]
          : tensor<1x256xi8>, tensor<1x1xf32>, tensor<1x8xi8> -> !llm.quantized<1x256, q4g256>
      return
    }"""
    assert "only llm.quantize makes" in harness.tool("llm-opt", stdin=source, status=1).stderr
