"""What every part of the benchmark shares."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llm_dialect.support import Error

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Work:
    """A prefill of `tokens` into an empty cache, or that many decode steps after `depth` tokens."""

    prefill: bool
    tokens: int
    depth: int = 0

    def __str__(self) -> str:
        if self.prefill:
            return f"prefill {self.tokens}"
        return f"decode after {self.depth}" if self.depth else "decode"


@dataclass(frozen=True)
class Usage:
    output: str
    seconds: float
    # Of the largest process that the command ran.
    peak_bytes: int


def execute(*command: object) -> Usage:
    # A child's own peak starts from its parent's, so a small process has to stand in between.
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "peak")
        words = [str(word) for word in ("time", "-f", "%M", "-o", report, *command)]
        start = time.perf_counter()
        result = subprocess.run(words, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if result.returncode:
            raise Error(f"{command[0]} exited with {result.returncode}:\n{result.stderr[-2000:]}")
        return Usage(result.stdout, seconds, int(report.read_text()) * 1024)


def check_close(what: str, actual: Floats, expected: Floats, tolerance: float) -> float:
    """The relative L2 difference. A wrong result is not worth timing."""
    difference = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not difference < tolerance:
        raise Error(f"{what} differ by {difference:.3g}, and the limit is {tolerance}")
    return difference
