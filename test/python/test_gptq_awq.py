"""GPTQ and AWQ checkpoints keep their values."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import transformers

import checkpoints
import harness
from tiny_models import EXACT, assert_matches

SIZES = {"hidden_size": 128, "intermediate_size": 160, "num_hidden_layers": 1}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": False, "sym": False}
ORDERED = GPTQ | {"desc_act": True}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "zero_point": True, "version": "gemm"}
DOWN = "model.layers.0.mlp.down_proj"


def pack(fields, bits):
    """Each row as one stream of bits, from the lowest."""
    stream = np.unpackbits(fields.astype(np.uint8)[..., None], -1, bits, bitorder="little")
    data = np.packbits(stream.reshape(len(fields), -1), axis=1, bitorder="little")
    return np.ascontiguousarray(data).view("<i4")


def pack_awq(fields):
    octets = fields.reshape(len(fields), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
    return pack(octets.reshape(fields.shape), 4)


def quantize(rng, settings, inputs, outputs):
    """Random tensors of one matrix, by suffix, and its values as [inputs, outputs]."""
    bits, size = settings["bits"], settings["group_size"]
    groups = np.arange(inputs, dtype=np.int32) // (inputs if size < 0 else size)
    if settings.get("desc_act"):
        # Projections of one input have one order; here, all with as many inputs do.
        np.random.default_rng(inputs).shuffle(groups)
    codes = rng.integers(2**bits, size=(inputs, outputs))
    zeros = rng.integers(2**bits, size=(groups.max() + 1, outputs))
    scales = np.float16(rng.uniform(1, 3, zeros.shape) * inputs**-0.5 / 2**bits)
    values = np.float32(codes - zeros[groups]) * scales[groups]
    if settings["quant_method"] == "awq":
        return {"qweight": pack_awq(codes), "qzeros": pack_awq(zeros), "scales": scales}, values
    if settings.get("checkpoint_format") != "gptq_v2":
        zeros = (zeros - 1) % 2**bits
    packed = {"qweight": pack(codes.T, bits).T.copy(), "qzeros": pack(zeros, bits)}
    return packed | {"scales": scales, "g_idx": groups}, values


def save(root, settings, config=None, edit=lambda _: None, keep=("lm_head",)):
    """The checkpoint, with each `g_idx` in a shard apart from its matrix, and its float twin."""
    twin = checkpoints.save(config or checkpoints.llama(**SIZES), root / "twin")
    folder = shutil.copytree(twin, root / "quantized", ignore=lambda *_: ["model.safetensors"])
    floats = safetensors.numpy.load_file(twin / "model.safetensors")
    rng, stored = np.random.default_rng(0), {}
    for name, weight in floats.items():
        part = name.removesuffix(".weight")
        if weight.ndim == 1 or part.endswith(("embed_tokens", "wte", "wpe", *keep)):
            stored[name] = weight
            continue
        view = weight if ".c_" in name else weight.T
        tensors, view[...] = quantize(rng, settings, *view.shape)
        stored |= {f"{part}.{suffix}": tensor for suffix, tensor in tensors.items()}
    safetensors.numpy.save_file(floats, twin / "model.safetensors", {"format": "pt"})

    edit(stored)
    shards = {name: f"{int(name.endswith('g_idx'))}.safetensors" for name in stored}
    for shard in set(shards.values()):
        own = {name: tensor for name, tensor in stored.items() if shards[name] == shard}
        safetensors.numpy.save_file(own, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    config = json.loads((twin / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return folder, twin


PHI3 = transformers.Phi3Config(
    **SIZES, vocab_size=256, num_attention_heads=4, pad_token_id=0, eos_token_id=0
)
CASES = {
    "act-order-v2": (ORDERED | {"checkpoint_format": "gptq_v2"}, {}),
    "3-bit-fused": (ORDERED | {"bits": 3, "group_size": 32}, {"config": PHI3}),
    "8-bit-rows": (ORDERED | {"bits": 8, "group_size": -1}, {"keep": ["k_proj"]}),
    "2-bit-gpt2": (GPTQ | {"bits": 2, "group_size": 16}, {"config": checkpoints.gpt2(n_layer=1)}),
    "awq": (AWQ, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_values_are_kept(name, compile_model, tmp_path):
    settings, options = CASES[name]
    folder, twin = save(tmp_path, settings, **options)
    bundle = compile_model(folder, None, activations="f32", kv_dtype="f32")
    assert bundle.manifest["model"]["quantization"] == settings["quant_method"]
    assert_matches(bundle, twin, "q0f32", EXACT, count=12, decode_from=9)


def test_act_order_on_a_gpu(compile_model, tmp_path):
    folder, twin = save(tmp_path, ORDERED | {"group_size": 32})
    bundle = compile_model(folder, None, kv_dtype="f32", device="vulkan:baseline")
    assert_matches(bundle, twin, "q0f32", EXACT, count=12, decode_from=9)
    sizes = {weight["name"]: weight["bytes"] for weight in bundle.manifest["weights"]}
    stored = sizes["model.layers.0.self_attn.q_proj.qweight:gptq_sorted_codes.4"]
    assert stored * 8 / 128**2 == 4 + (16 + 8) / 32


def test_settings_in_the_quantizers_own_file(tmp_path):
    folder, _ = save(tmp_path, ORDERED)
    expected = harness.tool("llm-translate", "--import-model", folder).stdout
    config = json.loads((folder / "config.json").read_text())
    (folder / "quantize_config.json").write_text(json.dumps(config.pop("quantization_config")))
    (folder / "config.json").write_text(json.dumps(config))
    assert harness.tool("llm-translate", "--import-model", folder).stdout == expected


def test_random_weights_stay_in_bounds(tmp_path):
    folder, _ = save(tmp_path, ORDERED)
    harness.llmc("compile", folder, "--no-weights", "-o", tmp_path / "b")
    options = ["--benchmark", "--random-weights", "--prefill=4", "--decode=2", "--json"]
    assert json.loads(harness.Bundle(tmp_path / "b").run(*options).stdout)["decode_tokens_per_s"]


@pytest.mark.parametrize(
    ("settings", "changes", "edit", "cause"),
    [
        (GPTQ, {"bits": 5}, None, "bits' must be 2, 3, 4 or 8"),
        (GPTQ, {"bits": 8}, None, "q_proj.qweight' has shape [16, 128], but config.json implies"),
        (GPTQ, {"group_size": 30}, None, "group_size' must be a multiple of 4, or -1"),
        (GPTQ, {"checkpoint_format": "marlin"}, None, '"marlin", which is not supported'),
        (AWQ, {"version": "gemv"}, None, '"gemv", which is not supported'),
        (AWQ, {"zero_point": False}, None, "zero_point"),
        (ORDERED, {}, lambda t: t.pop(f"{DOWN}.g_idx"), f"'{DOWN}.g_idx' is missing"),
        (ORDERED, {}, lambda t: t[f"{DOWN}.g_idx"].put(0, -1), "into groups of 64"),
    ],
)
def test_refusal(settings, changes, edit, cause, tmp_path):
    folder, _ = save(tmp_path, settings, edit=edit or (lambda _: None))
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] |= changes
    (folder / "config.json").write_text(json.dumps(config))
    assert cause in harness.tool("llm-translate", "--import-model", folder, status=1).stderr
