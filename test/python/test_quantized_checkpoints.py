"""Checkpoints that are quantized already keep their values."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest

import checkpoints
import harness
import tokenizer_files
from oracles import FP8_SCHEMES, relative_l2
from quantized_checkpoints import save_fp8, save_mlc

E4M3, E5M2 = FP8_SCHEMES
# o_proj is 130 x 200, and no size fills a block, a group or a panel.
SIZES = {
    "vocab_size": 259,
    "hidden_size": 130,
    "head_dim": 100,
    "intermediate_size": 171,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 1,
}
ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def compressed(**weights):
    weights = {"type": "float", "num_bits": 8, "symmetric": True, "strategy": "tensor"} | weights
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        "ignore": ["lm_head"],
        "sparsity_config": {},
        "transform_config": {},
    }


STORED = {
    "scale_shape": lambda _: (),
    "scale_type": np.float32,
    "dtype": ml_dtypes.float8_e4m3fn,
    "suffix": "weight_scale",
    "keep": ["lm_head"],
}
# The quantization_config, and how storage differs from `STORED`.
FP8 = {
    "scalar": ({"quant_method": "fp8", "activation_scheme": "static"}, {}),
    "blocks": (
        {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]},
        {"scale_shape": lambda _: [128, 128], "suffix": "weight_scale_inv"},
    ),
    "fbgemm": (
        {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0},
        {"scale_shape": lambda rows: (rows, 1), "keep": ["k_proj", "up_proj"]},
    ),
    "one-bf16": (compressed(), {"scale_shape": lambda _: (1,), "scale_type": ml_dtypes.bfloat16}),
    "channels-f16": (
        compressed(strategy="channel"),
        {"scale_shape": lambda rows: (rows,), "scale_type": np.float16},
    ),
    "small-blocks-e5m2": (
        compressed(strategy="block", block_structure=[24, 96]),
        {
            "scale_shape": lambda _: [24, 96],
            "scale_type": np.float64,
            "dtype": ml_dtypes.float8_e5m2,
        },
    ),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    config = checkpoints.llama(**SIZES, rope_parameters=ROPE)
    return checkpoints.save(config, tmp_path_factory.mktemp("float"))


def write_fp8(source, root, name, **changes):
    settings, storage = FP8[name]
    return save_fp8(source, root, settings, **STORED | storage | changes)


def assert_matches(bundle, twin, tolerance=1e-4):
    tokens = checkpoints.random_tokens(40)
    actual = bundle.logits(tokens, decode_from=30)
    assert relative_l2(actual, checkpoints.logits(twin, tokens)) < tolerance


def import_model(folder, *flags, status=0):
    return harness.tool("llm-translate", "--import-model", folder, *flags, status=status)


def edit_json(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("name", "path"), [*((name, "tuned") for name in FP8), ("blocks", "linalg")]
)
def test_hugging_face_fp8(name, path, source, tmp_path, compile_model):
    folder, twin = write_fp8(source, tmp_path, name)
    bundle = compile_model(folder, None, kv_dtype="f32", path=path)
    assert bundle.manifest["model"]["quantization"] == (E5M2 if "e5m2" in name else E4M3)
    assert_matches(bundle, twin)


@pytest.mark.parametrize(
    ("scheme", "old", "path"),
    [
        (E4M3, True, "tuned"),
        (E5M2, False, "tuned"),
        ("q4f16_0", True, "tuned"),
        ("q4f32_1", False, "tuned"),
        ("q3f16_1", False, "tuned"),
        ("q3f16_0", False, "linalg"),
        ("q0f32", False, "tuned"),
    ],
)
def test_mlc(scheme, old, path, source, tmp_path, compile_model):
    folder, twin = save_mlc(source, tmp_path, scheme, old=old)
    bundle = compile_model(folder, None, activations="f32", kv_dtype="f32", path=path)
    model = bundle.manifest["model"]
    assert (model["quantization"], model["max_seq_len"]) == (scheme, 1024)
    assert model["end_tokens"] == ([2] if old else [2, 7])
    assert_matches(bundle, twin)


def test_tied_mlc_model_by_hub_name(tmp_path):
    config = checkpoints.llama(**SIZES, tie_word_embeddings=True)
    folder, twin = save_mlc(checkpoints.save(config, tmp_path / "float"), tmp_path, "q4f16_1")
    repository, revision = tmp_path / "hub" / "models--test--tiny-MLC", "a" * 40
    tokenizer_files.save(shutil.copytree(folder, repository / "snapshots" / revision))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    env = {
        "HF_HUB_CACHE": str(repository.parent),
        "HF_HUB_OFFLINE": "1",
        "LLM_DIALECT_CACHE": str(tmp_path / "cache"),
    }
    harness.llmc("run", "test/tiny-MLC", "--prompt=hello", "--max-tokens=2", env=env)
    (manifest,) = (tmp_path / "cache").rglob("manifest.json")
    bundle = harness.Bundle(manifest.parent)
    assert bundle.manifest["model"]["activations"] == "int8"
    assert_matches(bundle, twin, 4e-2)

    other = harness.llmc("inspect", "test/tiny-MLC", "--quantization=q8_0", env=env, status=1)
    assert "already quantized with 'q4f16_1' and cannot become 'q8_0'" in other.stderr


@pytest.mark.parametrize("scheme", [E4M3, E5M2, "q3f16_0", "q4f32_1", "q0f16", "q0bf16"])
def test_settings_alone_describe_an_mlc_model(scheme, source, tmp_path):
    folder, _ = save_mlc(source, tmp_path, scheme, old=scheme == E5M2)
    (index,) = folder.glob("*-cache.json")
    expected = import_model(folder).stdout.replace(index.name, "model.safetensors")
    for file in [index, *folder.glob("*.bin")]:
        file.unlink()
    assert import_model(folder, "--no-weights").stdout == expected


def test_settings_alone_describe_an_fp8_model(source, tmp_path):
    folder, _ = write_fp8(source, tmp_path, "blocks", suffix="weight_scale")
    assert import_model(folder, "--no-weights").stdout == import_model(folder).stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "hqq"}, "'quantization_config.quant_method' is \"hqq\""),
        ({"quant_method": "fp8", "fmt": "e3m4"}, "'quantization_config.fmt' is \"e3m4\""),
        ({"quant_method": "fp8", "weight_block_size": [128]}, "must be two integers"),
        ({"quant_method": "fp8", "weight_block_size": [8, 6]}, "a multiple of 4 columns"),
        ({"quant_method": "fp8"}, "weight_scale_inv' has shape [2, 2], which is not a scale"),
        (compressed(type="int"), 'group_0.weights.type\' is "int"'),
        (compressed(num_bits=4), "num_bits' is 4"),
        (compressed(symmetric=False), "symmetric' is false"),
        (compressed(strategy="tensor_group"), '"tensor_group"'),
        (compressed() | {"format": "pack-quantized"}, '"pack-quantized"'),
        (compressed() | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24"),
        (compressed() | {"transform_config": {"config_groups": {}}}, "transform_config"),
        (None, "q_proj.weight' is F8_E4M3; expected F32, F16 or BF16"),
    ],
)
def test_other_methods_are_refused(settings, message, source, tmp_path):
    folder, _ = save_fp8(source, tmp_path, settings, **STORED | FP8["blocks"][1])
    assert message in import_model(folder, status=1).stderr


def test_a_missing_scale_is_refused(source, tmp_path):
    folder, _ = write_fp8(source, tmp_path, "scalar", suffix="scale")
    assert "q_proj.weight_scale' is missing" in import_model(folder, status=1).stderr


INDEX, CONFIG, SHARD = "tensor-cache.json", "mlc-chat-config.json", "params_shard_1.bin"


def edit_shard(**changes):
    return lambda folder: edit_json(folder / INDEX, lambda x: x["records"][0].update(changes))


def edit_tensor(**changes):
    def change(index):
        index["records"][0]["records"][0].update(changes)

    return lambda folder: edit_json(folder / INDEX, change)


def edit_config(**changes):
    return lambda folder: edit_json(folder / CONFIG, lambda x: x.update(changes))


@pytest.mark.parametrize(
    ("damage", "file", "message"),
    [
        (lambda folder: (folder / SHARD).unlink(), SHARD, "is missing"),
        (lambda folder: (folder / SHARD).write_bytes(b"cut"), SHARD, "has 3 bytes"),
        (lambda folder: (folder / INDEX).unlink(), INDEX, "there is no"),
        (lambda folder: (folder / INDEX).write_text('{"records": ['), INDEX, "JSON"),
        (lambda folder: (folder / INDEX).write_text("{}"), INDEX, "'records' is missing"),
        (edit_shard(dataPath="../twin/config.json"), INDEX, "not a file inside the folder"),
        (edit_shard(records=None), INDEX, "a shard needs"),
        (edit_shard(records=[]), INDEX, "is missing"),
        (edit_tensor(byteOffset=2**64 - 1), INDEX, "ends outside"),
        (edit_tensor(byteOffset=1), INDEX, "overlaps"),
        (edit_tensor(shape=[1]), INDEX, "does not fit"),
        (edit_tensor(nbytes="many"), INDEX, "needs a name"),
        (edit_tensor(format="zstd"), INDEX, "'zstd'"),
        (edit_tensor(name="model.norm.weight"), INDEX, "listed twice"),
        (edit_config(quantization="q4f16_awq"), CONFIG, '"q4f16_awq"'),
        (edit_config(quantization="q4f16_0"), CONFIG, "has shape"),
        (edit_config(model_type="gpt2"), CONFIG, '"gpt2"'),
        (edit_config(model_config=None), CONFIG, "'model_config.hidden_size' is missing"),
    ],
)
def test_damaged_mlc_folder(damage, file, message, source, tmp_path):
    folder, _ = save_mlc(source, tmp_path, "q4f16_1")
    damage(folder)
    error = import_model(folder, status=1).stderr
    assert file in error
    assert message in error


@pytest.mark.parametrize(
    ("scheme", "byte", "message"),
    [(E4M3, 0xFF, "holds a NaN"), ("q3f16_1", 0x38, "holds a code above 6")],
)
def test_impossible_codes_are_refused(scheme, byte, message, source, tmp_path):
    folder, _ = save_mlc(source, tmp_path, scheme)
    shards = json.loads((folder / INDEX).read_text())["records"]
    name = "model.layers.0.mlp.down_proj.q_weight"
    ((file, offset),) = (
        (folder / shard["dataPath"], record["byteOffset"])
        for shard in shards
        for record in shard["records"]
        if record["name"] == name
    )
    content = bytearray(file.read_bytes())
    content[offset + 8] = byte
    file.write_bytes(content)
    error = harness.llmc("compile", folder, "-o", tmp_path / "bundle", status=1).stderr
    assert f"{file.name}': tensor '{name}' {message}" in error
    assert not (tmp_path / "bundle").exists()
