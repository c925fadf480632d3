"""Token counts that are static, or static in some operands and dynamic in others."""

from dataclasses import dataclass

import numpy as np

import oracles
from expected import Trial, close
from op_suite import Cache, Suite, attend, check, function, normal, numbered, rope, tensor

CACHE = Cache(1, 8, "f32", 4)
MATRIX = "!llm.quantized<8x8, q8_0>"


@dataclass
class Chain:
    """Every op with a token axis. `static` names the tensors whose type has `tokens`."""

    tokens: int
    static: str

    def type(self, name, *rest):
        return tensor(self.tokens if name in self.static.split() else "?", *rest)

    @property
    def source(self):
        ids, sequences, positions = (self.type(n, "i32") for n in ("ids", "sequences", "positions"))
        rows, product = (self.type(n, 8, "f32") for n in ("rows", "product"))
        q, k, read = (self.type(n, 1, 8, "f32") for n in ("q", "k", "read"))
        types = f"{CACHE}, tensor<1x3xi32>, {sequences}, {positions}"
        body = f"""
            %m = llm.quantize %w : tensor<8x8xf32> -> {MATRIX}
            %rows = llm.embedding %m, %ids : {MATRIX}, {ids} -> {rows}
            %ones = arith.constant dense<1.0> : tensor<8xf32>
            %norm = llm.rms_norm %rows, %ones {{epsilon = 0.0 : f32}} : {rows}, tensor<8xf32>
            %product = llm.quantized_matmul %norm, %m : {rows}, {MATRIX} -> {product}
            %r = llm.rope %q, %positions {{frequencies = array<f32: 0.5>}} : {q}, {positions}
            %pages = arith.constant 3 : index
            %empty = llm.kv_create %pages : {CACHE}
            %c = llm.kv_append %empty[%table, %sequences, %positions], %k, %k : {types}, {k}
            %paged = llm.attention %r cache(%c[%table, %sequences, %positions] : {types})
                {{causal}} : {q}
            %keys, %values = llm.kv_read %c[%table, %sequences, %positions] : {types} -> {read}
            %plain = llm.attention %r keys(%k, %values : {k}, {read}) {{causal}} : {q}"""
        arguments = {"w": "tensor<8x8xf32>", "ids": ids, "q": q, "k": k}
        places = {"table": "tensor<1x3xi32>", "sequences": sequences, "positions": positions}
        return function(arguments | places, body, {"product": product, "paged": q, "plain": q})

    def trials(self, rng):
        weight, (q, k) = normal(rng, (8, 8)), normal(rng, (2, self.tokens, 1, 8))
        ids = rng.integers(8, size=self.tokens, dtype=np.int32)
        table, positions = np.array([[2, 0, 1]], np.int32), np.arange(self.tokens, dtype=np.int32)
        inputs = [weight, ids, q, k, table, 0 * positions, positions]

        matrix = oracles.round_trip(weight, "q8_0").astype(np.float64)
        product = (matrix / np.sqrt((matrix**2).mean(1, keepdims=True)))[ids] @ matrix.T
        expected = rope(q, positions, [0.5])
        for t in positions:
            expected[t] = attend(expected[t], k[: t + 1], k[: t + 1])
        yield Trial(inputs, [close(product), close(expected), close(expected)])


ALL = "ids sequences positions rows product q k read"
SUITE = Suite(
    numbered(
        [
            Chain(9, ALL),
            Chain(1, ALL),
            Chain(0, ALL),
            Chain(5, "ids product q sequences read"),
            Chain(5, "rows positions k"),
        ]
    ),
    baseline_step=5,
)


@SUITE.each(Chain)
def test_chain(call, case, rng):
    check(call, case.trials(rng))
