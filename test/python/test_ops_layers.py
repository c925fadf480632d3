"""rms_norm, layer_norm and rope against NumPy."""

from dataclasses import dataclass

import numpy as np

from expected import Trial, close
from op_suite import LIST, Suite, check, function, normal, numbered, rope, tensor


@dataclass
class Norm:
    op: str
    shape: tuple
    dtype: str = "f32"
    weight: str = "f32"
    bias: bool = False

    @property
    def source(self):
        x, w = tensor("?", *self.shape, self.dtype), tensor(self.shape[-1], self.weight)
        operands, types = ("%w, %b", f"{w}, {w}") if self.bias else ("%w", w)
        body = f"%y = llm.{self.op} %x, {operands} {{epsilon = 0.01 : f32}} : {x}, {types}"
        return function({"x": x, "w": w, "b": w}, body, {"y": x})

    def trials(self, rng):
        weight, bias = normal(rng, (2, self.shape[-1]), self.weight)
        for tokens in (0, 1, 37):
            x = normal(rng, (tokens, *self.shape), self.dtype)
            x[1:2] = 0
            # The squares are too large for f16.
            x[2:3] *= 300
            x[3:4] += 5
            wide = x.astype(np.float64)
            if self.op == "layer_norm":
                wide -= wide.mean(axis=-1, keepdims=True)
            expected = wide / np.sqrt((wide**2).mean(axis=-1, keepdims=True) + 0.01)
            expected = expected * weight.astype(np.float64) + bias.astype(np.float64) * self.bias
            yield Trial([x, weight, bias], [close(expected, self.dtype)])


@dataclass
class Rope:
    heads: int
    size: int
    dtype: str = "f32"
    base: float = 0
    frequencies: tuple = ()
    interleaved: bool = False

    @property
    def source(self):
        x = tensor("?", self.heads, self.size, self.dtype)
        listed = f"frequencies = array<f32: {', '.join(map(str, self.frequencies))}>"
        attributes = f"base = {self.base} : f32" if self.base else listed
        attributes += ", interleaved" * self.interleaved
        body = f"%y = llm.rope %x, %p {{{attributes}}} : {x}, {LIST}"
        return function({"x": x, "p": LIST}, body, {"y": x})

    def trials(self, rng):
        frequencies = self.frequencies
        if self.base:
            pairs = self.size // 2
            exponents = (np.arange(pairs, dtype=np.float32) / pairs).astype(np.float64)
            frequencies = 1 / (self.base**exponents).astype(np.float32)
        for listed in ([], [5], [0, 1, -3, 131071, 1_000_000, *rng.integers(8192, size=30)]):
            positions = np.array(listed, np.int32)
            x = normal(rng, (len(positions), self.heads, self.size), self.dtype)
            expected = rope(x, positions, frequencies, self.interleaved)
            yield Trial([x, positions], [close(expected, self.dtype)])


SUITE = Suite(
    numbered(
        [
            Norm("rms_norm", (100,), weight="bf16"),
            Norm("rms_norm", (1,)),
            Norm("rms_norm", (576,)),
            Norm("rms_norm", (3, 33), "bf16", "f16"),
            Norm("layer_norm", (77,), bias=True),
            Norm("layer_norm", (64,)),
            Norm("layer_norm", (2, 7), "f16", "bf16", bias=True),
            Rope(3, 64, base=10000.0),
            Rope(2, 128, base=500000.0, interleaved=True),
            Rope(1, 2, base=10000.0),
            Rope(2, 7, "f16", base=100.0),
            Rope(2, 23, "bf16", base=100.0, interleaved=True),
            Rope(3, 20, frequencies=(1.0, 0.37, -0.011)),
            Rope(1, 9, frequencies=(0.9, 0.002), interleaved=True),
        ]
    )
)


@SUITE.each(Norm | Rope)
def test_layer(call, case, rng):
    check(call, case.trials(rng))
