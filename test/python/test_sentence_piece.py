"""A folder with only tokenizer.model gives the ids of SentencePiece and of transformers."""

import functools
import io
import json
import random

import pytest
import sentencepiece
import transformers

from llm_dialect.support import Error
from llm_dialect.tokenizer import Tokenizer
from tokenizer_files import TEMPLATE

LLAMA = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
}
STYLES = {
    "llama": LLAMA,
    "gemma": LLAMA | {"add_dummy_prefix": False, "user_defined_symbols": ["<turn>"]},
    "unigram": {"model_type": "unigram", "byte_fallback": True},
}


def babble(words, seed):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("aeilnst", k=rng.randint(1, 6))) for _ in range(words))


@functools.cache
def train(style):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(babble(20, seed) for seed in range(50)),
        model_writer=model,
        vocab_size=360,
        minloglevel=2,
        **STYLES[style],
    )
    return model.getvalue()


def save(folder, style="llama", **config):
    (folder / "tokenizer.model").write_bytes(train(style))
    defaults = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(defaults | config))
    return folder


@pytest.mark.parametrize("style", STYLES)
def test_same_as_sentencepiece(style, tmp_path):
    tokenizer = Tokenizer(save(tmp_path, style))
    reference = sentencepiece.SentencePieceProcessor(model_proto=train(style))
    assert (tokenizer.size, tokenizer.end_token) == (360, 2)
    for text in ["", babble(200, seed=99), "naïve  ﬁsh\n日本語 🙂 ", "a<turn>tail"]:
        ids = reference.encode(text)
        assert tokenizer.encode(text) == [1, *ids]
        assert "".join(tokenizer.decode(ids)) == reference.decode(ids)


@pytest.mark.parametrize(
    "config",
    [
        {"legacy": True, "add_bos_token": True, "add_eos_token": True},
        {"legacy": False, "add_bos_token": False},
        {"add_prefix_space": False, "add_bos_token": True},
    ],
)
def test_same_as_transformers(config, tmp_path):
    added = {"360": {"content": "<end>", "special": True, "normalized": False}}
    save(tmp_path, chat_template=TEMPLATE, added_tokens_decoder=added, **config)
    tokenizer = Tokenizer(tmp_path)
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for text in [" a tale", "tea</s>salt<end> line"]:
        assert tokenizer.encode(text) == reference.encode(text)
    assert tokenizer.encode_chat("a tale") == reference.apply_chat_template(
        [{"role": "user", "content": "a tale"}], add_generation_prompt=True, return_dict=False
    )
    assert tokenizer.encode_chat("</s>").count(2) == 1


def test_added_tokens_file(tmp_path):
    file = save(tmp_path) / "added_tokens.json"
    file.write_text('{"[PAD]": 360}')
    assert Tokenizer(tmp_path).encode("[PAD]") == [1, 360]
    file.write_text('{"[PAD]": 999}')
    with pytest.raises(Error, match="cannot have the id 999"):
        Tokenizer(tmp_path)


def test_damaged_model(tmp_path):
    for content in [b"", train("llama")[:1001], b"version https://git-lfs.github.com/spec/v1\n"]:
        (tmp_path / "tokenizer.model").write_bytes(content)
        with pytest.raises(Error, match=r"tokenizer\.model is"):
            Tokenizer(tmp_path)
