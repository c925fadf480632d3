"""The ops of the CUDA table: their inputs, their work and the checks of their outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A timed function does its op on so many sets of buffers, which together are several times as
# large as a GPU's L2 cache. The peers do the same.
DECODE_COPIES, PREFILL_COPIES, ATTENTION_COPIES = 24, 4, 8
DECODE_TOKENS = [1, 2, 4, 8, 16]
GROUP, PAGE = 32, 32

# The words of one `llm-run --time-kernels`.
Call = tuple[str | Path, ...]


@dataclass(frozen=True)
class Sizes:
    matrices: list[tuple[int, int]]
    heads: int
    kv_heads: int
    head_size: int
    prefill: int = 2048
    context: int = 16384
    causal: int = 4096
    steps: int = 128


@dataclass(frozen=True)
class Goal:
    """A least ratio to the peer or to the bandwidth, or a least number of tokens a second."""

    kind: str
    least: float


class Files:
    """A scratch folder of arrays."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rng = np.random.default_rng(0)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.npy".replace(" ", "_")

    def save(self, name: str, array: NDArray[Any]) -> Path:
        np.save(self.path(name), array)
        return self.path(name)

    def random(self, name: str, *shape: int) -> Path:
        if not self.path(name).exists():
            self.save(name, self._rng.standard_normal(shape, np.float32).astype(np.float16))
        return self.path(name)

    def load(self, name: str) -> NDArray[np.float32]:
        return np.asarray(np.load(self.path(name)), np.float32)


class Op(ABC):
    name: str
    bundle: str
    copies: int
    goal: Goal
    # Of one op: what it must read, or 0 if arithmetic limits it.
    bytes = 0
    flops = 0

    @abstractmethod
    def setup(self, files: Files) -> list[Call]:
        """The calls that write files for `call` and `compare`."""

    @abstractmethod
    def call(self, files: Files) -> Call:
        """The call to time, without a file for its output."""

    @abstractmethod
    def compare(self, files: Files) -> tuple[NDArray[Any], NDArray[Any]]:
        """What the output, which has the op's name, gives, and what NumPy does."""


class Matmul(Op):
    bundle = "matmul"

    def __init__(self, n: int, k: int, tokens: int) -> None:
        self.n, self.k, self.tokens = n, k, tokens
        self.name = f"matmul {n}x{k} t={tokens}"
        self.decodes = tokens in DECODE_TOKENS
        self.copies = DECODE_COPIES if self.decodes else PREFILL_COPIES
        self.goal = Goal("peer", 1.5 if self.decodes else 0.8)
        self.bytes = n * k // 2 + n * k // GROUP * 2 if self.decodes else 0
        self.flops = 2 * tokens * n * k
        self._weight, self._input = f"weight_{n}x{k}", f"x_{tokens}x{k}"

    def setup(self, files: Files) -> list[Call]:
        return [(self._weight, files.path(self._weight))]

    def call(self, files: Files) -> Call:
        function = f"{'decode' if self.decodes else 'prefill'}_{self.n}x{self.k}"
        return (function, *[files.random(self._input, self.tokens, self.k)] * self.copies)

    def compare(self, files: Files) -> tuple[NDArray[Any], NDArray[Any]]:
        # Random sums of the outputs keep their relative error, at a small part of the work.
        mix = np.random.default_rng(0).standard_normal((self.n, 16), np.float32)
        mixed = f"{self._weight}_mixed"
        if not files.path(mixed).exists():
            files.save(mixed, files.load(self._weight).T @ mix)
        return files.load(self.name) @ mix, files.load(self._input) @ files.load(mixed)


class Attention(Op):
    bundle = "attention"
    copies = ATTENTION_COPIES

    def __init__(self, sizes: Sizes, decodes: bool) -> None:
        self.sizes = sizes
        self.keys = sizes.context if decodes else sizes.causal
        self.tokens = 1 if decodes else self.keys
        self.name = f"attention {'decode' if decodes else 'prefill'} {self.keys}"
        self.goal = Goal("bandwidth", 0.85) if decodes else Goal("peer", 0.8)
        self.bytes = self.keys * sizes.kv_heads * sizes.head_size * 4 if decodes else 0
        visible = self.tokens * (2 * self.keys - self.tokens + 1) // 2
        self.flops = 4 * visible * sizes.heads * sizes.head_size

    def _places(self, files: Files, tokens: int) -> list[Path]:
        """Of the last so many tokens of one sequence, whose pages are scattered."""
        table = np.random.default_rng(0).permutation(-(-self.keys // PAGE))[None]
        arrays = [table, np.zeros(tokens), np.arange(self.keys - tokens, self.keys)]
        name = f"{self.name} {tokens}"
        return [files.save(f"{name} {i}", a.astype(np.int32)) for i, a in enumerate(arrays)]

    def setup(self, files: Files) -> list[Call]:
        shape = self.keys, self.sizes.kv_heads, self.sizes.head_size
        k, v = (files.random(f"{self.name} {part}", *shape) for part in "kv")
        return [("fill", *self._places(files, self.keys), k, v, files.path(f"{self.name} cache"))]

    def call(self, files: Files) -> Call:
        q = files.random(f"{self.name} q", self.tokens, self.sizes.heads, self.sizes.head_size)
        pairs = [q, files.path(f"{self.name} cache")] * self.copies
        return ("attend", *self._places(files, self.tokens), *pairs)

    def compare(self, files: Files) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = np.unique(np.linspace(0, self.tokens - 1, 50).astype(int))
        q, k, v = (files.load(f"{self.name} {part}") for part in "qkv")
        # [KV heads, rows, heads of each, size]
        q = q[rows].reshape(len(rows), self.sizes.kv_heads, -1, q.shape[-1]).swapaxes(0, 1)
        scores = q @ k.transpose(1, 2, 0)[:, None] / np.float32(q.shape[-1] ** 0.5)
        hidden = np.arange(self.keys) > (self.keys - self.tokens + rows)[:, None, None]
        weights = np.where(hidden, 0, np.exp(scores - scores.max(-1, keepdims=True)))
        expected = weights @ v.swapaxes(0, 1)[:, None] / weights.sum(-1, keepdims=True)
        expected = expected.swapaxes(0, 1).reshape(len(rows), -1)
        # The first rows average few values, and would outweigh the others.
        norms = np.linalg.norm(expected, axis=1, keepdims=True)
        return files.load(self.name)[rows].reshape(len(rows), -1) / norms, expected / norms


def list_ops(sizes: Sizes) -> list[Op]:
    counts = [*DECODE_TOKENS, sizes.prefill]
    matmuls = [Matmul(n, k, tokens) for tokens in counts for n, k in sizes.matrices]
    return [*matmuls, Attention(sizes, decodes=True), Attention(sizes, decodes=False)]
