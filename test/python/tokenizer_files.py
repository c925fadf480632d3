"""Tokenizers of one token a byte, in the two styles that checkpoints use."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SPECIAL_TOKENS = ["<s>", "</s>"]
TEMPLATE = """{{ bos_token }}{% for message in messages %}
    {% if message.role == 'user' %}
[{{ message.content | trim }}]{{ eos_token }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}"""


def byte_level():
    """As in GPT-2."""
    alphabet = SPECIAL_TOKENS + sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def byte_fallback():
    """As in Llama 2: a start token, and a space put in front that decoding takes away."""
    letters = list("▁abcdefghijklmnopqrstuvwxyz")
    alphabet = SPECIAL_TOKENS + [f"<0x{byte:02X}>" for byte in range(256)] + letters
    vocabulary = {text: i for i, text in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def save(folder, style=byte_level, **config):
    tokenizer = style()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    defaults = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<s>",
        "eos_token": "</s>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(defaults | config))
    return folder
