"""Generates with a language model, on sequences that can be batched, forked and rolled back."""

from __future__ import annotations

import operator
import os
import secrets
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, Unpack, overload

from llm_dialect import _runtime, checkpoint
from llm_dialect.arguments import DEFAULT_MAX_TOKENS
from llm_dialect.bundle import Bundle, is_bundle
from llm_dialect.cache import cached_bundle
from llm_dialect.compiler import Options
from llm_dialect.support import CacheFullError, Error, StrPath, require_count
from llm_dialect.tokenizer import Tokenizer, has_tokenizer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Sampling(TypedDict, total=False):
    """The keyword arguments of `Model.sample`."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    stop: Iterable[int]


def load(
    model: StrPath,
    options: Options | None = None,
    *,
    threads: int | None = None,
    gpu: str | None = None,
    cache_tokens: int | None = None,
) -> Model:
    """Loads a bundle. A checkpoint, or its name on the hub, is first compiled as by `llmc run`."""
    folder = Path(model)
    if not is_bundle(folder):
        options = options or Options()
        folder = cached_bundle(checkpoint.locate(os.fspath(model)), options)
    elif options:
        raise Error(f"options cannot change {model}, which is already compiled")
    return Model(Bundle(folder, threads=threads, gpu=gpu), cache_tokens=cache_tokens)


class Model:
    """A loaded model, with one cache of `cache_tokens` that all its sequences share."""

    def __init__(
        self, bundle: Bundle, *, cache_tokens: int | None = None, tokenizer: Tokenizer | None = None
    ) -> None:
        if "model" not in bundle.manifest:
            raise Error(f"{bundle.folder} holds plain functions and no language model")
        self.bundle = bundle
        capacity = require_count("cache_tokens", cache_tokens)
        self._session = _runtime.Session(bundle.load(), capacity)
        self._lock = threading.RLock()
        # Garbage is collected at any moment, so a sequence only leaves its number here.
        self._dropped: list[int] = []
        self.vocab_size = self._session.vocab_size
        self.max_seq_len = self._session.max_seq_len
        self._end_tokens = set(self._session.end_tokens)
        self._vocab_limit = self.vocab_size
        if tokenizer or has_tokenizer(bundle.folder):
            self.tokenizer = tokenizer or self.tokenizer
            # An embedding may have rows that only pad it.
            self._vocab_limit = min(self.vocab_size, self.tokenizer.size)
            if self.tokenizer.end_token is not None:
                self._end_tokens.add(self.tokenizer.end_token)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.bundle.folder)

    def encode(self, prompt: str, *, raw: bool = False) -> list[int]:
        """The ids of one user turn in the chat template, or with `raw` of the text alone."""
        chat = self.tokenizer.has_template and not raw
        with self._lock:
            return self.tokenizer.encode_chat(prompt) if chat else self.tokenizer.encode(prompt)

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.tokenizer.decode(ids))

    def decode_answer(
        self, prompt: list[int], answer: Iterable[int], *, raw: bool = False
    ) -> Iterator[str]:
        """The text of the ids that follow `encode`'s, in whole characters as they come."""
        # Raw text continues the prompt, so its first space belongs to it.
        is_raw = raw or not self.tokenizer.has_template
        return self.tokenizer.decode(answer, after=prompt if is_raw else ())

    @overload
    def generate(self, prompt: str, *, raw: bool = False, **sampling: Unpack[Sampling]) -> str: ...
    @overload
    def generate(
        self, prompt: list[str], *, raw: bool = False, **sampling: Unpack[Sampling]
    ) -> list[str]: ...
    def generate(
        self, prompt: str | list[str], *, raw: bool = False, **sampling: Unpack[Sampling]
    ) -> str | list[str]:
        """The answer to a prompt, or the answers to a list of them, which run as one batch."""
        if isinstance(prompt, str):
            return "".join(self.stream(prompt, raw=raw, **sampling))
        prompts = [self.encode(text, raw=raw) for text in prompt]
        answers: list[list[int]] = [[] for _ in prompts]
        sequences = [self.sequence(ids) for ids in prompts]
        try:
            for index, token in self.sample(sequences, **sampling):
                answers[index].append(token)
        finally:
            for sequence in sequences:
                sequence.close()
        pairs = zip(prompts, answers, strict=True)
        return ["".join(self.decode_answer(ids, answer, raw=raw)) for ids, answer in pairs]

    def stream(
        self, prompt: str, *, raw: bool = False, **sampling: Unpack[Sampling]
    ) -> Iterator[str]:
        """The answer to a prompt in pieces, as they come."""
        ids = self.encode(prompt, raw=raw)
        with self.sequence(ids) as sequence:
            yield from self.decode_answer(ids, sequence.sample(**sampling), raw=raw)

    def sequence(self, tokens: Iterable[int] = ()) -> Sequence:
        checked = self._check_tokens(tokens)
        with self._lock:
            return Sequence(self, self._session.create(), checked)

    def logits(self, sequences: Iterable[Sequence], count: int = 1) -> NDArray[np.float32]:
        """The logits after each sequence's last `count` tokens, as `[sequences, count, vocab]`."""
        with self._lock:
            return self._session.logits(*self._prepare(list(sequences), count), count)

    def sample(
        self,
        sequences: Iterable[Sequence],
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int | None = None,
        stop: Iterable[int] = (),
    ) -> Iterator[tuple[int, int]]:
        """Extends the sequences in one batch, and gives each new token after its sequence's index.

        A sequence ends at an end token or one in `stop`, which is not added, after `max_tokens`
        or at `max_seq_len`.
        """
        if not 0 < top_p <= 1:
            raise Error(f"top_p must be above 0 and at most 1, not {top_p}")
        steps = range(require_count("max_tokens", max_tokens, minimum=0))
        ends = self._end_tokens.union(self._check_tokens(stop))
        seed = secrets.randbits(64) if seed is None else seed % 2**64
        sampler = _runtime.Sampler(temperature, top_k, top_p, seed, self._vocab_limit)
        active = dict(enumerate(sequences))
        for _ in steps:
            added = []
            with self._lock:
                tokens = self._session.sample(*self._prepare(list(active.values()), 1), sampler)
                for (index, sequence), token in zip(list(active.items()), tokens, strict=True):
                    if token not in ends:
                        sequence._tokens.append(token)
                        added.append((index, token))
                    if token in ends or len(sequence._tokens) > self.max_seq_len:
                        del active[index]
            yield from added
            if not active:
                break

    def _check_tokens(self, tokens: Iterable[int]) -> list[int]:
        ids = list(map(operator.index, tokens))
        for token in ids:
            if not 0 <= token < self.vocab_size:
                last = self.vocab_size - 1
                raise Error(f"token id {token} is outside the vocabulary of ids 0 to {last}")
        return ids

    def _prepare(self, sequences: list[Sequence], count: int) -> tuple[list[int], list[list[int]]]:
        """The sequences' numbers, and the tokens that each must run: its last `count` or more."""
        while self._dropped:
            self._session.destroy(self._dropped.pop())
        numbers, pending = [], []
        for sequence in sequences:
            length = len(sequence._tokens)
            if sequence.model is not self:
                raise Error("the sequence belongs to another model")
            if not 0 <= count <= length:
                raise Error(f"{count} token(s) are needed, and the sequence has {length}")
            if length > self.max_seq_len:
                raise CacheFullError(
                    f"a sequence of {length} tokens is over the bundle's max_seq_len "
                    f"of {self.max_seq_len}"
                )
            numbers.append(sequence._number)
            pending.append(sequence._tokens[sequence._cache_at_most(length - count) :])
        return numbers, pending


class Sequence:
    """Tokens, which `Model.sequence` starts. They run through the model when that is needed."""

    def __init__(self, model: Model, number: int, tokens: list[int]) -> None:
        self.model = model
        self._number = number
        self._tokens = tokens
        self._release = weakref.finalize(self, model._dropped.append, number)

    def __len__(self) -> int:
        return len(self._tokens)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def tokens(self) -> list[int]:
        """A copy of the ids."""
        return self._tokens.copy()

    def extend(self, tokens: Iterable[int]) -> None:
        checked = self.model._check_tokens(tokens)
        with self.model._lock:
            self._tokens += checked

    def truncate(self, length: int) -> None:
        """Rolls the sequence back to its first `length` tokens."""
        with self.model._lock:
            if not 0 <= length <= len(self):
                raise Error(f"cannot roll a sequence of {len(self)} tokens back to {length}")
            self._cache_at_most(length)
            del self._tokens[length:]

    def fork(self) -> Sequence:
        """A copy that shares this sequence's part of the cache, which is filled first."""
        session = self.model._session
        with self.model._lock:
            # The last token runs when logits are wanted.
            if len(self) > 1:
                numbers, (pending,) = self.model._prepare([self], 1)
                session.logits(numbers, [pending[:-1]], 0)
            self._cache_at_most(len(self))
            return Sequence(self.model, session.fork(self._number), self.tokens)

    def logits(self, count: int = 1) -> NDArray[np.float32]:
        """The logits after each of the last `count` tokens, as `[count, vocab]`."""
        return self.model.logits([self], count).squeeze(0)

    def sample(self, **sampling: Unpack[Sampling]) -> Iterator[int]:
        """Extends the sequence as `Model.sample` does, and gives each new token."""
        return (token for _, token in self.model.sample([self], **sampling))

    def close(self) -> None:
        """Gives the sequence's part of the cache back, as collecting it would."""
        with self.model._lock:
            self._release()

    def _cache_at_most(self, length: int) -> int:
        """Leaves no more than `length` tokens in the cache, and says how many are there."""
        if not self._release.alive:
            raise Error("the sequence is closed")
        cached = self.model._session.length(self._number)
        if cached > length:
            self.model._session.truncate(self._number, length)
        return min(cached, length)
