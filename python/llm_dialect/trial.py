"""Compiles one op of a model by itself, with given tile sizes, and runs it as the model would."""

import itertools
import math
import re
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_dialect.builder import Builder
from llm_dialect.bundle import Bundle
from llm_dialect.dtypes import DTYPES
from llm_dialect.function import Function
from llm_dialect.tuning_file import Entry

# A model's other layers push an op's weights or cache out of the CPU's caches. So calls take
# turns among copies of this size in all.
_POOL_BYTES = 128 << 20
# As many tokens as the runtime gives a call, unless that is more multiply-adds than this.
_PREFILL_TOKENS, _PREFILL_WORK = 512, 2**33
_BATCH_TOKENS = 8
# Attention's tokens, and the keys that the last one sees.
_ATTENTION_LOADS = [(256, 2048), (1, 4096)]
_SAMPLE_SECONDS = 0.004

Array = NDArray[Any]


@dataclass
class Load:
    """The inputs of a call, but for the weights or the cache, which come second."""

    name: str
    inputs: list[Array]


class Trial:
    """The op of a tuning file's entry. The first of its `loads` is prefill."""

    def __init__(self, op: Entry, detect: str, threads: int | None) -> None:
        self._kind, self._threads = op["op"], threads
        self._random = np.random.default_rng(0)
        self._pages = 0
        self._copies: list[Array] = []
        self._turns: Iterator[Array] = iter(())
        builder = Builder()
        add = self._add_matmul if self._kind == "matmul" else self._add_attention
        self.loads = add(builder, op)
        self._module = builder.finish().run(detect)

    def compile(self, tiles: list[int]) -> Function:
        """Raises `CompileError` if the compiler refuses the sizes."""
        sizes = ",".join(map(str, tiles))
        lowered = self._module.run(f"llm-lower-to-cpu{{{self._kind}-tiles={sizes}}}")
        temporary = lowered.emit(weights=False)
        return Bundle(temporary.folder, threads=self._threads)["op"]

    def prepare(self, tiles: list[int]) -> Function:
        """As `compile`, and makes the weights or the cache, whose layout the compiler chooses."""
        function = self.compile(tiles)
        buffer = function.inputs[1]
        shape = [self._pages if size < 0 else size for size in buffer["shape"]]
        dtype = DTYPES[buffer["dtype"]]
        size = math.prod(shape) * dtype.itemsize
        stride = size + -size % 64
        pool = np.empty(max(1, min(64, _POOL_BYTES // stride)) * stride + 64, np.uint8)
        rows = pool[-pool.ctypes.data % 64 :][: len(pool) - 64].reshape(-1, stride)
        # Whatever these bytes are read as, they are ordinary numbers.
        rows[:] = np.resize(self._random.integers(0x30, 0x3C, 65537, np.uint8), stride)
        self._copies = [row[:size].view(dtype).reshape(shape) for row in rows]
        self._turns = itertools.cycle(self._copies)
        return function

    def results(self, function: Function) -> list[Array]:
        calls = (load.inputs for load in self.loads)
        return [function(first, self._copies[0], *rest) for first, *rest in calls]

    def seconds(self, function: Function) -> list[float]:
        """One sample of a call's time for each load."""
        return [self._sample(function, *load.inputs) for load in self.loads]

    def _sample(self, function: Function, first: Array, *rest: Array) -> float:
        times: list[float] = []
        while sum(times) < _SAMPLE_SECONDS:
            start = time.perf_counter()
            function(first, next(self._turns), *rest)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def _add_matmul(self, builder: Builder, op: Entry) -> list[Load]:
        rows, columns = _numbers(op["weight"])[:2]
        x, weight = builder.function("op", f"tensor<?x{columns}xf32>", op["weight"])
        builder.returns(builder.quantized_matmul(x, weight, activations=op["activations"]))
        prefill = max(2 * _BATCH_TOKENS, min(_PREFILL_TOKENS, _PREFILL_WORK // (rows * columns)))
        counts = {"prefill": prefill, "batch": _BATCH_TOKENS, "decode": 1}
        return [Load(name, [self._floats(count, columns)]) for name, count in counts.items()]

    def _add_attention(self, builder: Builder, op: Entry) -> list[Load]:
        heads, (_, size, *_, page_size) = op["heads"], _numbers(op["cache"])
        indices = ["tensor<?x?xi32>", "tensor<?xi32>", "tensor<?xi32>"]
        query, cache, table, sequences, positions = builder.function(
            "op", f"tensor<?x{heads}x{size}xf32>", op["cache"], *indices
        )
        builder.returns(builder.attention(query, cache=cache, places=(table, sequences, positions)))
        loads = []
        for name, (tokens, keys) in zip(["prefill", "decode"], _ATTENTION_LOADS, strict=True):
            pages = np.arange(keys // page_size, dtype=np.int32)
            places = [np.zeros(tokens, np.int32), np.arange(keys - tokens, keys, dtype=np.int32)]
            loads.append(Load(name, [self._floats(tokens, heads, size), pages[None], *places]))
            self._pages = max(self._pages, len(pages))
        return loads

    def _floats(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32)


def _numbers(type: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", type)]
