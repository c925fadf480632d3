"""Times, briefly and with random weights, what nothing was tuned to, and marks the cliffs.

Cells are compared by their share of this machine's limit, within a series that varies one thing.
"""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import median

import command
from ceilings import Costs, measure_arithmetic, measure_reading, step_tokens
from engines import Ours
from llm_dialect.support import note
from measure import Work
from report import show, table
from shapes import SHAPES, Shape, write_config

# A cliff is under this share of its limit,
FAR = 0.5
# or under this much of its neighbours' share,
DIP = 0.75
# or this much slower than a step of more tokens.
INVERSION = 1.1
SECONDS_A_CELL = 0.15

STEP_TOKENS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 24, 32, 33, 48, 64]
# Larger than a cache, as is the next with a long context, so that the limit of reading is steady.
SMALL = Shape(1024, 2816, 16, 16, 4, 32000, tied=True)
# Attention is a large part of its work.
NARROW = Shape(512, 1024, 8, 8, 4, 4096, tied=True)
PREFILL, DECODE = Work(prefill=True, tokens=128), Work(prefill=False, tokens=8)
FAMILIES = [
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma2",
    "gemma3_text",
    "phi3",
    "gpt_neox",
    "gpt2",
    "rwkv",
]


@dataclass(frozen=True)
class Cell:
    series: str
    label: str
    shape: Shape
    work: Work
    family: str = "llama"
    threads: int | None = None


@dataclass(frozen=True)
class Timing:
    cell: Cell
    rate: float
    limit: float | None

    @property
    def step_seconds(self) -> float:
        return step_tokens(self.cell.work) / self.rate

    @property
    def share(self) -> float | None:
        return self.rate / self.limit if self.limit else None


def plan(threads: int) -> Iterator[Cell]:
    for name in ("135M", "1B"):
        shape = SHAPES[name]
        for n in STEP_TOKENS:
            yield Cell(f"{name} tokens a step", str(n), shape, Work(prefill=True, tokens=n))
        for n in (1, 2, 3, 5, 8, 13, 32):
            yield Cell(f"{name} sequences", str(n), shape, replace(DECODE, tokens=2, sequences=n))
        for depth in (1024, 4096, 16384):
            yield Cell(f"{name} decode after", str(depth), shape, replace(DECODE, depth=depth))
        for work in (replace(PREFILL, tokens=64), DECODE):
            for n in dict.fromkeys([1, threads, 2 * threads]):
                yield Cell(f"{name} {work} threads", str(n), shape, work, threads=n)

    for work in (PREFILL, DECODE):
        for hidden, ffn in [(1000, 2750), (1023, 2731), (1024, 2816), (1096, 2904), (1120, 2976)]:
            vocabulary = SMALL.vocabulary + hidden % 32
            shape = replace(SMALL, hidden=hidden, ffn=ffn, vocabulary=vocabulary, head_dim=64)
            yield Cell(f"{work} hidden size", str(hidden), shape, work)
    for work in (replace(PREFILL, tokens=1024), replace(DECODE, depth=16384)):
        for size in (64, 80, 96, 128, 192, 256):
            yield Cell(f"{work} head size", str(size), replace(NARROW, head_dim=size), work)
        for heads, kv_heads in [(8, 1), (7, 1), (9, 3), (8, 8)]:
            shape = replace(NARROW, heads=heads, kv_heads=kv_heads, head_dim=64)
            yield Cell(f"{work} heads", f"{heads}/{kv_heads}", shape, work)
    for work in (PREFILL, DECODE, replace(DECODE, depth=4096)):
        yield Cell("7B in 4 layers", str(work), replace(SHAPES["7B"], layers=4), work)
    for work in (PREFILL, DECODE):
        for family in FAMILIES:
            yield Cell(f"{work} family", family, SMALL, work, family)


class Sweep:
    def __init__(self, threads: int, scratch: Path) -> None:
        self._threads, self._scratch = threads, scratch
        self._bundles: dict[tuple[Shape, str], Ours] = {}
        self._arithmetic = functools.cache(measure_arithmetic)

    def time(self, cell: Cell) -> Timing:
        ours, work, threads = self._compile(cell), cell.work, cell.threads or self._threads
        costs, cores = Costs(ours.bundle, cell.shape), min(threads, self._threads)
        ceilings = self._arithmetic(cores) | measure_reading(cores, costs.step_bytes(work))
        limit = costs.limit(work, ceilings)
        repeat = round(SECONDS_A_CELL * (limit or 0) / (work.tokens * work.sequences))
        return Timing(cell, ours.speed(work, max(3, repeat), threads), limit)

    def _compile(self, cell: Cell) -> Ours:
        shape = cell.shape
        if (shape, cell.family) not in self._bundles:
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            # GPT-2 has its own names. A family ignores the settings that are not its own.
            sizes = {"n_embd": shape.hidden, "n_inner": shape.ffn, "n_layer": shape.layers}
            write_config(shape, folder, model_type=cell.family, n_head=shape.heads, **sizes)
            ours = Ours(folder, folder / "bundle", self._threads, "--no-weights")
            self._bundles[shape, cell.family] = ours
        return self._bundles[shape, cell.family]


def find_cliffs(series: Sequence[Timing], index: int) -> list[str]:
    """Why that cell of the series is a cliff, if it is one."""
    timing, reasons = series[index], []
    if timing.share and timing.share < FAR:
        reasons.append(f"under {FAR:.0%} of its limit")
    nearby = [*series[max(0, index - 2) : index], *series[index + 1 : index + 3]]
    shares = [other.share for other in nearby if other.share]
    if timing.share and shares and timing.share < DIP * median(shares):
        reasons.append(f"its neighbours reach {median(shares):.0%}")
    work = timing.cell.work
    for other in series[index + 1 :]:
        more = other.cell.work.prefill == work.prefill and other.cell.work.depth == work.depth
        more &= step_tokens(other.cell.work) > step_tokens(work)
        if more and timing.step_seconds > INVERSION * other.step_seconds:
            reasons.append(f"slower than a step of {other.cell.label}")
            break
    return reasons


def describe(series: Sequence[Timing], index: int) -> list[tuple[str, str]]:
    timing = series[index]
    return [
        ("Cell", f"{timing.cell.series} {timing.cell.label}"),
        ("ms a step", show(timing.step_seconds * 1e3)),
        ("Tokens a second", show(timing.rate)),
        ("Limit", show(timing.limit) if timing.limit else ""),
        ("Share", f"{timing.share:.0%}" if timing.share else ""),
        ("Cliff", "; ".join(find_cliffs(series, index))),
    ]


def main() -> list[str]:
    args = command.make_parser("bench/run sweep", __doc__).parse_intermixed_args()
    cells = {f"{cell.series} {cell.label}": cell for cell in plan(args.threads)}
    names = command.select(cells, args.patterns)
    if args.list:
        print(*names, sep="\n")
        return []

    timings: list[Timing] = []
    with tempfile.TemporaryDirectory() as scratch:
        sweep = Sweep(args.threads, Path(scratch))

        def measure(name: str) -> None:
            timings.append(sweep.time(cells[name]))
            note("; ".join(f"{title} {text}" for title, text in describe(timings[-1:], 0) if text))

        failed = command.measure_each(names, measure)
    groups = [list(group) for _, group in groupby(timings, lambda timing: timing.cell.series)]
    print(command.describe_machine(args.threads), end="\n\n")
    print(table(describe(series, index) for series in groups for index in range(len(series))))
    return failed


if __name__ == "__main__":
    command.run(main)
