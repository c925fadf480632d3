"""Each family gives transformers' logits, on each kind of device and from any spelling."""

import functools
import itertools
import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import transformers

import checkpoints
import harness
from checkpoints import random_tokens
from family_models import FAMILIES, GEMMA3, SHORT_CONTEXT, YARN, configure, longrope
from oracles import relative_l2
from quantized_checkpoints import save_fp8
from test_sessions import PAGE, Script
from tiny_models import EXACT, INT8, assert_matches


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return functools.cache(
        lambda name: checkpoints.save(configure(name), tmp_path_factory.mktemp(name))
    )


@pytest.fixture(scope="module")
def compiled(family, tmp_path_factory):
    @functools.cache
    def compile_for(name, device="cpu", scheme="q0f32"):
        bundle = tmp_path_factory.mktemp("compiled") / "bundle"
        return harness.compile_model(family(name), bundle, scheme, kv_dtype="f32", device=device)

    return compile_for


@pytest.mark.parametrize("name", FAMILIES)
def test_f32(name, family, compiled):
    assert_matches(compiled(name), family(name), "q0f32", EXACT)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        *((name, "vulkan") for name in ("mistral", "qwen2", "gemma2", "rwkv")),
        *((name, "vulkan:baseline") for name in ("qwen3", "gemma3", "phi3", "pythia")),
        ("rwkv", "opencl"),
    ],
)
def test_quantized_on_a_gpu(name, device, family, compiled):
    assert_matches(compiled(name, device, "q4_0"), family(name), "q4_0", EXACT, count=67)


@pytest.mark.parametrize("name", ["gemma3", "phi3", "pythia", "rwkv"])
def test_on_cuda(name, family, compiled):
    """The driver's test double is slow, so this goes only just past windows and short contexts."""
    bundle = compiled(name, "cuda:sm_80")
    count = 54 if name == "phi3" else PAGE + 2
    assert_matches(bundle, family(name), "q0f32", EXACT, count=count, decode_from=count - 2)


def test_gemma_on_tensor_cores(family, compile_model):
    """Its norms compute `1 + weight` themselves, also inside the programs of matmuls."""
    bundle = compile_model(family("gemma3"), "q4_0", activations="f16", device="cuda:sm_90a")
    assert_matches(bundle, family("gemma3"), "q4_0", 1e-2, count=6, decode_from=4)


@pytest.mark.parametrize("name", ["gemma3", "rwkv"])
def test_default_options(name, family, compile_model):
    assert_matches(compile_model(family(name), "q4_0"), family(name), "q4_0", INT8)


def test_rwkv_through_linalg(family, compile_model):
    bundle = compile_model(family("rwkv"), "q0f32", path="linalg")
    assert_matches(bundle, family("rwkv"), "q0f32", EXACT)


@pytest.mark.parametrize("device", ["cpu", "vulkan:baseline"])
def test_recurrent_state_forks_and_goes_back(device, family, compiled):
    script = Script(family("rwkv"), compiled("rwkv", device))
    parent, other = script.create(), script.create()
    script.append({parent: 2 * PAGE + 5, other: 3})
    child = script.create(parent)
    script.append({child: 1, other: PAGE, parent: 2})
    for length in (2 * PAGE + 6, 2 * PAGE, PAGE + 1, 7, 0):
        script.truncate(parent, length)
        twin = script.create(parent)
        script.append({parent: 2, child: 1, twin: 1})
        script.destroy(twin)
    script.append({other: 8 * PAGE}, error="the cache is full")
    script.append({other: 1})
    script.run(cache=10 * PAGE, chunk=24)


def test_recurrent_state_survives_an_interrupted_step(family, compiled):
    script = Script(family("rwkv"), compiled("rwkv"))
    sequence = script.create()
    script.append({sequence: PAGE + 3})
    script.interrupt(20)  # Within the second layer.
    script.append({sequence: 2}, error="interrupted")
    script.append({sequence: 1})
    script.run()


def test_longrope_follows_each_sequence_across_the_short_context(family, compiled):
    script = Script(family("phi3"), compiled("phi3"))
    grows, stays = script.create(), script.create()
    script.append({grows: SHORT_CONTEXT - 1, stays: 5})
    for _ in range(3):
        script.append({grows: 1, stays: 1})
    shrinks = script.create(grows)
    script.truncate(shrinks, PAGE + 1)
    script.append({shrinks: 2, grows: 2})
    script.run(chunk=24)


def test_fused_projections_with_blocks_of_fp8_scales(family, compile_model, tmp_path):
    """Blocks of 24 rows straddle the queries, keys and values."""
    folder, twin = save_fp8(
        family("phi3"),
        tmp_path,
        {"quant_method": "fp8", "weight_block_size": [24, 32]},
        scale_shape=lambda _: [24, 32],
        scale_type=np.float32,
        dtype=ml_dtypes.float8_e4m3fn,
        suffix="weight_scale_inv",
    )
    assert_matches(compile_model(folder, None, kv_dtype="f32"), twin, "q0f32", EXACT)


def test_each_end_token_of_the_generation_config_stops(family, compiled, compile_model, tmp_path):
    def generate(bundle, prompt):
        output = bundle.run("--generate", "--tokens", prompt, "--max-tokens", 3).stdout
        return list(map(int, output.split()))

    answers = {prompt: generate(compiled("qwen3"), prompt) for prompt in (5, 6)}
    ends = [answer[-1] for answer in answers.values()]
    assert len(set(ends)) == 2
    folder = rewrite(family("qwen3"), tmp_path / "model", {})
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    bundle = compile_model(folder, "q0f32")
    for prompt, answer in answers.items():
        assert generate(bundle, prompt) == list(
            itertools.takewhile(lambda t: t not in ends, answer)
        )


ABSENT = object()


def rewrite(source, folder, changes):
    """A copy of a checkpoint with changed settings."""
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(
        json.dumps({key: value for key, value in config.items() if value is not ABSENT})
    )
    return folder


def assert_same_prefill(folder, compile_model):
    tokens = random_tokens(60)
    actual = compile_model(folder, "q0f32").logits(tokens)
    assert relative_l2(actual, checkpoints.logits(folder, tokens)) < EXACT


OLD_ROPE = {"rope_parameters": ABSENT, "layer_types": ABSENT}
OLD_YARN = {"type": "yarn", "factor": 8.0, "beta_fast": 4, "beta_slow": 0.5, "truncate": False}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("mistral", {"model_type": "ministral"}),
        (
            "mistral",
            {"sliding_window": None, "rope_parameters": longrope(12), "rms_norm_eps": ABSENT}
            | {"original_max_position_embeddings": 16},
        ),
        (
            "qwen2",
            OLD_ROPE
            | {"max_window_layers": 0, "rope_theta": 500}
            | {"rope_scaling": OLD_YARN | {"mscale": 2, "mscale_all_dim": 0.5}},
        ),
        (
            "qwen3",
            OLD_ROPE | {"sliding_window": 8, "rope_scaling": YARN | {"attention_factor": 0.8}},
        ),
        (
            "gemma2",
            OLD_ROPE
            | {"attn_logit_softcapping": None, "hidden_act": "relu"}
            | dict.fromkeys(["final_logit_softcapping", "hidden_activation"], ABSENT)
            | dict.fromkeys(["tie_word_embeddings", "query_pre_attn_scalar"], ABSENT),
        ),
        (
            "gemma3",
            OLD_ROPE
            | {"sliding_window_pattern": 2, "rope_local_base_freq": 50}
            | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        ),
        (
            "phi3",
            OLD_ROPE
            | {"partial_rotary_factor": 0.5, "sliding_window": ABSENT}
            | {"rope_scaling": longrope(4) | {"rope_type": "su"}},
        ),
        (
            "pythia",
            OLD_ROPE | {"rotary_pct": 0.5, "rotary_emb_base": 100, "hidden_act": "quick_gelu"},
        ),
        ("rwkv", {"rescale_every": 0, "attention_hidden_size": None}),
    ],
)
def test_settings_as_older_releases_and_people_write_them(
    name, changes, family, compile_model, tmp_path
):
    assert_same_prefill(rewrite(family(name), tmp_path / "model", changes), compile_model)


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"redpajama"}))
def test_defaults_are_those_of_transformers(name, tmp_path):
    """A config.json that says nothing gives the same IR as one that spells everything out."""

    def import_model():
        return harness.tool("llm-translate", "--import-model", tmp_path, "--no-weights").stdout

    model_type = FAMILIES[name][0]
    transformers.AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    full = import_model()
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert import_model().splitlines() == full.splitlines()


def test_text_model_of_a_gemma3_that_sees_images(compile_model, tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=GEMMA3 | {"final_logit_softcapping": 1.0},
        vision_config=vision | {"num_attention_heads": 1, "image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
    )
    assert_same_prefill(checkpoints.save(config, tmp_path / "model"), compile_model)


@pytest.mark.parametrize(("settings", "ends"), [({}, [1]), ({"eos_token_id": 7}, [7])])
def test_end_token_of_a_gemma3_that_sees_images(settings, ends, tmp_path):
    config = {"model_type": "gemma3", "text_config": settings | {"num_hidden_layers": 1}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    module = harness.tool("llm-translate", "--import-model", tmp_path, "--no-weights").stdout
    assert f"end_tokens = {ends}" in module


@pytest.mark.parametrize(
    ("name", "embedding", "head"),
    [
        ("pythia", "gpt_neox.embed_in.weight", "embed_out.weight"),
        ("rwkv", "rwkv.embeddings.weight", "head.weight"),
    ],
)
def test_tied_head_under_the_family_s_own_name(name, embedding, head, family, tmp_path):
    folder = rewrite(family(name), tmp_path / "model", {"tie_word_embeddings": True})
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    tensors[head] = tensors.pop(embedding)
    safetensors.torch.save_file(tensors, file)
    assert harness.tool("llm-translate", "--import-model", folder).stdout.count(f'"{head}"') == 1


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("qwen2", {"layer_types": ["full_attention"]}, "'layer_types' must be a list of 2"),
        ("qwen2", {"layer_types": 2 * ["chunked_attention"]}, "'layer_types.0' is \"chunked_"),
        ("qwen2", {"use_sliding_window": False}, "'layer_types' has sliding layers"),
        ("qwen3", {"rope_parameters": GEMMA3["rope_parameters"]}, "full_attention' is not supp"),
        ("qwen3", {"per_layer_config": {"0": {"head_dim": 8}}}, "'per_layer_config' is"),
        ("mistral", {"sliding_window": 0}, "'sliding_window' must be an integer from 1"),
        ("gemma2", {"use_bidirectional_attention": True}, "'use_bidirectional_attention' is"),
        ("gemma3", {"rope_parameters": YARN}, "'rope_parameters.factor' is not supported"),
        ("phi3", {"rope_parameters": longrope(3)}, "'rope_parameters.short_factor' must be a list"),
        ("pythia", {"rope_parameters": {"partial_rotary_factor": 0.2}}, "but rotates 3"),
        ("pythia", {"rope_scaling": {"type": "dynamic"}}, "'rope_scaling.type' is \"dynamic\""),
        ("pythia", {"head_dim": 8}, "'head_dim' is 8, which is not supported"),
        ("rwkv", {"rescale_every": -1}, "'rescale_every' must be"),
    ],
)
def test_refusal(name, changes, message, family, tmp_path):
    folder = rewrite(family(name), tmp_path / "model", changes)
    assert message in harness.tool("llm-translate", "--import-model", folder, status=1).stderr
