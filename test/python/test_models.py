"""Compiled models give transformers' logits."""

import json
import platform
import shutil

import numpy as np
import pytest
import torch

import checkpoints
import harness
from checkpoints import llama, random_tokens
from oracles import INTEGER_SCHEMES, SCHEMES, relative_l2
from tiny_models import EXACT, INT8, MODELS, assert_matches


@pytest.mark.parametrize("name", MODELS)
def test_f32(name, checkpoint, compile_model):
    folder = checkpoint(name)
    assert_matches(compile_model(folder, "q0f32"), folder, "q0f32", EXACT)


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        *(("llama", scheme) for scheme in SCHEMES if scheme != "q0f32"),
        ("llama3-bf16-tied", "q4_0"),
        ("llama2-f16-sharded", "q4f16_1"),
        ("llama-odd", "q4_0"),
        ("llama-odd", "q3f16_0"),
        ("gpt2", "q4_0"),
        ("gpt2", "q0f16"),
        ("gpt2", "e4m3_e4m3_f16"),
    ],
)
def test_quantized_with_f32_activations(name, scheme, checkpoint, compile_model):
    folder = checkpoint(name)
    bundle = compile_model(folder, scheme, activations="f32", kv_dtype="f32")
    assert_matches(bundle, folder, scheme, EXACT)


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        *(("llama", scheme) for scheme in INTEGER_SCHEMES),
        ("llama3-bf16-tied", "q4_0"),
        ("llama-biases", "q4_0"),
        ("llama-odd", "q8_0"),
        ("llama-odd", "q3f16_0"),
        ("gpt2", "q4_0"),
    ],
)
def test_quantized_with_int8_activations(name, scheme, checkpoint, compile_model):
    folder = checkpoint(name)
    bundle = compile_model(folder, scheme)
    assert bundle.manifest["model"]["activations"] == "int8"
    assert_matches(bundle, folder, scheme, INT8)


@pytest.mark.parametrize(
    ("name", "scheme", "tolerance"),
    [("llama3-bf16-tied", "q0f32", EXACT), ("gpt2", "q0f32", EXACT), ("llama", "q4_0", INT8)],
)
def test_every_length(name, scheme, tolerance, checkpoint, compile_model):
    """From one token to more than the runtime's chunk of 512, each position checked alone."""
    folder = checkpoint(name)
    bundle = compile_model(folder, scheme)
    tokens = random_tokens(600)
    expected = checkpoints.logits(folder, tokens, scheme)
    cases = [(count, None) for count in (1, 2, 3, 5, 31, 32, 33, 513, 600)] + [(40, 1), (600, 530)]
    for count, decode_from in cases:
        actual = bundle.logits(tokens[:count], decode_from=decode_from)
        errors = [relative_l2(*rows) for rows in zip(actual, expected[:count], strict=True)]
        assert np.max(errors) < tolerance, (count, decode_from, np.argmax(errors))


@pytest.mark.parametrize(("name", "scheme"), [("llama-biases", "q4_0"), ("gpt2", "q0f32")])
def test_linalg_path(name, scheme, checkpoint, compile_model):
    folder = checkpoint(name)
    bundle = compile_model(folder, scheme, activations="f32", kv_dtype="f32", path="linalg")
    assert_matches(bundle, folder, scheme, EXACT)


@pytest.mark.parametrize(("scheme", "tolerance"), [("q0f32", EXACT), ("q4_0", INT8)])
def test_baseline_cpu(scheme, tolerance, checkpoint, compile_model):
    folder = checkpoint("llama")
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    bundle = compile_model(folder, scheme, cpu=cpu)
    assert "avx2" not in bundle.manifest["target"]["features"]
    assert_matches(bundle, folder, scheme, tolerance)


def test_thread_count_changes_nothing(checkpoint, compile_model):
    bundle = compile_model(checkpoint("llama3-bf16-tied"), "q4_0")
    tokens = random_tokens(300)
    one, *others = (bundle.logits(tokens, decode_from=280, threads=n) for n in (1, 2, 3, 7))
    assert np.isfinite(one).all()
    for other in others:
        np.testing.assert_array_equal(other, one)


def test_wrong_rope_base_would_fail(checkpoint, compile_model, tmp_path):
    """The test models are sensitive enough for even the wider tolerance to mean something."""
    right = checkpoint("llama")
    wrong = shutil.copytree(right, tmp_path / "wrong")
    config = json.loads((wrong / "config.json").read_text())
    config["rope_parameters"]["rope_theta"] *= 10
    (wrong / "config.json").write_text(json.dumps(config))
    tokens = random_tokens(107)
    actual = compile_model(wrong, "q0f32").logits(tokens)
    assert relative_l2(actual, checkpoints.logits(wrong, tokens)) < EXACT
    assert relative_l2(actual, checkpoints.logits(right, tokens)) > 2 * INT8


def test_compiler_memory_does_not_follow_depth(tmp_path):
    """The deep checkpoint is 190 MB larger."""
    peaks = {}
    for layers in (4, 32):
        config = llama(hidden_size=512, intermediate_size=1536, num_hidden_layers=layers)
        folder = checkpoints.save(config, tmp_path / "model", dtype=torch.float16)
        report = tmp_path / "peak"
        command = [*harness.LLMC, "compile", folder, "-o", tmp_path / "bundle"]
        harness.run(["time", "-f", "%M", "-o", report, *command], env=harness.LLMC_ENV)
        peaks[layers] = int(report.read_text())
        shutil.rmtree(folder)
    assert peaks[32] < 1.25 * peaks[4], f"peak KiB by depth: {peaks}"
