"""Measures how well a model predicts a text, and how far it is from a reference model."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from llm_dialect.arguments import DEFAULT_CONTEXT
from llm_dialect.bundle import Bundle, is_bundle
from llm_dialect.model import Model
from llm_dialect.support import Error, read_pieces
from llm_dialect.tokenizer import Tokenizer, has_tokenizer

# The logits that a model gives at once, and those that NumPy works on, which stay in L2.
_STEP_LOGITS = 1 << 22
_BLOCK_LOGITS = 1 << 15

Logits = NDArray[np.float32]


def measure(
    bundle: Path,
    text: Path,
    against: Path | None = None,
    *,
    context: int | None = None,
    max_tokens: int | None = None,
    **loading: Any,
) -> dict[str, float]:
    """The figures of `llmc perplexity --json`. `loading` is for `Bundle`."""
    bundles = [_open(folder, loading) for folder in (bundle, against) if folder]
    tokenizer = Tokenizer(bundle)
    models = [Model(each, tokenizer=tokenizer) for each in bundles]
    context = context or min(DEFAULT_CONTEXT, *(model.max_seq_len for model in models))
    for model in models:
        if context > model.max_seq_len:
            limit = f"the max_seq_len of {model.bundle.folder}, which is {model.max_seq_len}"
            raise Error(f"--context {context} is over {limit}")
    if against:
        _require_same_vocabulary(*models)

    totals = _Totals()
    with tqdm(desc="Scoring", total=max_tokens, unit=" tokens", leave=False, disable=None) as bar:
        for window, first in _windows(tokenizer, text, context, max_tokens):
            for targets, logits in _predict(models, window, first):
                totals.add(targets, *logits)
                bar.update(len(targets))
    if totals.tokens < 2:
        raise Error(f"{text} is too short: it has {totals.tokens} of the 2 tokens needed to score")
    for model, loss in zip(models, (totals.loss, totals.reference_loss), strict=False):
        if not loss / totals.tokens < math.log(np.finfo(float).max):
            raise Error(f"{model.bundle.folder} gives logits that are not finite, or far too large")
    return totals.summarize(compared=against is not None)


def _open(folder: Path, loading: dict[str, Any]) -> Bundle:
    if not is_bundle(folder):
        raise Error(f"{folder} is not a bundle; `llmc compile` makes one")
    bundle = Bundle(folder, **loading)
    if "model" in bundle.manifest and not bundle.manifest.get("weights_file"):
        raise Error(f"{folder} has no weights; compile it without --no-weights")
    return bundle


def _require_same_vocabulary(model: Model, reference: Model) -> None:
    folder = reference.bundle.folder
    differ = f"{model.bundle.folder} and {folder} have different vocabularies"
    if model.vocab_size != reference.vocab_size:
        raise Error(f"{differ}, of {model.vocab_size} and {reference.vocab_size} tokens")
    theirs = Tokenizer(folder).vocabulary if has_tokenizer(folder) else {}
    ours = model.tokenizer.vocabulary
    # A fine-tuned model may rename tokens that its base reserves.
    if moved := [token for token, number in ours.items() if theirs.get(token, number) != number]:
        token = min(moved)
        raise Error(f"{differ}: {token!r} is token {ours[token]} and {theirs[token]}")


def _windows(
    tokenizer: Tokenizer, text: Path, context: int, max_tokens: int | None
) -> Iterator[tuple[list[int], int]]:
    """Each run of the model, and the index of the first token in it that is predicted."""
    start = tokenizer.start_tokens
    first = max(1, len(start))
    if context <= first:
        raise Error(f"a context of {context} leaves no token to predict")
    tokens = tokenizer.encode_pieces(read_pieces(text))
    left = max_tokens or math.inf
    while left > 0:
        size = int(min(context, first + left))
        window = [*start, *itertools.islice(tokens, size - len(start))]
        if len(window) <= first:
            return
        left -= len(window) - first
        yield window, first


def _predict(
    models: list[Model], window: list[int], first: int
) -> Iterator[tuple[list[int], list[Logits]]]:
    """The tokens of `window[first:]` a few at a time, with each model's logits for them."""
    vocabulary = models[0].vocab_size
    step, block = max(1, _STEP_LOGITS // vocabulary), max(1, _BLOCK_LOGITS // vocabulary)
    sequences = [model.sequence(window[:first]) for model in models]
    for begin in range(first, len(window), step):
        targets = window[begin : begin + step]
        logits = []
        for sequence in sequences:
            sequence.extend(targets[:-1])
            logits.append(sequence.logits(len(targets)))
            sequence.extend(targets[-1:])
        for row in range(0, len(targets), block):
            yield targets[row : row + block], [each[row : row + block] for each in logits]
    for sequence in sequences:
        sequence.close()


class _Softmax:
    """Rows of logits as distributions. It takes the array over."""

    def __init__(self, logits: Logits) -> None:
        self._rows = np.arange(len(logits))
        self.best = logits.argmax(axis=1)
        logits -= logits[self._rows, self.best, None]
        self.shifted = logits
        self.weights = np.exp(logits)
        self.total = self.weights.sum(axis=1).astype(np.float64)

    def loss(self, targets: list[int]) -> float:
        return float((np.log(self.total) - self.shifted[self._rows, targets]).sum())

    def divergence(self, other: "_Softmax") -> NDArray[np.float64]:
        """KL(self || other) of each row."""
        terms = self.shifted - other.shifted
        terms *= self.weights
        return np.asarray(terms.sum(axis=1) / self.total + np.log(other.total / self.total))


@dataclass
class _Totals:
    tokens: int = 0
    loss: float = 0
    reference_loss: float = 0
    divergence: float = 0
    squared_divergence: float = 0
    agreements: int = 0

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, targets: list[int], logits: Logits, reference: Logits | None = None) -> None:
        ours = _Softmax(logits)
        self.tokens += len(targets)
        self.loss += ours.loss(targets)
        if reference is not None:
            theirs = _Softmax(reference)
            divergence = theirs.divergence(ours)
            self.reference_loss += theirs.loss(targets)
            self.divergence += float(divergence.sum())
            self.squared_divergence += float(np.square(divergence).sum())
            self.agreements += int(np.count_nonzero(ours.best == theirs.best))

    def summarize(self, *, compared: bool) -> dict[str, float]:
        figures = {"tokens": self.tokens, "perplexity": math.exp(self.loss / self.tokens)}
        if not compared:
            return figures
        mean = self.divergence / self.tokens
        variance = max(0, self.squared_divergence / self.tokens - mean**2)
        return figures | {
            "reference_perplexity": math.exp(self.reference_loss / self.tokens),
            # Rounding can take the divergence of equal models below zero.
            "kl_divergence": max(0.0, mean),
            "kl_standard_error": math.sqrt(variance / (self.tokens - 1)),
            "top1_agreement": self.agreements / self.tokens,
        }
