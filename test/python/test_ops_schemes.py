"""Schemes with offsets and subgroups, assembled on the device, against NumPy."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import harness
from op_suite import LIST, Suite, assert_close, function, normal, numbered, tensor
from test_arm import CPUS, Emulated
from test_ops_quantized import in_groups, invert


@dataclass
class Given:
    bits: int
    group: int
    rows: int
    columns: int
    scale: str = "f16"
    zero_point: int = 0
    offset: str = ""
    subgroup: int = 0
    factor: str = ""

    @property
    def groups(self):
        return -(-self.columns // self.group)

    @property
    def spans(self):
        return self.group // (self.subgroup or self.group)

    @property
    def source(self):
        fields = ["group", "scale", "zero_point", "offset", "subgroup", "factor"]
        scheme = "".join(f"{key} = {getattr(self, key)}, " for key in fields if getattr(self, key))
        matrix = f"!llm.quantized<{self.rows}x{self.columns}, element = i{self.bits}, {scheme}"
        matrix += "rule = given>"
        parts = {
            "codes": tensor(self.rows, self.columns, "i8"),
            "scales": tensor(self.rows, self.groups, self.scale),
        }
        if self.offset:
            parts["offsets"] = tensor(self.rows, self.groups, self.offset.removeprefix("u"))
        if self.factor:
            count = self.groups * self.spans * (2 if self.offset else 1)
            parts["factors"] = tensor(self.rows, count, "i8")
        x, y = tensor("?", self.columns, "f32"), tensor("?", self.rows, "f32")
        body = f"""
            %q = llm.assemble {", ".join(f"%{name}" for name in parts)} block = [1, {self.group}]
                : {", ".join(parts.values())} -> {matrix}
            %rows = llm.embedding %q, %ids : {matrix}, {LIST} -> {x}
            %wide = llm.quantized_matmul %x, %q : {x}, {matrix} -> {y}
            %narrow = llm.quantized_matmul %x, %q activations = int8 : {x}, {matrix} -> {y}"""
        return function({"x": x, "ids": LIST} | parts, body, {"rows": x, "wide": y, "narrow": y})

    def draw(self, rng):
        """The parts, the values, and the size of the terms that a value is the sum of.

        The first rows have the extreme integers.
        """

        def integers(low, high, *shape):
            values = rng.integers(low, high, (self.rows, *shape))
            values[:4] = np.reshape([high - 1, low, high - 1, low], (4, *[1] * len(shape)))
            return values

        def spread(spans):
            wide = np.repeat(spans.reshape(self.rows, -1), self.group // self.spans, axis=1)
            return wide[:, : self.columns]

        codes = integers(0, 2**self.bits, self.columns)
        codes[[2, 3]] = codes[[3, 2]]
        parts = [codes.astype(np.int8), normal(rng, (self.rows, self.groups), self.scale)]
        scales = parts[1].astype(np.float32)[..., None]
        offsets = np.zeros_like(scales)
        if self.offset == "ui8":
            zeros = integers(0, 2**self.bits, self.groups)
            parts.append(zeros.astype(np.int8))
            offsets = scales * np.float32(zeros[..., None])
        elif self.offset:
            parts.append(normal(rng, (self.rows, self.groups), self.offset))
            offsets = parts[2].astype(np.float32)[..., None]
        if self.factor:
            count = 2 ** int(self.factor[2:])
            low = -count // 2 if self.factor.startswith("s") else 0
            factors = integers(low, low + count, self.groups, 2 if self.offset else 1, self.spans)
            parts.append(factors.astype(np.int8).reshape(self.rows, -1))
            scales = scales * np.float32(factors[:, :, 0])
            offsets = offsets * np.float32(factors[:, :, -1])
        scales, offsets = spread(scales), spread(offsets)
        values = np.float32(codes - self.zero_point) * scales - offsets
        return parts, values, np.abs(scales) * 2 ** (self.bits - 1) + np.abs(offsets)

    def round(self, x):
        def transform(groups):
            scale = np.abs(groups).max(axis=1, keepdims=True) / 127
            return np.rint(groups * invert(scale)) * scale

        return in_groups(x, self.group, transform)


SUITE = Suite(
    numbered(
        [
            Given(4, 256, 19, 1280, offset="f16", subgroup=32, factor="ui6"),
            Given(6, 256, 33, 300, zero_point=32, subgroup=16, factor="si8"),
            Given(5, 32, 17, 100, offset="f16"),
            Given(3, 64, 18, 130, zero_point=4, subgroup=16, factor="si6"),
            Given(4, 128, 21, 200, "bf16", offset="ui8"),
            Given(8, 32, 5, 70, offset="ui8"),
        ]
    ),
    baseline_step=6,
)
ON_ARM = ["given0", "given3", "given5"]


def check(call, case, rng, token_counts):
    parts, weight, sizes = case.draw(rng)
    ids = np.arange(case.rows, dtype=np.int32)[::-1]
    for tokens in token_counts:
        x = normal(rng, (tokens, case.columns))
        # Sums of the largest products overflow an accumulator that is too narrow.
        x[:1, :256], x[1:2, :256] = 1, -1
        rows, wide, narrow = call(x, ids, *parts)
        np.testing.assert_array_equal(rows, weight[ids])
        for actual, inputs in ((wide, x), (narrow, case.round(x))):
            expected = inputs.astype(np.float64) @ weight.T
            assert_close(actual, expected, magnitude=np.abs(inputs) @ sizes.T)


@SUITE.each(Given)
def test_scheme(call, case, rng):
    check(call, case, rng, [1, 13])


def test_scheme_on_opencl(compile_mlir, rng):
    case = SUITE.cases["given3"]
    bundle = compile_mlir(f"func.func @f{case.source}", device="opencl")
    check(functools.partial(bundle.call, "f"), case, rng, [1, 13])


@pytest.fixture(scope="module")
def arm_bundle(tmp_path_factory):
    source = "\n".join(f"func.func @{name}{SUITE.cases[name].source}" for name in ON_ARM)
    return harness.compile_mlir(source, tmp_path_factory.mktemp("arm") / "b", target="android")


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", ON_ARM)
def test_scheme_on_arm(name, cpu, arm_bundle, rng):
    call = functools.partial(Emulated(arm_bundle.folder, cpu).call, name)
    check(call, SUITE.cases[name], rng, [1, 7])
