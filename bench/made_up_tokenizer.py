"""A tokenizer for a random checkpoint, which takes about as long to load as a real one."""

import itertools
import json
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from measure import writing

# Llama 3 has as many special tokens, and about two merges and six letters for each other token.
SPECIAL_TOKENS = 256
LETTERS = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}etaoi"
TEMPLATE = (
    "{% for message in messages %}<|0|>{{ message['role'] }}<|1|>{{ message['content'] }}<|2|>"
    "{% endfor %}{% if add_generation_prompt %}<|0|>assistant<|1|>to{% endif %}"
)


def add_tokenizer(checkpoint: Path, vocabulary: int) -> None:
    """Does nothing if the checkpoint has one."""
    file = checkpoint / "tokenizer.json"
    if file.exists():
        return
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings = (itertools.product(LETTERS, repeat=length) for length in itertools.count(2))
    count = vocabulary - len(alphabet) - SPECIAL_TOKENS
    words = list(map("".join, itertools.islice(itertools.chain.from_iterable(spellings), count)))
    merges = [(word[:cut], word[cut:]) for word in words for cut in sorted({1, len(word) - 1})]
    ids = {token: number for number, token in enumerate(alphabet + words)}

    tokenizer = Tokenizer(models.BPE(ids, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{number}|>" for number in range(SPECIAL_TOKENS)])
    config = {"chat_template": TEMPLATE, "eos_token": "<|2|>"}
    (checkpoint / "tokenizer_config.json").write_text(json.dumps(config))
    with writing(file) as partial:
        tokenizer.save(str(partial))
