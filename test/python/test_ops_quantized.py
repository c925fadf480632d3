"""quantize, dequantize, embedding and quantized_matmul against NumPy and gguf."""

from dataclasses import dataclass

import numpy as np

import oracles
from expected import Expected, Trial, close
from op_suite import (
    DTYPES,
    LIST,
    Suite,
    check,
    function,
    normal,
    numbered,
    product_attributes,
    tensor,
)

# Schemes without a name: bits, group, scale type, zero point and rule.
CUSTOM = [
    (2, 4, "f32", 2, "signed_peak"),
    (5, 20, "bf16", 15, "abs_max"),
    (6, 64, "f16", 32, "signed_peak"),
    (7, 256, "f32", 63, "abs_max"),
]
# The same for the rule `search`: bits and group.
SEARCHED = [(3, 96), (4, 224), (5, 32)]
# One name for each scheme; test/IR/roundtrip.mlir checks the aliases.
NAMED = [name for name in oracles.SCHEMES if not name.endswith("f16_0")]
INTEGER = [name for name in NAMED if name in oracles.INTEGER_SCHEMES]


def matrix_type(rows, columns, scheme):
    if scheme in CUSTOM:
        scheme = "element = i{}, group = {}, scale = {}, zero_point = {}, rule = {}".format(*scheme)
    elif isinstance(scheme, tuple):
        scheme = (
            f"element = i{scheme[0]}, group = {scheme[1]}, scale = bf16, "
            f"zero_point = {2 ** (scheme[0] - 1)}, subgroup = 32, factor = si5, rule = search"
        )
    return f"!llm.quantized<{rows}x{columns}, {scheme}>"


def in_groups(matrix, size, transform):
    """Applies `transform` to the zero-padded f32 groups of each row."""
    rows, columns = matrix.shape
    padded = np.pad(matrix.astype(np.float32), [(0, 0), (0, -columns % size)])
    return transform(padded.reshape(-1, size)).reshape(rows, padded.shape[1])[:, :columns]


def invert(scale):
    return np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)


def round_trip(weight, scheme):
    if isinstance(scheme, tuple) and scheme not in CUSTOM:
        return in_groups(
            weight, scheme[1], lambda x: np.multiply(*oracles.quantize_search(x, *scheme))
        )
    if scheme not in CUSTOM:
        return oracles.round_trip(weight, scheme)
    bits, size, dtype, zero, rule = scheme

    def transform(groups):
        peak = np.take_along_axis(groups, np.abs(groups).argmax(axis=1)[:, None], axis=1)
        if rule == "signed_peak":
            scale = peak / -zero
            codes = np.clip(np.trunc(groups * invert(scale) + (zero + 0.5)), 0, 2**bits - 1) - zero
        else:
            scale = np.abs(peak) / zero
            ratio = (groups * invert(scale)).astype(np.float64)
            codes = np.trunc(ratio + np.copysign(0.5, ratio)).astype(np.float32)
        return codes * scale.astype(DTYPES[dtype]).astype(np.float32)

    return in_groups(weight, size, transform)


def round_activations(x, scheme):
    def transform(groups):
        scale = np.abs(groups).max(axis=1, keepdims=True) / 127
        return np.rint(groups * invert(scale)) * scale

    scheme = oracles.SEARCH_SCHEMES.get(scheme, scheme)
    size = scheme[1] if isinstance(scheme, tuple) else oracles.MLC_SCHEMES.get(scheme, [32])[0]
    return in_groups(x, size, transform)


@dataclass
class RoundTrip:
    scheme: object
    rows: int
    columns: int
    input: str = "f32"
    output: str = "f32"

    @property
    def source(self):
        matrix = matrix_type(self.rows, self.columns, self.scheme)
        weight = tensor(self.rows, self.columns, self.input)
        values = tensor(self.rows, self.columns, self.output)
        rows = tensor("?", self.columns, self.output)
        body = f"""
            %q = llm.quantize %w : {weight} -> {matrix}
            %values = llm.dequantize %q : {matrix} -> {values}
            %rows = llm.embedding %q, %ids : {matrix}, {LIST} -> {rows}"""
        return function({"w": weight, "ids": LIST}, body, {"values": values, "rows": rows})

    def trials(self, rng):
        weight = normal(rng, (self.rows, self.columns)) * 10 ** rng.uniform(-3, 2, (self.rows, 1))
        if self.rows > 3:
            weight[1] = 0
            # Peaks of both signs, and elements halfway between codes.
            weight[2] = np.resize([-8, 8, 0.5, -1.5, 2.5, 7.5], self.columns)
            weight[3] = np.resize([127, -127, 0.5, -1.5, 2.5], self.columns)
        weight = weight.astype(DTYPES[self.input])
        ids = np.append(rng.integers(self.rows, size=9), [0, self.rows - 1]).astype(np.int32)
        expected = round_trip(weight, self.scheme).astype(DTYPES[self.output]).astype(np.float32)
        yield Trial(
            [weight, ids], [Expected(part, self.output) for part in (expected, expected[ids])]
        )


@dataclass
class Matmul:
    scheme: object
    activations: str
    rows: int
    columns: int
    input: str = "f32"
    output: str = "f32"
    tokens: tuple = ()
    products: str = "f32"

    @property
    def source(self):
        matrix = matrix_type(self.rows, self.columns, self.scheme)
        weight = tensor(self.rows, self.columns, "f32")
        x, y = tensor("?", self.columns, self.input), tensor("?", self.rows, self.output)
        body = f"""
            %q = llm.quantize %w : {weight} -> {matrix}
            %y = llm.quantized_matmul %x, %q activations = {self.activations}
                {{{"".join(product_attributes(self.products))}}} : {x}, {matrix} -> {y}"""
        return function({"x": x, "w": weight}, body, {"y": y})

    def trial(self, x, weight, threads=None):
        inputs = [x, weight]
        if self.activations == "int8":
            x = round_activations(x, self.scheme)
        x, weight = x.astype(np.float64), round_trip(weight, self.scheme).astype(np.float64)
        expected = close(x @ weight.T, self.output, np.abs(x) @ np.abs(weight).T)
        return Trial(inputs, [expected], threads)

    def random_rows(self, rng, count, dtype="f32"):
        """Long axes repeat, which keeps the CUDA pack small. No tile divides the periods."""
        period = (count if count <= 160 else 61, self.columns if self.columns <= 4096 else 1021)
        first = normal(rng, period, dtype)
        return np.pad(first, [(0, count - period[0]), (0, self.columns - period[1])], "wrap")

    def trials(self, rng):
        weight = self.random_rows(rng, self.rows)
        for i, tokens in enumerate(self.tokens or [0, 1, 3, int(rng.integers(65, 140))]):
            x = self.random_rows(rng, tokens, self.input)
            x[2:3, :32] = 0
            yield self.trial(x, weight, threads=[1, 2, 1, 3][i % 4])


def make_cases():
    rng = np.random.default_rng(1)

    def shape():
        return int(rng.integers(1, 70)), int(rng.integers(1, 300))

    yield from (RoundTrip(scheme, 19, 100) for scheme in NAMED)
    yield from (RoundTrip(scheme, *shape()) for scheme in CUSTOM)
    yield RoundTrip("q4_0", 1, 1, "bf16", "f16")
    yield RoundTrip("q0bf16", 33, 33, "f16", "bf16")
    yield from (Matmul(scheme, "f32", *shape()) for scheme in [*NAMED, *CUSTOM[:2]])
    yield from (Matmul(scheme, "int8", *shape()) for scheme in [*INTEGER, *CUSTOM])
    yield Matmul("q4_0", "int8", 1, 1)
    yield Matmul("q4_0", "int8", 17, 33, "f16", "bf16")
    yield Matmul("q4_0", "f32", 47, 100, "bf16", "f16")
    yield Matmul("q0f16", "f32", 3, 1, "f16", "f16")
    yield Matmul("q4_0", "int8", 150, 2100)
    yield Matmul("q8_0", "f32", 150, 2100)


SUITE = Suite(
    numbered(make_cases())
    | {
        "saturates": RoundTrip("q0f16", 1, 4).source,
        "scale_saturates": RoundTrip("q4_0", 1, 2).source,
        "plain_table": function(
            {"table": "tensor<?x5xbf16>", "ids": LIST},
            f"%y = llm.embedding %table, %ids : tensor<?x5xbf16>, {LIST} -> tensor<?x5xf32>",
            {"y": "tensor<?x5xf32>"},
        ),
        "nan": Matmul("q4_0", "int8", 3, 40).source,
    }
)


@SUITE.each(RoundTrip | Matmul)
def test_op(call, case, rng):
    check(call, case.trials(rng))


@SUITE.each(Matmul)
def test_matmul_of_extreme_codes(call, case):
    """Sums of the largest products overflow an accumulator that is too narrow."""
    signs = np.array([[1, 1, 1, 1], [-1, -1, -1, -1], [1, -1, 1, -1], [1, -1, -1, -1]], np.float32)
    rows = np.tile(signs, (case.rows + 3, case.columns))[:, : case.columns]
    # A scale of 1 keeps long sums of equal terms exact in f32.
    weight = rows[: case.rows] * (127 if case.scheme == "q8_0" else 1)
    # With a peak of the other sign first, the rest take the largest code.
    weight[::3, ::32] *= -1
    for x in (rows[:1], rows[1:2], rows[:13]):
        check(call, [case.trial(x.astype(DTYPES[case.input]), weight)])


@SUITE.one("saturates")
def test_cast_saturates(call):
    values, _ = call(np.array([[1e6, -1e6, 65519, 1]], np.float32), np.zeros(0, np.int32))
    assert values.tolist() == [[65504, -65504, 65504, 1]]


@SUITE.one("scale_saturates")
def test_scale_saturates(call):
    values, _ = call(np.array([[1e9, 0]], np.float32), np.zeros(0, np.int32))
    assert values.tolist() == [[8 * 65504, 0]]


@SUITE.one("plain_table")
def test_embedding_in_a_plain_table(call, rng):
    table, ids = normal(rng, (7, 5), "bf16"), np.array([6, 0, 3, 3], np.int32)
    np.testing.assert_array_equal(call(table, ids), table[ids].astype(np.float32))


@SUITE.one("nan")
def test_nan_survives_int8_activations(call, rng):
    x = normal(rng, (2, 40))
    x[0, 5] = np.nan
    assert np.isnan(call(x, normal(rng, (3, 40)))).tolist() == [[True] * 3, [False] * 3]
