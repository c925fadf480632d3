"""Our engine and any llama-bench. Each gives tokens a second for a piece of work."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from llm_dialect import native
from measure import Floats, Usage, Work, execute
from report import IK

LLMC = [sys.executable, "-m", "llm_dialect"]


class Ours:
    """A bundle, compiled now by `llmc compile MODEL OPTIONS`."""

    def __init__(self, model: str | Path, bundle: Path, threads: int, *options: str) -> None:
        self.bundle, self._threads = bundle, threads
        self.compiling = execute(*LLMC, "compile", model, *options, "-o", bundle, cores=threads)
        # The most memory that the last run took.
        self.peak_bytes = 0
        self._flags = ["--random-weights"] if "--no-weights" in options else []
        # The kernel should not write the bundle back while something is being timed.
        for file in bundle.glob("*.safetensors"):
            with file.open("rb") as stream:
                os.fsync(stream)

    def logits(self, tokens: Sequence[int], decode_from: int) -> Floats:
        """The logits of the last token of prefill and of each decode step."""
        file = self.bundle.with_name(f"{self.bundle.name}.npy")
        ids = ",".join(map(str, tokens))
        self._run("--tokens", ids, "--decode-from", decode_from, "--logits", file)
        logits: Floats = np.load(file)
        file.unlink()
        return logits[decode_from - 1 :]

    def speed(self, work: Work, repeat: int = 1, threads: int | None = None) -> float:
        """More `threads` than the bundle was made with get no more cores."""
        prefill, decode = (work.tokens, 0) if work.prefill else (0, work.tokens)
        flags = ["--prefill", prefill, "--decode", decode, "--depth", work.depth]
        flags += ["--sequences", work.sequences, "--repeat", repeat]
        usage = self._run("--benchmark", *flags, "--json", threads=threads)
        self.peak_bytes = usage.peak_bytes
        key = "prefill_tokens_per_s" if work.prefill else "decode_tokens_per_s"
        return float(json.loads(usage.output)[key])

    def _run(self, *args: object, threads: int | None = None) -> Usage:
        threads = threads or self._threads
        command = [native.find("llm-run"), self.bundle, *self._flags, "--threads", threads, *args]
        return execute(*command, cores=self._threads if threads > self._threads else None)


class LlamaBench:
    """The llama-bench of llama.cpp or of a fork. It gives no logits to check."""

    def __init__(self, program: Path, threads: int) -> None:
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
        self._flags = re.findall(r"(?<!\S)-\w+", usage.stdout)
        # Only that fork repacks on request.
        self.name = IK if "-rtr" in self._flags else "llama-bench"
        options = ["-fa", "1", "-rtr", "1"] if self.name == IK else ["-fa", "1"]
        self.description = f"`llama-bench {' '.join(options)}`"
        self._command = [program, *options, "-t", threads, "-r", 1, "-o", "json"]

    def speed(self, file: Path, work: Work) -> float:
        flags: list[object]
        if work.prefill:
            flags = ["-p", work.tokens, "-n", 0]
        elif not work.depth:
            flags = ["-p", 0, "-n", work.tokens]
        elif "-gp" in self._flags:
            flags = ["-p", 0, "-n", 0, "-gp", f"{work.depth},{work.tokens}"]
        else:
            flags = ["-p", 0, "-n", work.tokens, "-d", work.depth]
        (result,) = json.loads(execute(*self._command, "-m", file, *flags).output)
        return float(result["avg_ts"])
