"""Models on GPUs, mostly Vulkan under the validation layers, give transformers' logits."""

import functools
import re

import numpy as np
import pytest

import cuda_cases
import harness
from checkpoints import random_tokens
from op_suite import assert_close, attend, check, normal
from oracles import relative_l2
from tiny_models import EXACT, INT8, assert_matches, default_logits

FP8 = "e4m3_e4m3_f16"


@pytest.mark.parametrize("device", ["vulkan", "vulkan:baseline"])
@pytest.mark.parametrize(
    ("name", "scheme", "subgroups"),
    [("llama", FP8, 4), ("llama3-bf16-tied", "q4f16_1", 8), ("llama-odd", "q3f16_0", 16)],
)
def test_quantized(name, scheme, subgroups, device, checkpoint, compile_model):
    folder = checkpoint(name)
    bundle = compile_model(folder, scheme, kv_dtype="f32", device=device)
    assert_matches(bundle.using(subgroups=subgroups), folder, scheme, EXACT, count=67)


@pytest.fixture(scope="module")
def tied(checkpoint):
    """In `q4` its head is balanced, and that and its values have 5 bits."""
    folder, tokens = checkpoint("llama3-bf16-tied"), random_tokens(52)
    return folder, tokens, default_logits(folder, tokens)


@pytest.mark.parametrize(
    ("device", "products"),
    [("metal", "f32"), ("vulkan:baseline", "f32"), ("opencl", "f32"), ("cuda:sm_90a", "f16")],
)
def test_default_scheme(device, products, tied, compile_model):
    folder, tokens, expected = tied
    options, tolerance = cuda_cases.MODELS["head128-q4"].options(products)
    actual = compile_model(folder, "q4", device=device, **options).logits(tokens, decode_from=50)
    for part in (slice(50), slice(50, None)):
        assert relative_l2(actual[part], expected[part]) < tolerance


def test_siblings_round_activations_in_their_own_groups(compile_mlir, rng):
    case = cuda_cases.Siblings(("q4_0", "q3f16_0", "q8_0", "q4_0"), 70, "int8")
    bundle = compile_mlir(f"func.func @f{case.source}", device="vulkan:baseline")
    check(functools.partial(bundle.call, "f"), case.trials(rng))


def test_gpt2_with_an_f16_cache_and_int8_activations(checkpoint, compile_model):
    folder = checkpoint("gpt2")
    bundle = compile_model(folder, "q4_0", activations="int8", device="vulkan:baseline")
    assert_matches(bundle, folder, "q4_0", INT8, count=67)


def test_windows_and_split_keys(checkpoint, compile_model):
    """Weights, activations and the cache are all larger than a binding."""
    folder = checkpoint("llama")
    bundle = compile_model(folder, "q0f32", device="vulkan:baseline:max-buffer-bytes=65536")
    assert max(weight["bytes"] for weight in bundle.manifest["weights"]) > 65536
    assert_matches(bundle, folder, "q0f32", EXACT, count=560, decode_from=557)


def test_real_model_in_fp8_on_the_baseline(tmp_path):
    model, bundle = "HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "bundle"
    harness.llmc(
        "compile", model, "--quantization", FP8, "--device", "vulkan:baseline", "-o", bundle
    )
    for program in (bundle / "kernels").glob("*.spv"):
        text = harness.run(["spirv-dis", program]).stdout
        assert re.findall(r"OpCapability (\w+)", text) == ["Shader"]
    options = ["--prompt", "What is the capital of France?", "--max-tokens", 8, "--temperature", 0]
    assert "Paris" in harness.llmc("run", bundle, *options, env=harness.gpu_env()).stdout


def test_attention_to_many_keys(compile_mlir, rng):
    source = """!h = tensor<?x1x4xf32>
    func.func @f(%q: !h, %k: !h, %v: !h) -> !h {
      %y = llm.attention %q keys(%k, %v : !h, !h) : !h
      return %y : !h
    }"""
    queries, keys, values = (normal(rng, (count, 1, 4)) for count in (5, 70000, 70000))
    actual = compile_mlir(source, device="vulkan:baseline").call("f", queries, keys, values + 1)
    assert_close(actual, np.stack([attend(query, keys, values + 1) for query in queries]))
