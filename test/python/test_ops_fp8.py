"""8-bit float schemes at their edges, and llm.assemble, against ml_dtypes."""

from dataclasses import dataclass

import numpy as np
import pytest

import oracles
import tensor_files
from expected import Expected, Trial, close
from op_suite import DTYPES, Suite, check, function, normal, numbered, tensor

E4M3, E5M2 = oracles.FP8_SCHEMES
UNSCALED_E4M3 = "element = f8E4M3FN, group = 32, scale = f16, rule = unscaled"


def finite_codes(scheme):
    codes = np.arange(256, dtype=np.uint8).view(oracles.FP8_SCHEMES[scheme])
    return codes[np.isfinite(codes.astype(np.float32))]


def round_trip(rows, columns, scheme):
    floats, matrix = tensor(rows, columns, "f32"), f"!llm.quantized<{rows}x{columns}, {scheme}>"
    body = f"""
        %q = llm.quantize %w : {floats} -> {matrix}
        %values = llm.dequantize %q : {matrix} -> {floats}"""
    return function({"w": floats}, body, {"values": floats})


@dataclass
class Assemble:
    """Gives the matrix's values, and its product with some rows."""

    scheme: str
    rows: int
    columns: int
    block: tuple
    scale_rank: int = 2
    scale_type: str = "f32"

    def make(self, rng):
        """Random codes and scales, as they are stored, and the values that they stand for."""
        if self.scheme in oracles.FP8_SCHEMES:
            codes = rng.permutation(np.resize(finite_codes(self.scheme), self.rows * self.columns))
            numbers = codes.reshape(self.rows, -1).astype(np.float32)
            codes = codes.reshape(self.rows, -1).view(np.int8)
        else:
            size, limit, _ = oracles.MLC_SCHEMES[self.scheme]
            padded = rng.integers(2 * limit + 1, size=(self.rows, -(-self.columns // size) * size))
            numbers = (padded[:, : self.columns] - limit).astype(np.float32)
            codes = tensor_files.pack_words(padded, size).view(np.int32)
        counts = -(-self.rows // self.block[0]), -(-self.columns // self.block[1])
        scales = rng.uniform(0.5, 4, counts).astype(DTYPES[self.scale_type])
        spread = np.kron(scales.astype(np.float32), np.ones(self.block, np.float32))
        values = numbers * spread[: self.rows, : self.columns]
        return codes, scales.reshape(counts[: self.scale_rank]), values

    def body(self):
        codes, scales, _ = self.make(np.random.default_rng(0))
        codes = tensor(*codes.shape, f"i{8 * codes.itemsize}")
        scales = tensor(*scales.shape, self.scale_type)
        matrix = f"!llm.quantized<{self.rows}x{self.columns}, {self.scheme}>"
        x, y = tensor("?", self.columns, "f32"), tensor("?", self.rows, "f32")
        values = tensor(self.rows, self.columns, "f32")
        text = f"""
            %q = llm.assemble %codes, %scales block = {list(self.block)}
                : {codes}, {scales} -> {matrix}
            %values = llm.dequantize %q : {matrix} -> {values}
            %y = llm.quantized_matmul %x, %q : {x}, {matrix} -> {y}"""
        return {"codes": codes, "scales": scales, "x": x}, text, {"values": values, "y": y}

    @property
    def source(self):
        return function(*self.body())

    def trials(self, rng):
        codes, scales, values = self.make(rng)
        for tokens in (1, 7):
            x = normal(rng, (tokens, self.columns))
            product = close(x.astype(np.float64) @ values.T, "f32", np.abs(x) @ np.abs(values).T)
            yield Trial([codes, scales, x], [Expected(values, "f32"), product])


ASSEMBLED = [
    Assemble(E4M3, 130, 200, (128, 128)),
    Assemble(E4M3, 3, 131, (3, 131), scale_rank=0, scale_type="bf16"),
    Assemble(E5M2, 19, 41, (1, 41), scale_rank=1, scale_type="f16"),
    Assemble("q3f16_1", 17, 90, (1, 40), scale_type="f16"),
]
SUITE = Suite(
    numbered(ASSEMBLED)
    | {
        "unscaled_e4m3": round_trip(1, 6, UNSCALED_E4M3),
        "e5m2": round_trip(1, 6, E5M2),
        "e4m3": round_trip(1, 6, E4M3),
        "infinite": Assemble(E5M2, 1, 4, (1, 4), scale_rank=0).source,
    },
    baseline_step=2,
)


@SUITE.each(Assemble)
def test_assemble(call, case, rng):
    check(call, case.trials(rng))


@SUITE.each(Assemble)
def test_products_see_each_code_exactly(call, case, rng):
    """In a sum, a subnormal would hide behind the large codes."""
    codes, scales, expected = case.make(rng)
    identity = np.eye(case.columns, dtype=np.float32)
    np.testing.assert_array_equal(call(codes, scales, identity)[1], expected.T)
    for column in range(case.columns - 4, case.columns):
        _, y = call(codes, scales, identity[[column]])
        np.testing.assert_array_equal(y[0], expected[:, column])


@SUITE.one("unscaled_e4m3")
def test_e4m3_saturates(call):
    values = call(np.array([[465, -1e6, 464, np.inf, 2**-9, 2**-10]], np.float32))
    assert values.tolist() == [[448, -448, 448, 448, 2**-9, 0]]


@SUITE.one("e5m2")
def test_e5m2_saturates(call):
    values = call(np.array([[61440, -1e6, 1.125, 1.375, 2**-16, 2**-17]], np.float32))
    assert values.tolist() == [[57344, -57344, 1, 1.5, 2**-16, 0]]


@SUITE.one("e4m3")
@pytest.mark.parametrize("peak", [0, 1e-5, -3e38])
def test_tensor_scale_at_its_limits(call, peak):
    weight = np.array([[1, 0.5, -0.3, 0.01, 1e-4, 0]], np.float32) * np.float32(peak)
    np.testing.assert_array_equal(call(weight), oracles.round_trip(weight, E4M3))


@SUITE.one("infinite")
def test_codes_that_are_not_finite_saturate(call):
    codes = np.array([[0x7C, 0xFC, 0x7F, 0x3C]], np.uint8).view(np.int8)
    values, y = call(codes, np.float32(1), np.ones((1, 4), np.float32))
    assert values.tolist() == [[57344, -57344, 57344, 1]]
    assert y.tolist() == [[57345]]


def test_assembled_when_compiling(compile_mlir, path, rng, tmp_path):
    case = ASSEMBLED[0]
    codes, scales, expected = case.make(rng)
    file = tensor_files.save(
        tmp_path / "w.safetensors", {"codes": codes.view(oracles.FP8_SCHEMES[E4M3])}
    )
    arguments, body, results = case.body()
    body = f"""
        %codes = llm.weight "{file}" "codes" : {arguments.pop("codes")}
        %scales = arith.constant dense<{scales.tolist()}> : {arguments.pop("scales")}
        {body}""".replace("xi8>", "xf8E4M3FN>")
    bundle = compile_mlir(f"func.func @f{function(arguments, body, results)}", path=path)
    np.testing.assert_array_equal(bundle.call("f", normal(rng, (1, case.columns)))[0], expected)


def test_peak_of_a_streamed_matrix(compile_mlir, rng, tmp_path):
    """The matrix spans two chunks of the bundle's file, and its peak comes last."""
    rows, columns = 2050, 2100
    weight = normal(rng, (rows, columns), "bf16")
    weight[-1, -1] = -30
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": weight})
    stored, values = tensor(rows, columns, "bf16"), tensor(rows, columns, "f32")
    matrix = f"!llm.quantized<{rows}x{columns}, {E4M3}>"
    body = f"""
        %w = llm.weight "{file}" "w" : {stored}
        %q = llm.quantize %w : {stored} -> {matrix}
        %values = llm.dequantize %q : {matrix} -> {values}"""
    bundle = compile_mlir(f"func.func @f{function({}, body, {'values': values})}")
    np.testing.assert_array_equal(bundle.call("f"), oracles.round_trip(weight, E4M3))
