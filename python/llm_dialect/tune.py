"""Searches for tile sizes that are faster on this machine than the compiler's own choice."""

import json
import math
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llm_dialect import tuning_file
from llm_dialect.compiler import Options
from llm_dialect.function import Function
from llm_dialect.ir import CompileError, Module
from llm_dialect.support import Error, note
from llm_dialect.trial import Trial
from llm_dialect.tuning_file import Entry

# A difference counts if it is this share of the time, and this many standard errors.
_LEAST_GAIN, _STANDARD_ERRORS = 0.02, 3
# The fewest and the most samples of each candidate, and then of each finalist.
_SCREENING_ROUNDS, _FINAL_ROUNDS = (1, 5), (7, 31)
# Another order of f32 sums changes a result by less.
_TOLERANCE = 1e-4

Tiles = list[int]
Times = NDArray[np.float64]


@dataclass(frozen=True)
class Choice:
    tiles: Tiles
    speedups: dict[str, float]
    """By the name of the load."""


class _OutOfTimeError(Exception):
    pass


def tune(
    checkpoint: Path, options: Options, seconds: float, threads: int | None = None
) -> Iterator[tuple[Entry, Choice | None]]:
    """Gives each op once its outcome is stored: the choice that beat its default tiles, if any."""
    end = time.monotonic() + seconds
    file = choose_file(options)
    model = Module.import_model(checkpoint, max_seq_len=options.max_seq_len, weights=False)
    detect, quantize, _ = options.passes()
    model = model.run(f"{detect},{quantize}")
    if file.exists():
        # A damaged file is refused before the measurements, and never overwritten.
        _lower(model, options, file)
    file.parent.mkdir(parents=True, exist_ok=True)
    remarks = model.run("llm-lower-to-cpu{report-tiles}").diagnostics
    ops = [json.loads(remark.message) for remark in remarks if remark.severity == "remark"]

    for index, op in enumerate(ops):
        share = (end - time.monotonic()) / (len(ops) - index)
        try:
            choice = _Search(Trial(op, detect, threads), op["tiles"], share, end).run()
        except _OutOfTimeError:
            left = f"{len(ops) - index} of {len(ops)} ops"
            note(f"Out of time with {left} unmeasured; --budget allows more")
            return
        if choice and not _fits(model, options, op | {"tiles": choice.tiles}):
            choice = None
        tuning_file.update(file, op, choice.tiles if choice else None)
        yield op, choice


def choose_file(options: Options) -> Path:
    """Where the results go. Refuses options that cannot be tuned."""
    if options.device != "cpu" or options.target != "host":
        raise Error("only --target host with --device cpu can be tuned")
    if options.tuning == "none":
        raise Error("--tuning none leaves no file for the results")
    file = Path(options.tuning or tuning_file.default())
    # This refuses a path that no pass could read.
    replace(options, tuning=file).passes()
    return file


def _lower(model: Module, options: Options, file: Path) -> None:
    model.run(replace(options, tuning=file).passes()[-1])


def _fits(model: Module, options: Options, entry: Entry) -> bool:
    """An op that is fused with others needs more stack than by itself."""
    with tempfile.TemporaryDirectory(prefix="llmc-") as folder:
        file = Path(folder, "tuning.json")
        file.write_text(tuning_file.dumps([entry]))
        try:
            _lower(model, options, file)
        except CompileError:
            return False
    return True


def _change(tiles: Tiles, position: int, size: int) -> Tiles:
    changed = [*tiles[:position], size, *tiles[position + 1 :]]
    # A task holds whole register tiles.
    if position < 2 and changed[1] > changed[0] > 0:
        changed[1] -= changed[1] % changed[0]
    return changed


def _neighbors(tiles: Tiles, position: int) -> list[Tiles]:
    size = tiles[position]
    sizes = {size - 1, size + 1, size + 2} if position == 0 else {size // 2, size * 2, size * 4}
    changes = (_change(tiles, position, other) for other in sorted(sizes) if other > 0)
    return [changed for changed in changes if changed != tiles]


def is_faster(default: Times, candidate: Times) -> bool:
    """Whether some load gains and none loses, given paired times as `[samples, loads]`."""
    gains = np.log(default / candidate)
    gain = np.median(gains, axis=0)
    # The standard error of a median, from a spread that one interrupted sample cannot inflate.
    error = 1.86 * np.median(abs(gains - gain), axis=0) / math.sqrt(len(gains))
    won = gain > np.maximum(_LEAST_GAIN, _STANDARD_ERRORS * error)
    # On a busy machine a few samples misjudge their own spread, which a sign test does not need.
    won &= (gains > 0).sum(axis=0) >= len(gains) / 2 + 1.3 * math.sqrt(len(gains))
    return bool(won.any() and gain.min() > -_LEAST_GAIN and gain.sum() > _LEAST_GAIN)


class _Search:
    """Varies one size at a time, and then tries the best of each together."""

    def __init__(self, trial: Trial, default: Tiles, seconds: float, end: float) -> None:
        self._start, self._seconds, self._end = time.monotonic(), seconds, end
        self._check_time()
        self._trial, self._default = trial, default
        self._functions = {tuple(default): trial.prepare(default)}
        self._expected = trial.results(self._functions[tuple(default)])

    def run(self) -> Choice | None:
        finalists = self._screen()
        if not finalists:
            return None
        # Fresh samples, since the winner among many was also the luckiest.
        default, *others = self._measure(finalists, _FINAL_ROUNDS, until=1)
        names = [load.name for load in self._trial.loads]
        choices = [
            Choice(tiles, dict(zip(names, np.median(default / times, axis=0), strict=True)))
            for tiles, times in zip(finalists, others, strict=True)
            if is_faster(default, times)
        ]
        return max(choices, key=lambda choice: math.prod(choice.speedups.values()), default=None)

    def _screen(self) -> list[Tiles]:
        positions = {
            tuple(tiles): position
            for position in range(len(self._default))
            for tiles in _neighbors(self._default, position)
        }
        candidates = self._compile([list(tiles) for tiles in positions])
        default, *others = self._measure(candidates, _SCREENING_ROUNDS, until=0.55).min(axis=1)
        gains = [np.log(default / times).sum() for times in others]
        ranked = sorted(zip(gains, candidates, strict=True), reverse=True)
        promising = [tiles for gain, tiles in ranked if gain > _LEAST_GAIN]
        combined = self._default
        for tiles in reversed(promising):
            position = positions[tuple(tiles)]
            combined = _change(combined, position, tiles[position])
        finalists = promising[:2]
        if combined not in [self._default, *finalists]:
            finalists += self._compile([combined])
        return finalists

    def _compile(self, candidates: list[Tiles]) -> list[Tiles]:
        """Those that the compiler accepts, and that give the default's results."""

        def attempt(tiles: Tiles) -> Function | None:
            self._check_time()
            try:
                return self._trial.compile(tiles)
            except CompileError:
                return None

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            functions = list(pool.map(attempt, candidates))
        for tiles, function in zip(candidates, functions, strict=True):
            if function and all(map(_is_close, self._trial.results(function), self._expected)):
                self._functions[tuple(tiles)] = function
        return [tiles for tiles in candidates if tuple(tiles) in self._functions]

    def _measure(self, candidates: list[Tiles], rounds: tuple[int, int], until: float) -> Times:
        """`[1 + candidates, samples, loads]`, with the default first.

        All take turns, so that a slow moment of the machine hits them alike. Rounds beyond the
        fewest end once the share `until` of the op's time is gone.
        """
        order = list(enumerate([self._default, *candidates]))
        samples: list[list[list[float]]] = [[] for _ in order]
        for done in range(rounds[1]):
            if done < rounds[0]:
                self._check_time()
            elif time.monotonic() > self._start + until * self._seconds:
                break
            for index, tiles in order[:: -1 if done % 2 else 1]:
                samples[index].append(self._trial.seconds(self._functions[tuple(tiles)]))
        return np.array(samples)

    def _check_time(self) -> None:
        if time.monotonic() > self._end:
            raise _OutOfTimeError


def _is_close(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> bool:
    return bool(abs(actual - expected).max() <= _TOLERANCE * abs(expected).max())
