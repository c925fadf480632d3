"""Turns prompts into token ids, and sampled ids into text."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import normalizers

from llm_dialect import added_tokens, chat_template
from llm_dialect.support import Error, read_bytes, read_object, read_text

# A noncharacter. Inside a control token's spelling it hides the token from the matcher, which
# runs before the normalizer that removes it again.
_BREAK = "\ufdd0"
# How many characters to either side are taken to decide where a token starts and ends.
_REACH = 4096


def has_tokenizer(folder: Path) -> bool:
    return (folder / "tokenizer.json").is_file() or (folder / "tokenizer.model").is_file()


class Tokenizer:
    """The tokenizer of a checkpoint or a bundle."""

    def __init__(self, folder: Path) -> None:
        config = _read_optional(folder / "tokenizer_config.json")
        self._tokenizer = _read_tokenizer(folder, config)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._folder = folder
        self._removes_breaks = False
        self._template = _find_template(folder, config)
        if "added_tokens_decoder" not in config:
            config |= _read_optional(folder / "special_tokens_map.json")
        self._special_tokens = _find_special_tokens(config)

    @property
    def size(self) -> int:
        return self._tokenizer.get_vocab_size()

    @property
    def vocabulary(self) -> dict[str, int]:
        return self._tokenizer.get_vocab()

    @property
    def start_tokens(self) -> list[int]:
        """The ids that `encode` puts before a text."""
        encoding = self._tokenizer.encode("a")
        pairs = zip(encoding.ids, encoding.special_tokens_mask, strict=True)
        return [token for token, _ in itertools.takewhile(lambda pair: pair[1], pairs)]

    @property
    def end_token(self) -> int | None:
        text = self._special_tokens.get("eos_token")
        return self._tokenizer.token_to_id(text) if text else None

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def encode(self, text: str) -> list[int]:
        """The ids of `text` as it stands, after the start token if the model has one."""
        return self._tokenizer.encode(text).ids

    def encode_pieces(self, pieces: Iterable[str]) -> Iterator[int]:
        """The ids of a text that is too long to hold, with no start token."""

        def starting_in(text: str, begin: int, end: int) -> Iterator[int]:
            encoding = self._tokenizer.encode(text, add_special_tokens=False)
            pairs = zip(encoding.ids, encoding.offsets, strict=True)
            return (token for token, (start, _) in pairs if begin <= start < end)

        text, done = "", 0
        for piece in pieces:
            text += piece
            if len(text) > 2 * _REACH:
                yield from starting_in(text, done, len(text) - _REACH)
                text, done = text[-2 * _REACH :], _REACH
        yield from starting_in(text, done, len(text) + 1)

    def encode_chat(self, prompt: str) -> list[int]:
        """The ids of a conversation that awaits the answer to `prompt`."""
        assert self._template is not None
        prompt = self._hide_control_tokens(prompt)
        try:
            text = chat_template.render(self._template, prompt, self._special_tokens)
            # The template writes the start token itself.
            return self._tokenizer.encode(text, add_special_tokens=False).ids
        except Exception as error:  # A template can raise whatever Python can.
            raise Error(
                f"the chat template of {self._folder} failed: {error}; --raw skips it"
            ) from error

    def decode(self, ids: Iterable[int], *, after: Sequence[int] = ()) -> Iterator[str]:
        """Gives the text that `ids` add to the ids in `after`, in whole characters."""
        # The library's DecodeStream raises when a model samples a stray byte. A token's text
        # depends on the one before, so the last piece stays in the window.
        window = list(after)
        context, shown = len(window), len(self._tokenizer.decode(window))
        for token in ids:
            window.append(token)
            text = self._tokenizer.decode(window)
            if len(text) > shown and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text[shown:]
                del window[:context]
                context, shown = len(window), len(self._tokenizer.decode(window))

    def _hide_control_tokens(self, prompt: str) -> str:
        """Keeps a prompt that spells a control token from ending its own turn."""
        added = self._tokenizer.get_added_tokens_decoder().values()
        spelled = [token.content for token in added if token.special and token.content in prompt]
        if not spelled:
            return prompt
        if not self._removes_breaks:
            steps = [normalizers.Replace(_BREAK, ""), self._tokenizer.normalizer]
            self._tokenizer.normalizer = normalizers.Sequence([s for s in steps if s is not None])
            self._removes_breaks = True
        starts = "|".join(map(re.escape, spelled))
        return re.sub(f"(?={starts})(.)", rf"\1{_BREAK}", prompt, flags=re.DOTALL)


def _read_tokenizer(folder: Path, config: dict[str, Any]) -> tokenizers.Tokenizer:
    added = _read_optional(folder / "added_tokens.json")
    if (file := folder / "tokenizer.json").is_file():
        # Decoding Llama 3's here, for the library to encode it again, would take 0.1 s.
        data = read_bytes(file).removeprefix(codecs.BOM_UTF8)
        try:
            tokenizer = tokenizers.Tokenizer.from_buffer(data)
        except Exception as error:  # The library raises nothing narrower.
            read_text(file)  # Names a wrong encoding, if that is the cause.
            raise Error(f"{file} is not a valid tokenizer: {error}") from error
        try:
            _add_missing_tokens(tokenizer, added_tokens.read(config, added))
        except (AttributeError, TypeError, ValueError) as error:
            raise Error(f"the added tokens of {folder} are not valid: {error}") from error
        return tokenizer
    if (file := folder / "tokenizer.model").is_file():
        from llm_dialect import sentence_piece

        return sentence_piece.read(file, config, added)
    raise Error(
        f"{folder} has no tokenizer.json or tokenizer.model, which is needed to run on text"
    )


def _add_missing_tokens(
    tokenizer: tokenizers.Tokenizer, tokens: dict[int, tokenizers.AddedToken]
) -> None:
    """A fine-tuned model may list its new tokens only in the settings."""
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokenizer.add_tokens([tokens[n] for n in sorted(tokens) if tokens[n].content not in known])


def _read_optional(file: Path) -> dict[str, Any]:
    return read_object(file) if file.exists() else {}


def _find_template(folder: Path, config: dict[str, Any]) -> str | None:
    if (file := folder / "chat_template.jinja").exists():
        return read_text(file)
    template = config.get("chat_template")
    if template is None or isinstance(template, str):
        return template or None
    for entry in template if isinstance(template, list) else []:
        match entry:
            case {"name": "default", "template": str(text)}:
                return text
    raise Error(
        f"{folder / 'tokenizer_config.json'}: 'chat_template' must be a string, "
        "or a list with a template named 'default'"
    )


def _find_special_tokens(config: dict[str, Any]) -> dict[str, str]:
    tokens = {}
    for key, value in config.items():
        match value:
            case str(text) | {"content": str(text)} if key.endswith("_token"):
                tokens[key] = text
    return tokens
