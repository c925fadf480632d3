"""llmc perplexity, against transformers."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import checkpoints
import harness
import tokenizer_files
from llm_dialect import Error, perplexity, tokenizer

CONFIG = checkpoints.llama(vocab_size=320, num_hidden_layers=1, max_position_embeddings=600)
TEXT = "the quick brown fox\n\njumps över the 🦊 dog.\n" * 4


def compile_with_tokenizer(config, folder, seed=0):
    checkpoint = checkpoints.save(config, folder / "checkpoint", seed=seed)
    tokenizer_files.save(checkpoint, tokenizer_files.byte_fallback)
    harness.compile_model(checkpoint, folder / "bundle", "q0f32")
    return folder / "bundle"


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Two unrelated models, whose divergence differs by its direction."""
    return [compile_with_tokenizer(CONFIG, tmp_path_factory.mktemp("model"), n) for n in (0, 1)]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_bytes(TEXT.encode())
    return tmp_path / "text"


def expected(bundles, context, *, start, limit=None):
    folders = [bundle.parent / "checkpoint" for bundle in bundles]
    style = tokenizer_files.byte_fallback if start else tokenizer_files.byte_level
    ids = style().encode(TEXT, add_special_tokens=False).ids
    size = context - len(start)
    windows = [torch.tensor(start + ids[i : i + size]) for i in range(0, len(ids), size)]
    targets = torch.cat([window[1:] for window in windows])[:limit]
    with torch.no_grad():
        q, p = (
            torch.cat([model(w[None]).logits[0, :-1] for w in windows]).double()[:limit]
            for model in map(checkpoints.load, folders)
        )
    kl = (p.softmax(1) * (p.log_softmax(1) - q.log_softmax(1))).sum(1)
    figures = {
        "tokens": len(targets),
        "perplexity": torch.nn.functional.cross_entropy(q, targets).exp(),
        "reference_perplexity": torch.nn.functional.cross_entropy(p, targets).exp(),
        "kl_divergence": kl.mean(),
        "kl_standard_error": kl.std() / len(kl) ** 0.5,
        "top1_agreement": (p.argmax(1) == q.argmax(1)).double().mean(),
    }
    return pytest.approx({key: float(value) for key, value in figures.items()}, rel=1e-4)


def test_the_command(bundles, text):
    command = ["perplexity", bundles[0], "--text", text, "--context", 50, "--max-tokens", 120]
    figures = json.loads(harness.llmc(*command, "--against", bundles[1], "--json").stdout)
    assert figures == expected(bundles, 50, start=[0], limit=120)
    alone = harness.llmc(*command).stdout.split()
    assert alone == ["Tokens", "120", "Perplexity", f"{figures['perplexity']:.4f}"]


@pytest.mark.parametrize("context", [2, 33, 512])
def test_windows_without_a_start_token(context, bundles, text, tmp_path, monkeypatch):
    monkeypatch.setattr(perplexity, "_STEP_LOGITS", 7 * CONFIG.vocab_size)
    monkeypatch.setattr(perplexity, "_BLOCK_LOGITS", 3 * CONFIG.vocab_size)
    plain = [tokenizer_files.save(shutil.copytree(b, tmp_path / b.parent.name)) for b in bundles]
    figures = perplexity.measure(plain[0], text, plain[1], context=context)
    assert figures == expected(bundles, context, start=[])


def test_a_bundle_agrees_with_itself(bundles, text):
    figures = perplexity.measure(bundles[0], text, bundles[0])
    assert (figures["kl_divergence"], figures["top1_agreement"]) == (0, 1)


def test_a_text_from_windows(bundles, text):
    clean = perplexity.measure(bundles[0], text)
    text.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert perplexity.measure(bundles[0], text) == clean


def test_memory_does_not_follow_the_text(bundles, text):
    text.write_bytes(TEXT.encode() * 100_000)
    tracemalloc.start()
    perplexity.measure(bundles[0], text, max_tokens=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < text.stat().st_size


def merging():
    """Tokens of several characters, whose offsets leave their spaces out."""
    result = Tokenizer(models.BPE())
    result.pre_tokenizer = pre_tokenizers.ByteLevel()
    result.post_processor = processors.ByteLevel(trim_offsets=True)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=290, initial_alphabet=alphabet, show_progress=False)
    result.train_from_iterator([TEXT], trainer)
    return result


@pytest.mark.parametrize("style", [tokenizer_files.byte_fallback, merging])
def test_pieces_give_the_ids_of_the_whole(style, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizer, "_REACH", 40)
    ours = tokenizer.Tokenizer(tokenizer_files.save(tmp_path, style))
    oracle = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for _ in range(20):
        whole = "".join(rng.choice([*TEXT.split(), " ", " ", "\n", "</s>"], 300)) + " "
        cuts = np.sort(rng.integers(0, len(whole), 20))
        pieces = [whole[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert list(ours.encode_pieces(pieces)) == oracle.encode(whole, add_special_tokens=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "too short"), (b"\xef\xbb\xbf", "too short"), (TEXT.encode("utf-16"), "not UTF-8")],
    ids=["empty", "mark", "utf-16"],
)
def test_bad_text(content, message, bundles, text):
    text.write_bytes(content)
    with pytest.raises(Error, match=message):
        perplexity.measure(bundles[0], text)


def test_bad_bundles(bundles, text, tmp_path):
    def refuses(message, bundle, against=None, **options):
        with pytest.raises(Error, match=message):
            perplexity.measure(bundle, text, against, **options)

    good, other = bundles[0], shutil.copytree(bundles[1], tmp_path / "other")
    refuses("not a bundle", good, good.parent / "checkpoint")
    refuses("--context 601 is over .* 600", good, context=601)
    refuses("different vocabularies: .* is token", good, tokenizer_files.save(other))
    wider = checkpoints.llama(vocab_size=336, num_hidden_layers=1)
    refuses("of 320 and 336 tokens", good, compile_with_tokenizer(wider, tmp_path))

    (other / "tokenizer.json").unlink()
    refuses("no tokenizer.json", other)
    with (other / "weights.safetensors").open("r+b") as weights:
        weights.seek(-4096, 2)
        weights.write(b"\xff" * 4096)
    refuses("other gives logits that are not finite", good, other)
    manifest = harness.Bundle(other).manifest | {"weights_file": None}
    (other / "manifest.json").write_text(json.dumps(manifest))
    refuses("has no weights", good, other)
