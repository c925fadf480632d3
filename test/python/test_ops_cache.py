"""The ops that make, change and read a cache, against NumPy."""

from dataclasses import dataclass

import numpy as np

from expected import Expected, Trial
from op_suite import (
    DTYPES,
    LIST,
    PLACES,
    Cache,
    Suite,
    check,
    function,
    normal,
    numbered,
    paged,
    tensor,
)


@dataclass
class Access:
    cache: Cache
    dtype: str = "f32"

    @property
    def rows(self):
        return tensor("?", self.cache.heads, self.cache.size, self.dtype)

    def append(self, result, cache):
        operands, types = paged(cache, self.cache)
        return f"%{result} = llm.kv_append {operands}, %k, %v : {types}, {self.rows}"

    def read(self, cache):
        operands, types = paged(cache, self.cache)
        return f"%keys, %values = llm.kv_read {operands} : {types} -> {self.rows}"

    def build(self, *lines, **results):
        arguments = {"c": self.cache, **PLACES, "k": self.rows, "v": self.rows}
        results = {name: str(type_) for name, type_ in results.items()}
        return function(arguments, "\n".join(lines), results)

    @property
    def source(self):
        lines = self.append("new", "c"), self.read("new")
        return self.build(*lines, new=self.cache, keys=self.rows, values=self.rows)

    def inputs(self, rng, spans):
        table, pages, sequences, positions = self.cache.allocate(rng, spans)
        rows = normal(rng, (2, len(positions), self.cache.heads, self.cache.size), self.dtype)
        return self.cache.random(rng, pages), (table, sequences, positions), rows

    def appended(self, content, places, rows):
        page, slot = self.cache.locate(*places)
        content = content.copy()
        content[:, page, slot] = rows.astype(np.float32).astype(content.dtype)
        return content

    def trials(self, rng):
        cache = self.cache
        for spans in ([(0, 0)], [(300, 301)], [(250, 290), (0, 0), (0, 3)]):
            content, places, rows = self.inputs(rng, spans)
            new = cache.pack(self.appended(content, places, rows))
            stored = rows.astype(np.float32).astype(content.dtype).astype(np.float32)
            read = [Expected(part.astype(DTYPES[self.dtype]), self.dtype) for part in stored]
            yield Trial([cache.pack(content), *places, *rows], [Expected(new, cache.dtype), *read])


SMALL = Access(Cache(2, 3, "f32", 4))


class Copy:
    """Pages are copied in order."""

    source = function(
        {"c": SMALL.cache, "from": LIST, "to": LIST},
        f"%new = llm.kv_copy_pages %c, %from, %to : {SMALL.cache}, {LIST}",
        {"new": str(SMALL.cache)},
    )

    def trials(self, rng):
        storage = SMALL.cache.pack(SMALL.cache.random(rng, 5))
        source, destination = np.array([[0, 1, 4, 3], [1, 2, 4, 0]], np.int32)
        yield Trial([storage, source, destination], [Expected(storage[[3, 0, 0, 3, 4]], "f32")])
        yield Trial([storage, source[:0], destination[:0]], [Expected(storage, "f32")])


class Create:
    source = function(
        {"like": SMALL.cache},
        f"""
        %pages = llm.kv_pages %like : {SMALL.cache}
        %new = llm.kv_create %pages : {SMALL.cache}""",
        {"new": str(SMALL.cache)},
    )

    def trials(self, rng):
        for pages in (0, 5):
            storage = SMALL.cache.pack(SMALL.cache.random(rng, pages))
            yield Trial([storage], [Expected(np.zeros_like(storage), "f32")])


SUITE = Suite(
    {
        "copy": Copy(),
        "create": Create(),
        "old_value": SMALL.build(
            SMALL.append("new", "c"),
            SMALL.read("c"),
            new=SMALL.cache,
            keys=SMALL.rows,
            values=SMALL.rows,
        ),
        "in_a_loop": SMALL.build(
            "%c0 = arith.constant 0 : index",
            "%c1 = arith.constant 1 : index",
            f"%n = tensor.dim %positions, %c0 : {LIST}",
            f"%new = scf.for %i = %c0 to %n step %c1 iter_args(%old = %c) -> {SMALL.cache} {{",
            SMALL.append("next", "old"),
            f"scf.yield %next : {SMALL.cache} }}",
            new=SMALL.cache,
        ),
    }
    | numbered(
        [
            Access(Cache(3, 64, "f16", 32)),
            Access(Cache(1, 1, "f32", 1)),
            Access(Cache(2, 7, "bf16", 256)),
            Access(Cache(2, 33, "f32", 2), "f16"),
            Access(Cache(4, 12, "f16", 8), "bf16"),
        ]
    )
)


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


@SUITE.each(Access | Copy | Create)
def test_cache(call, case, rng):
    check(call, case.trials(rng))


@SUITE.one("old_value")
def test_append_keeps_an_old_value_that_is_still_read(call, rng):
    content, places, rows = SMALL.inputs(rng, [(2, 9)])
    new, *read = call(SMALL.cache.pack(content), *places, *rows)
    page, slot = SMALL.cache.locate(*places)
    assert_same(np.stack(read), content[:, page, slot])
    assert_same(new, SMALL.cache.pack(SMALL.appended(content, places, rows)))


@SUITE.one("in_a_loop")
def test_cache_passes_through_a_loop(call, rng):
    content, places, rows = SMALL.inputs(rng, [(3, 6)])
    new = call(SMALL.cache.pack(content), *places, *rows)
    assert_same(new, SMALL.cache.pack(SMALL.appended(content, places, rows)))
