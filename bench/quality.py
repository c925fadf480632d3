"""Measures how far rounding moves a real model's predictions from those of q0f32."""

import json
import tempfile
from pathlib import Path

from ceilings import weight_bytes
from engines import LLMC, Ours
from llm_dialect.support import read_object
from measure import execute
from report import KL, OURS, Row, Target
from subject import Setup

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
# The most that the divergence of q4 may be, over that of each other scheme.
RATIOS = {"q4_0": 0.6, "q4f16_1": 0.5}
CACHE_COST = 0.002


class Quality:
    def __init__(self, model: str, text: Path, tokens: int, setup: Setup) -> None:
        self._model, self._text, self._tokens, self._setup = model, text, tokens, setup
        self._bundles: dict[tuple[str, ...], Path] = {}

    def weights(self) -> Row:
        """Every scheme has the cache that it gets by default."""
        bundles = {scheme: self._compile(scheme) for scheme in ("q4", *RATIOS)}
        scores = {scheme: self._score(bundle) for scheme, bundle in bundles.items()}
        sizes = {scheme: _megabytes(bundle) for scheme, bundle in bundles.items()}
        samples = {OURS if s == "q4" else s: [scores[s]["kl_divergence"]] for s in scores}
        target = Target(RATIOS, megabytes=sizes["q4_0"])
        return Row("", KL, samples, target, megabytes=sizes["q4"], note=_describe(scores["q4"]))

    def cache(self) -> Row:
        """With exact weights, so that the cache is all that differs."""
        score = self._score(self._compile("q0f32", "--kv-dtype=int8"))
        samples = {OURS: [score["kl_divergence"]]}
        return Row("", KL, samples, Target(most=CACHE_COST), note=_describe(score))

    def _compile(self, scheme: str, *options: str) -> Path:
        key = (scheme, *options)
        if key not in self._bundles:
            bundle = Path(tempfile.mkdtemp(dir=self._setup.scratch), "bundle")
            Ours(self._model, bundle, self._setup.threads, f"--quantization={scheme}", *options)
            self._bundles[key] = bundle
        return self._bundles[key]

    def _score(self, bundle: Path) -> dict[str, float]:
        flags = ["--text", self._text, "--max-tokens", self._tokens, "--json"]
        flags += ["--against", self._compile("q0f32"), "--threads", self._setup.threads]
        return dict(json.loads(execute(*LLMC, "perplexity", bundle, *flags).output))


def _megabytes(bundle: Path) -> float:
    return weight_bytes(read_object(bundle / "manifest.json")["weights"]) / 1e6


def _describe(score: dict[str, float]) -> str:
    return (
        f"standard error {score['kl_standard_error']:.2g} over {score['tokens']} tokens; "
        f"perplexity {score['perplexity']:.2f} for {score['reference_perplexity']:.2f}; "
        f"the same best token in {score['top1_agreement']:.1%}"
    )
