"""The tokens that a checkpoint's settings add to its tokenizer."""

from typing import Any

from tokenizers import AddedToken

_FIELDS = {"content", "single_word", "lstrip", "rstrip", "normalized", "special"}


def read(config: dict[str, Any], added: dict[str, Any]) -> dict[int, AddedToken]:
    """By id. `config` and `added` hold tokenizer_config.json and added_tokens.json."""
    tokens = {n: AddedToken(text, normalized=False, special=True) for text, n in added.items()}
    for number, fields in (config.get("added_tokens_decoder") or {}).items():
        tokens[int(number)] = AddedToken(**{key: fields[key] for key in _FIELDS & fields.keys()})
    return tokens
