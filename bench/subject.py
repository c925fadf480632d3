"""One shape's files and engines. Each is made, and checked, when a row first needs it."""

import functools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from engines import LlamaBench, Ours
from llm_dialect.support import note
from made_up_tokenizer import add_tokenizer
from measure import Floats, Work, check_close
from reference import CHECKED_PREFILL, CHECKED_TOKENS, check_logits, checked_tokens
from shapes import SHAPES, prepare, prepare_gguf

if TYPE_CHECKING:
    from llama import LlamaCpp


DEFAULT = "default"
# Our formats, and llama.cpp's nearest.
FORMATS = {
    DEFAULT: "Q4_0",
    "q4_0": "Q4_0",
    "q4_k_m": "Q4_K_M",
    "q8_0": "Q8_0",
    "q0f16": "F16",
    "q0bf16": "BF16",
    "q3f16_0": "Q3_K_S",
    "e4m3_e4m3_f16": "Q8_0",
    "e5m2_e5m2_f16": "Q8_0",
}
# In these, all engines have the very same weights and an f16 cache.
SHARED = ["q4_0", "q4_k_m"]
# With the same weights, each engine still rounds its activations to int8 in its own way.
SHARED_TOLERANCE = 4e-2


@dataclass(frozen=True)
class Setup:
    threads: int
    # Overrides each row's own number of repeats.
    rounds: int | None
    # Keeps checkpoints and GGUF files between runs.
    work: Path
    # Holds bundles for one run.
    scratch: Path
    # The most tokens that a row puts in a cache.
    length: int
    llama_cpp: bool
    llama_bench: LlamaBench | None


@dataclass
class Contest:
    """Engines with the same model in like formats, whose logits have been checked."""

    ours: Ours
    llama_cpp: "LlamaCpp | None"


class Subject:
    def __init__(self, name: str, setup: Setup) -> None:
        self.name, self.shape, self.setup = name, SHAPES[name], setup
        self.folder = setup.work / name
        self._bundles: dict[str, Ours] = {}
        self._contests: dict[str, Contest] = {}
        self._flash: dict[Work, bool] = {}

    @functools.cached_property
    def checkpoint(self) -> Path:
        checkpoint = prepare(self.shape, self.folder)
        add_tokenizer(checkpoint, self.shape.vocabulary)
        return checkpoint

    def gguf(self, kind: str) -> Path:
        if kind in ("Q4_0", "F16"):
            return prepare_gguf(self.shape, self.folder, kind)
        file = self.folder / f"{kind.lower()}.gguf"
        if not file.exists():
            note(f"Writing {file}")
            import llama

            llama.quantize(self.gguf("F16"), file, kind, self.setup.threads)
        return file

    def compile(self, format: str) -> Ours:
        """Compiles even if it has before, from files that are in memory."""
        model, options = self.checkpoint, [f"--quantization={format}"] * (format != DEFAULT)
        if format == "q4_k_m":
            model, options = self.gguf("Q4_K_M"), []
        if format in SHARED:
            options.append("--kv-dtype=f16")
        read_into_memory(model)
        bundle = self.setup.scratch / f"{self.name}-{format}"
        self._bundles[format] = Ours(model, bundle, self.setup.threads, *options)
        return self._bundles[format]

    def check(self, format: str) -> tuple[Ours, Floats]:
        """Our engine in that format, and its logits, which are near NumPy's."""
        ours = self._bundles.get(format) or self.compile(format)
        logits = ours.logits(checked_tokens(self.shape), CHECKED_PREFILL)
        check_logits(self.shape, self.folder, format, logits, f"our {format}")
        return ours, logits

    def contest(self, format: str) -> Contest:
        if format in self._contests:
            return self._contests[format]
        self.close()
        ours, logits = self.check(format)
        if not self.setup.llama_cpp:
            return self._contests.setdefault(format, Contest(ours, None))

        kind = FORMATS[format]
        peer = self._load(self.gguf(kind), self.shape.vocabulary)
        try:
            theirs = peer.logits(checked_tokens(self.shape), CHECKED_PREFILL, flash=True)
            check_logits(self.shape, self.folder, kind, theirs, f"llama.cpp's {kind}")
            if format == DEFAULT:
                _, logits = self.check("q4_0")
            if format in (DEFAULT, *SHARED):
                what = f"the {self.name} logits of the two engines in {kind}"
                check_close(what, logits, theirs, SHARED_TOLERANCE)
        except BaseException:
            peer.close()
            raise
        return self._contests.setdefault(format, Contest(ours, peer))

    def prefers_flash(self, work: Work) -> bool:
        """Whether llama.cpp does the work faster with flash attention, in two of the layers."""
        if work not in self._flash:
            timers = [functools.partial(self._cut.speed, work, flash) for flash in (True, False)]
            # A long prefill is steady, and takes too long to repeat.
            repeats = 1 if work.prefill and work.tokens > 1024 else 3
            rounds = [[timer() for timer in timers] for _ in range(repeats)]
            flash, plain = map(max, zip(*rounds, strict=True))
            note(f"{self.name} {work}: flash attention gives llama.cpp {flash / plain:.2f}x")
            self._flash[work] = flash > plain
        return self._flash[work]

    def close(self) -> None:
        """Frees the engines, and the disk of the large bundles that no later row needs."""
        for format, contest in self._contests.items():
            if contest.llama_cpp:
                contest.llama_cpp.close()
            if format not in (DEFAULT, "q4_0"):
                shutil.rmtree(self._bundles.pop(format).bundle)
        self._contests.clear()

    @functools.cached_property
    def _cut(self) -> "LlamaCpp":
        shape = replace(self.shape, layers=2, vocabulary=1024)
        return self._load(prepare_gguf(shape, self.folder / "two-layers", "Q4_0"), shape.vocabulary)

    def _load(self, file: Path, vocabulary: int) -> "LlamaCpp":
        from llama import LlamaCpp

        length = max(self.setup.length, CHECKED_TOKENS)
        return LlamaCpp(file, vocabulary, self.setup.threads, length)


def read_into_memory(model: Path) -> None:
    """Keeps the disk's speed out of a timing."""
    for file in model.iterdir() if model.is_dir() else [model]:
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass
