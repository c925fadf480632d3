"""Attention over plain keys and over a cache, against NumPy."""

from dataclasses import dataclass

import numpy as np

import harness
import oracles
from expected import Trial, close
from op_suite import (
    PLACES,
    Cache,
    Suite,
    assert_close,
    attend,
    check,
    function,
    normal,
    numbered,
    paged,
    product_attributes,
    rope,
    tensor,
)

MASK = "tensor<?x?xi1>"


@dataclass
class Attention:
    heads: int
    cache: Cache
    dtype: str = "f32"
    causal: bool = True
    window: int | None = None
    scale: float | None = None
    soft_cap: float | None = None
    masked: bool = False
    products: str = "f32"

    def build(self, arguments, operands):
        query = tensor("?", self.heads, self.cache.size, self.dtype)
        attributes = ["causal"] * self.causal + product_attributes(self.products)
        for name, type_ in [("window", "i32"), ("scale", "f32"), ("soft_cap", "f32")]:
            if getattr(self, name) is not None:
                attributes.append(f"{name} = {getattr(self, name)} : {type_}")
        operands += f" mask(%mask : {MASK})" * self.masked
        body = f"%y = llm.attention %q {operands} {{{', '.join(attributes)}}} : {query}"
        return function({"q": query, **arguments, "mask": MASK}, body, {"y": query})

    def inputs(self, rng, tokens, keys):
        """A query, and a mask that hides everything from the second token."""
        mask = rng.random((tokens, keys)) < (0.6 if self.masked else 1)
        mask[1:2] = not self.masked
        return normal(rng, (tokens, self.heads, self.cache.size), self.dtype), mask

    def visible(self, position, mask):
        keys = np.flatnonzero(mask)
        if self.causal:
            keys = keys[keys <= position]
        return keys[keys > position - self.window] if self.window else keys

    def expect(self, values):
        """What sees no key is exactly zero."""
        return [close(values, self.dtype, np.abs(values).max(initial=0) * (values != 0))]


@dataclass
class Plain(Attention):
    sizes: tuple = ((0, 4), (3, 0), (1, 1), (1, 300), (70, 70), (5, 41), (6, 2))
    """The numbers of tokens and of keys in each trial."""

    @property
    def source(self):
        kv = tensor("?", self.cache.heads, self.cache.size, self.cache.dtype)
        return self.build({"k": kv, "v": kv}, f"keys(%k, %v : {kv}, {kv})")

    def trials(self, rng):
        cache = self.cache
        for tokens, length in self.sizes:
            query, mask = self.inputs(rng, tokens, length)
            keys, values = normal(rng, (2, length, cache.heads, cache.size), cache.dtype)
            expected = np.zeros(query.shape)
            for t in range(tokens):
                seen = self.visible(length - tokens + t, mask[t])
                expected[t] = attend(query[t], keys[seen], values[seen], self.scale, self.soft_cap)
            yield Trial([query, keys, values, mask], self.expect(expected))


SHUFFLED = [(60, 70), (0, 9)]


@dataclass
class Paged(Attention):
    spans: tuple = (
        [(0, 0)],
        [(700, 701)],
        [(0, 75)],
        [(250, 270), (0, 0), (0, 1), (31, 33), (9, 10)],
        [(300, 303), (200, 201)],
        SHUFFLED,
    )
    """For each trial, the positions of each sequence's tokens."""

    @property
    def source(self):
        operands, types = paged("c", self.cache)
        return self.build({"c": self.cache, **PLACES}, f"cache({operands} : {types})")

    def round_query(self, query):
        return query

    def trials(self, rng):
        cache = self.cache
        for spans in self.spans:
            table, pages, sequences, positions = cache.allocate(rng, spans)
            if spans == SHUFFLED:
                order = rng.permutation(len(positions))
                sequences, positions = sequences[order], positions[order]
            query, mask = self.inputs(rng, len(positions), positions.max(initial=0) + 1)
            content = cache.random(rng, pages)
            expected = np.zeros(query.shape)
            rounded, stored = self.round_query(query), cache.stored(content)
            unseen = np.ones(content.shape, bool)
            for t, position in enumerate(positions):
                page, slot = cache.locate(table, sequences[t], self.visible(position, mask[t]))
                expected[t] = attend(rounded[t], *stored[:, page, slot], self.scale, self.soft_cap)
                unseen[:, page, slot] = False
            # Neither stale slots nor the pages that a window has left may matter.
            # A value that only the mask hides must be finite.
            content[unseen] = 60000 if self.masked else np.nan
            for row, (begin, _) in zip(table, spans, strict=True):
                row[: max(begin + 1 - (self.window or 2**31), 0) // cache.page_size] = -1
            inputs = [query, cache.pack(content), table, sequences, positions, mask]
            yield Trial(inputs, self.expect(expected), threads=3)


def random_cases():
    rng = np.random.default_rng(2)
    for page_size in (1, 2, 4, 8, 64, 128, 256):
        kv_heads, group, size = map(int, rng.integers(1, [4, 6, 50]))
        dtype = str(rng.choice(["f32", "f16", "bf16"]))
        window = int(rng.integers(1, 100)) if rng.random() < 0.4 else None
        yield Paged(kv_heads * group, Cache(kv_heads, size, dtype, page_size), window=window)


SUITE = Suite(
    {"large": Plain(2, Cache(1, 128, "f16", 1), "f16").source}
    | numbered(
        [
            Plain(4, Cache(2, 16, "f32", 1)),
            Plain(3, Cache(3, 7, "f32", 1), causal=False),
            Plain(2, Cache(1, 24, "bf16", 1), causal=False, masked=True, scale=-0.3),
            Plain(2, Cache(2, 8, "f16", 1), "bf16", window=5, soft_cap=2.0, masked=True),
            Paged(8, Cache(2, 128, "f16", 16), "f16", soft_cap=1.5, scale=0.25),
            Paged(9, Cache(3, 64, "f16", 32)),
            Paged(2, Cache(2, 1, "f32", 16), window=1),
            Paged(4, Cache(2, 20, "bf16", 8), window=37, masked=True),
            Paged(17, Cache(1, 33, "f32", 32), masked=True),
            *random_cases(),
        ]
    )
)


@SUITE.each(Attention)
def test_attention(call, case, rng):
    check(call, case.trials(rng))


@SUITE.one("large")
def test_scores_too_large_for_f16(call, rng):
    query, keys = np.full((9, 2, 128), 32, np.float16), np.full((9, 1, 128), 32, np.float16)
    values = normal(rng, keys.shape, "f16")
    expected = np.stack([attend(query[t], keys[: t + 1], values[: t + 1]) for t in range(9)])
    assert_close(call(query, keys, values, np.ones((9, 9), bool)), expected, "f16")


def test_example(compile_mlir, path, rng):
    bundle = compile_mlir((harness.ROOT / "examples" / "attention.mlir").read_text(), path=path)
    table, _, sequences, positions = Cache(2, 32, "f32", 16).allocate(rng, [(0, 40), (0, 7)])
    x, weight = normal(rng, (47, 64)), normal(rng, (64, 64)) / 8
    values = (x.astype(np.float64) @ oracles.round_trip(weight, "q4_0").T).reshape(-1, 2, 32)
    keys = rope(values, positions, 10000 ** -(np.arange(16) / 16))
    seen = (sequences[:, None] == sequences) & (positions[:, None] >= positions)
    expected = np.stack([attend(q, keys[s], values[s]) for q, s in zip(keys, seen, strict=True)])
    assert_close(bundle.call("layer", x, weight, table, sequences, positions), expected)
