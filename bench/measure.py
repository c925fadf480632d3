"""What every part of the benchmark shares."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llm_dialect.support import Error, note

Floats = NDArray[np.float32]
Samples = dict[str, list[float]]
# Gives one sample of each figure that it names.
Timer = Callable[[], Mapping[str, float]]


@dataclass(frozen=True)
class Work:
    """A prefill of `tokens` into an empty cache, or that many decode steps after `depth` tokens."""

    prefill: bool
    tokens: int
    depth: int = 0
    sequences: int = 1

    @property
    def length(self) -> int:
        return self.depth + self.tokens

    def __str__(self) -> str:
        if self.prefill:
            return f"prefill {self.tokens}"
        together = f" of {self.sequences} sequences" if self.sequences > 1 else ""
        return f"decode{together} after {self.depth}" if self.depth else f"decode{together}"


@dataclass(frozen=True)
class Usage:
    output: str
    seconds: float
    # Of the largest process that the command ran.
    peak_bytes: int


def execute(*command: object, cores: int | None = None, env: Mapping[str, str] = {}) -> Usage:
    """Runs the command, on no more than `cores` cores and with `env` added to the environment."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    # A child's own peak starts from its parent's, so a small process has to stand in between.
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "peak")
        prefix = ["taskset", "--cpu-list", allowed, "time", "-f", "%M", "-o", report]
        words = [str(word) for word in (*prefix, *command)]
        start = time.perf_counter()
        result = subprocess.run(
            words, capture_output=True, text=True, env={**os.environ, **env}, check=False
        )
        seconds = time.perf_counter() - start
        if result.returncode:
            raise Error(f"{command[0]} exited with {result.returncode}:\n{result.stderr[-2000:]}")
        return Usage(result.stdout, seconds, int(report.read_text()) * 1024)


def take_turns(timers: list[tuple[Timer, int]]) -> Samples:
    """Calls each timer that many times, in rounds. Those with fewer calls go between the others."""
    turns = [((turn + 0.5) / count, timer) for timer, count in timers for turn in range(count)]
    samples: Samples = {}
    for _, timer in sorted(turns, key=lambda turn: turn[0]):
        for name, value in timer().items():
            samples.setdefault(name, []).append(value)
    return samples


def relative_l2(actual: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def check_close(what: str, actual: Floats, expected: Floats, tolerance: float) -> float:
    """The relative L2 difference. A wrong result is not worth timing."""
    difference = relative_l2(actual, expected)
    if not difference < tolerance:
        raise Error(f"{what} differ by {difference:.3g}, and the limit is {tolerance:.3g}")
    note(f"Checked: {what} differ by {difference:.2g}, of {tolerance:.2g} allowed")
    return difference


@contextmanager
def writing(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `file` once it is complete."""
    partial = file.with_name(f"{file.name}.partial")
    try:
        yield partial
        partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)
