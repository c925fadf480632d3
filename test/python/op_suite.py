"""Compiles many small MLIR functions as one module, once for each lowering."""

import functools
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import harness
from expected import close

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
VARIANTS = {
    "tuned": {},
    "linalg": {"path": "linalg"},
    "baseline": {"cpu": "x86-64"},
    "vulkan": {"device": "vulkan"},
    "vulkan_baseline": {"device": "vulkan:baseline"},
}
LIST = "tensor<?xi32>"
TABLE = "tensor<?x?xi32>"
PLACES = {"table": TABLE, "sequences": LIST, "positions": LIST}


def tensor(*parts):
    return f"tensor<{'x'.join(map(str, parts))}>"


def function(arguments, body, results):
    """A function without its name. `arguments` and `results` map value names to types."""
    signature = ", ".join(f"%{name}: {type_}" for name, type_ in arguments.items())
    values = ", ".join(f"%{name}" for name in results)
    types = ", ".join(results.values())
    return f"({signature}) -> ({types}) {{\n{textwrap.dedent(body)}\nreturn {values} : {types}\n}}"


def paged(cache, type_):
    """How ops name the value `cache` and the arguments `PLACES`, and then their types."""
    return f"%{cache}[%table, %sequences, %positions]", f"{type_}, {', '.join(PLACES.values())}"


class Suite:
    """`cases` maps names to functions, or to objects that have one as `source`.

    One case in `baseline_step` is also compiled for a CPU without AVX, and another for the
    baseline GPU. On a GPU the cases take the subgroup sizes in turn.
    """

    def __init__(self, cases, baseline_step=3, variants=VARIANTS):
        self.cases = cases
        self.names = {variant: list(cases) for variant in VARIANTS}
        self.names["baseline"] = list(cases)[::baseline_step]
        self.names["vulkan_baseline"] = list(cases)[1::baseline_step]
        self.names = {variant: self.names[variant] for variant in variants}
        self.bundles = {}

    @functools.cached_property
    def folder(self):
        return tempfile.TemporaryDirectory()

    def call(self, variant, name, *inputs, **options):
        if variant not in self.bundles:
            source = "\n".join(
                f"func.func @{name}{getattr(self.cases[name], 'source', self.cases[name])}"
                for name in self.names[variant]
            )
            folder = Path(self.folder.name) / variant
            self.bundles[variant] = harness.compile_mlir(source, folder, **VARIANTS[variant])
        sizes = harness.SUBGROUP_SIZES
        bundle = self.bundles[variant].using(subgroups=sizes[list(self.cases).index(name) % 3])
        return bundle.call(name, *inputs, **options)

    def _calls(self, names):
        for variant, compiled in self.names.items():
            for name in filter(compiled.__contains__, names):
                yield functools.partial(self.call, variant, name), name, f"{variant}-{name}"

    def each(self, kind):
        """Gives a test each `case` of the class `kind`, and a `call` of its function."""
        names = [name for name, case in self.cases.items() if isinstance(case, kind)]
        runs = [pytest.param(call, self.cases[n], id=id_) for call, n, id_ in self._calls(names)]
        return pytest.mark.parametrize(("call", "case"), runs)

    def one(self, name):
        """Gives a test a `call` of the function `name`."""
        runs = [pytest.param(call, id=id_) for call, _, id_ in self._calls([name])]
        assert runs
        return pytest.mark.parametrize("call", runs)


def numbered(cases):
    return {f"{type(case).__name__.lower()}{index}": case for index, case in enumerate(cases)}


def normal(rng, shape, dtype="f32"):
    return rng.standard_normal(shape, np.float32).astype(DTYPES[dtype])


def assert_close(actual, expected, dtype="f32", magnitude=None):
    """Allows f32's error in sums of terms of that `magnitude`, and one rounding to `dtype`."""
    assert actual.dtype == DTYPES[dtype]
    close(expected, dtype, magnitude).check(actual)


def check(call, trials):
    for trial in trials:
        results = call(*trial.inputs, threads=trial.threads)
        results = results if isinstance(results, tuple) else [results]
        for actual, expected in zip(results, trial.outputs, strict=True):
            assert actual.dtype == harness.DTYPES[expected.dtype]
            expected.check(actual)


def product_attributes(products):
    """What lets an op round the operands of its products to that type."""
    return [] if products == "f32" else [f"llm.product_type = {products}"]


@dataclass(frozen=True)
class Cache:
    heads: int
    size: int
    dtype: str
    page_size: int

    def __str__(self):
        return f"!llm.kv_cache<{self.heads}x{self.size}x{self.dtype}, page_size = {self.page_size}>"

    def random(self, rng, pages):
        """Keys and values, as one array [2, pages, page_size, heads, size]."""
        return normal(rng, (2, pages, self.page_size, self.heads, self.size), self.dtype)

    def stored(self, content):
        """What the cache gives back for such an array."""
        return content

    def pack(self, content):
        """Such an array as the tensor that docs/dialect.md describes."""
        shape = (content.shape[1], self.heads, self.page_size * self.size)
        keys, values = content[0].transpose(0, 2, 3, 1), content[1].transpose(0, 2, 1, 3)
        return np.stack([keys.reshape(shape), values.reshape(shape)], axis=2)

    def locate(self, table, sequences, positions):
        """The pages and slots of some positions."""
        return table[sequences, positions // self.page_size], positions % self.page_size

    def allocate(self, rng, spans):
        """For a sequence of each `(begin, end)`: a shuffled page table, the number of pages, and
        the sequence and position of each token in the spans. Unused entries are -1."""
        counts = [-(-end // self.page_size) for _, end in spans]
        pages = sum(counts) + 1
        free = iter(rng.permutation(pages))
        table = np.full((len(spans), max(counts) + 1), -1, np.int32)
        for row, count in zip(table, counts, strict=True):
            row[:count] = [next(free) for _ in range(count)]
        tokens = [(row, p) for row, span in enumerate(spans) for p in range(*span)]
        sequences, positions = np.array(tokens, np.int32).reshape(-1, 2).T
        return table, pages, sequences, positions


def rope(x, positions, frequencies, interleaved=False):
    pairs = len(frequencies)
    angles = positions.astype(np.float32)[:, None] * np.asarray(frequencies, np.float32)
    turns = np.exp(1j * angles.astype(np.float64))[:, None]
    first = np.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    result = x.astype(np.float64)
    rotated = (result[..., first] + 1j * result[..., second]) * turns
    result[..., first], result[..., second] = rotated.real, rotated.imag
    return result


def attend(query, keys, values, scale=None, soft_cap=None):
    """Attention of one token, [heads, size], to all of `keys`, [keys, kv_heads, size]."""
    if len(keys) == 0:
        return np.zeros(query.shape)
    group = len(query) // keys.shape[1]
    keys, values = (np.repeat(x.astype(np.float64), group, axis=1) for x in (keys, values))
    scores = np.einsum("hd,jhd->hj", query.astype(np.float64), keys)
    scores *= query.shape[1] ** -0.5 if scale is None else scale
    if soft_cap:
        scores = soft_cap * np.tanh(scores / soft_cap)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.einsum("hj,jhd->hd", weights / weights.sum(axis=1, keepdims=True), values)
