"""The small models that every target is tested on, and how closely it must match."""

import tempfile
from pathlib import Path

import torch

import checkpoints
import harness
from checkpoints import gpt2, llama, random_tokens
from oracles import relative_l2

EXACT = 1e-4
INT8 = 4e-2
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
# A configuration, and how it is stored.
MODELS = {
    "llama": (llama(), {}),
    "llama2-f16-sharded": (
        llama(num_key_value_heads=4),
        {"dtype": torch.float16, "shard_size": "200KB"},
    ),
    "llama3-bf16-tied": (
        llama(
            head_dim=64,
            num_key_value_heads=1,
            rope_parameters=LLAMA3_ROPE,
            tie_word_embeddings=True,
        ),
        {"dtype": torch.bfloat16},
    ),
    "llama-biases": (llama(attention_bias=True, mlp_bias=True), {}),
    # No size fills a tile or a group.
    "llama-odd": (
        llama(
            vocab_size=251,
            hidden_size=102,
            intermediate_size=77,
            num_attention_heads=3,
            num_key_value_heads=1,
        ),
        {},
    ),
    "gpt2": (gpt2(), {}),
}
# Its matrices fill several of a tensor core kernel's tiles, and its heads have the usual size.
WIDE = (
    llama(
        hidden_size=384,
        intermediate_size=576,
        head_dim=128,
        num_key_value_heads=1,
        num_hidden_layers=1,
    ),
    {},
)


def default_logits(checkpoint, tokens):
    """What `q4` gives on the CPU when nothing but the weights is rounded."""
    with tempfile.TemporaryDirectory() as scratch:
        options = {"activations": "f32", "kv_dtype": "f32"}
        bundle = harness.compile_model(checkpoint, Path(scratch, "bundle"), "q4", **options)
        return bundle.logits(tokens)


def assert_matches(bundle, folder, scheme, tolerance, *, count=107, decode_from=61):
    """The default lengths start decoding inside a page and cross into two more."""
    tokens = random_tokens(count)
    expected = checkpoints.logits(folder, tokens, scheme)
    assert relative_l2(bundle.logits(tokens), expected) < tolerance, "prefill"
    decoded = bundle.logits(tokens, decode_from=decode_from)[decode_from:]
    assert relative_l2(decoded, expected[decode_from:]) < tolerance, "decode"
