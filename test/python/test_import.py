"""`llm-translate --import-model` on folders as users have them, whole and broken."""

import json
import re
import struct

import numpy as np
import pytest

import checkpoints
import tensor_files
from harness import BIN, run, tool
from oracles import relative_l2

LLAMA = {
    "model_type": "llama",
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "vocab_size": 16,
}
GPT2 = {"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1, "vocab_size": 16}
LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
WEIGHT = re.compile(r'llm\.weight "([^"]*)" "([^"]*)" : tensor<([\dx]+)xf32>')
NORM = "model.norm.weight"


class Folder:
    def __init__(self, path):
        self.path = path
        self.weights = path / "model.safetensors"
        path.mkdir()

    def configure(self, config):
        (self.path / "config.json").write_text(json.dumps(config))
        return self

    def tensors(self, config=LLAMA):
        """Writes `config`, and gives the tensors that the importer asks for with it."""
        found = WEIGHT.findall(self.configure(config).ir("--no-weights"))
        return {
            name: np.ones([int(size) for size in shape.split("x")], np.float32)
            for _, name, shape in found
        }

    def save(self, tensors):
        tensor_files.save(self.weights, tensors)
        return self

    def index(self, weight_map):
        file = self.path / "model.safetensors.index.json"
        file.write_text(json.dumps({"weight_map": weight_map}))

    def ir(self, *flags):
        return tool("llm-translate", "--import-model", self.path, *flags).stdout

    def error(self, *flags):
        return tool("llm-translate", "--import-model", self.path, *flags, status=1).stderr

    def names(self):
        return {name for _, name, _ in WEIGHT.findall(self.ir())}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "model")


@pytest.mark.parametrize(
    "spellings",
    [
        [
            {},
            {"rope_scaling": None, "head_dim": None, "num_key_value_heads": None},
            {"rope_scaling": {}, "rope_theta": 10000, "head_dim": 4, "rms_norm_eps": 1e-6},
            {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}},
            {"partial_rotary_factor": 1, "rope_interleaved": False, "quantization_config": None},
            {"hidden_size": 8.0, "hidden_act": "swish", "pretraining_tp": 2},
        ],
        [
            {"rope_theta": 500, "rope_scaling": {"type": "llama3", **LLAMA3}},
            {"rope_theta": 500, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
            {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500, **LLAMA3}},
        ],
        [{"torch_dtype": "bfloat16"}, {"dtype": "bfloat16"}],
    ],
)
def test_spellings_give_the_same_ir(folder, spellings):
    texts = {folder.configure(LLAMA | extra).ir("--no-weights") for extra in spellings}
    assert len(texts) == 1
    assert (folder.configure(LLAMA).ir("--no-weights") in texts) == ({} in spellings)


def test_config_saved_by_a_windows_editor(folder):
    clean = folder.configure(LLAMA).ir("--no-weights")
    text = json.dumps(LLAMA, indent=2).replace("\n", "\r\n")
    (folder.path / "config.json").write_text(text, encoding="utf-8-sig")
    assert folder.ir("--no-weights") == clean


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "'model_type' is missing"),
        ({"model_type": "bert"}, "'model_type' is \"bert\", which is not supported"),
        (LLAMA | {"hidden_size": "8"}, "'hidden_size' must be an integer"),
        (LLAMA | {"num_attention_heads": 0}, "'num_attention_heads' must be an integer"),
        (LLAMA | {"num_hidden_layers": 10**9}, "from 1 to 1024, but is 1000000000"),
        (LLAMA | {"num_key_value_heads": 3}, "multiple of 'num_key_value_heads' (3)"),
        (LLAMA | {"num_attention_heads": 16}, "'hidden_size' (8) must be a multiple"),
        (LLAMA | {"head_dim": 3}, "'head_dim' must be even"),
        (LLAMA | {"rms_norm_eps": -1}, "'rms_norm_eps' must be a positive number"),
        (LLAMA | {"mlp_bias": "no"}, "'mlp_bias' must be true or false"),
        (LLAMA | {"hidden_act": "mish"}, "'hidden_act' is \"mish\""),
        (LLAMA | {"rope_scaling": {"type": "dynamic"}}, "'rope_scaling.type' is \"dynamic\""),
        (LLAMA | {"rope_parameters": {"rope_type": "axial"}}, "'rope_parameters.rope_type' is"),
        (LLAMA | {"rope_scaling": {"type": "linear"}}, "'rope_scaling.factor' is missing"),
        (LLAMA | {"rope_scaling": 2}, "'rope_scaling' must be an object"),
        (LLAMA | {"partial_rotary_factor": 0.5}, "'partial_rotary_factor' is 0.5"),
        (LLAMA | {"quantization_config": {"quant_method": "hqq"}}, 'quant_method\' is "hqq"'),
        (LLAMA | {"eos_token_id": ["</s>"]}, "'eos_token_id' must be an integer or a list"),
        (GPT2 | {"add_cross_attention": True}, "'add_cross_attention' is true"),
        (GPT2 | {"n_head": 3}, "'n_embd' (8) must be a multiple of 'n_head' (3)"),
        (GPT2 | {"n_embd": 2**20}, "heads of size 524288"),
        ([], "expected a JSON object"),
    ],
)
def test_bad_setting(folder, config, message):
    error = folder.configure(config).error("--no-weights")
    assert "config.json" in error
    assert message in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"model_type": ', "invalid JSON"),
        (json.dumps(LLAMA).encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested more than 64 levels"),
        (b" " * (33 << 20), "the limit of 32 MiB"),
    ],
    ids=["cut", "utf-16", "deep", "large"],
)
def test_bad_json(folder, content, message):
    (folder.path / "config.json").write_bytes(content)
    assert re.search(f"config.json.*{message}", folder.error())


def test_brackets_in_strings_are_not_nesting(folder):
    assert "@forward" in folder.configure(LLAMA | {"note": '\\"' + "[" * 99}).ir("--no-weights")


def entry(shape, offsets):
    return {"dtype": "F32", "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"<!DOCTYPE html><html>", "not a safetensors file"),
        (b"\x10\0\0", "cut off"),
        (tensor_files.pack({"a": entry([2], [0, 8])})[:20], "cut off"),
        (tensor_files.pack({"a": entry([2], [0, 8])}, bytes(7)), "cut off"),
        (struct.pack("<Q", 2**63) + b"{}", "the limit of 32 MiB"),
        (tensor_files.pack(b'{"a":' * 1000), "nested more than"),
        (tensor_files.pack({"a": 1}), "'a' needs a dtype"),
        (tensor_files.pack({"a": entry([2], [8, 0])}), "invalid data_offsets"),
        (tensor_files.pack({"a": entry([-1], [0, 4])}), "negative size"),
        (tensor_files.pack({"a": entry([2**20, 2**20], [0, 0])}), "does not fit"),
        (tensor_files.pack({"a": entry([2**32, 2**32], [0, 0])}), r"limit of 2\^40 elements"),
        (tensor_files.pack({"a": entry([2**62, 2**62, 0], [0, 0])}), r"limit of 2\^40 elements"),
        (tensor_files.pack({"a": entry([1] * 17, [0, 4])}), "limit of 16 axes"),
        (tensor_files.pack({"a": entry([1], [2.0**63, 4])}), "'a' needs a dtype"),
        (tensor_files.pack({"a": entry([2], [0, 8]), "b": entry([2], [4, 12])}), "overlaps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_file(folder, content, message):
    folder.configure(LLAMA).weights.write_bytes(content)
    assert re.search(f"model.safetensors.*{message}", folder.error())


def test_too_many_tensors(folder):
    header = dict.fromkeys(range(2**18 + 1), entry([0], [0, 0]))
    folder.configure(LLAMA).weights.write_bytes(tensor_files.pack(header))
    assert "model.safetensors': the tensors exceed the limit of 262144" in folder.error()


def test_a_shard_with_many_spellings_is_opened_once(folder):
    tensors = folder.tensors()
    tensor_files.save(folder.path / "part", tensors)
    folder.index({f"x{i}": "./" * i + "part" for i in range(99)} | dict.fromkeys(tensors, "part"))
    run(["prlimit", "--nofile=32", BIN / "llm-translate", "--import-model", folder.path])


def test_damaged_headers_never_crash(folder, rng):
    whole = folder.save(folder.tensors()).weights.read_bytes()
    # The brace that closes the header is gone, so each of these is an error.
    end = 8 + struct.unpack_from("<Q", whole)[0]
    for _ in range(30):
        damaged = bytearray(whole)
        damaged[end - 1] = ord(" ")
        damaged[rng.integers(end - 1)] = rng.integers(256)
        folder.weights.write_bytes(damaged)
        assert "model.safetensors" in folder.error()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (None, "is missing"),
        (np.ones(9, np.float32), "has shape [9], but config.json implies [8]"),
        (np.ones(8, np.int8), "is I8; expected F32, F16 or BF16"),
    ],
)
def test_bad_tensor(folder, tensor, message):
    tensors = folder.tensors() | {NORM: tensor}
    folder.save({name: array for name, array in tensors.items() if array is not None})
    assert f"tensor '{NORM}' {message}" in folder.error()


def test_missing_files(folder):
    assert "config.json': the file is missing" in folder.error()
    assert "there is no model.safetensors" in folder.configure(LLAMA).error()
    folder.index({NORM: "part-2.safetensors"})
    assert "part-2.safetensors': the file is missing" in folder.error()


def test_shards_stay_in_the_folder_but_may_be_links(folder, tmp_path):
    tensors = folder.tensors()
    blob = tensor_files.save(tmp_path / "blob", tensors)
    for shard in ["../blob", "a/../../blob", str(blob)]:
        folder.index(dict.fromkeys(tensors, shard))
        assert "not a file inside the folder" in folder.error()
    (folder.path / "part.safetensors").symlink_to("../blob")
    folder.index(dict.fromkeys(tensors, "part.safetensors"))
    assert folder.names() == set(tensors)


@pytest.mark.parametrize(("config", "prefix"), [(LLAMA, "model."), (GPT2, "transformer.")])
def test_names_with_and_without_a_prefix(folder, config, prefix):
    tensors = folder.tensors(config)
    bare = {name.removeprefix(prefix): array for name, array in tensors.items()}
    assert set(bare) != set(tensors)
    for names in (tensors, bare):
        assert folder.save(names | {"h.0.attn.bias": np.ones(3, np.int8)}).names() == set(names)


def test_tied_head(folder):
    tensors = folder.tensors(LLAMA | {"tie_word_embeddings": True})
    embedding, head = "model.embed_tokens.weight", "lm_head.weight"
    table = tensors.pop(embedding)
    for stored, used in [
        ({embedding: table}, {embedding}),
        ({head: table}, {head}),
        ({embedding: table, head: table}, {embedding}),
        ({embedding: table, head: 2 * table}, {embedding, head}),
    ]:
        assert folder.save(tensors | stored).names() == set(tensors) | used


def test_end_tokens_come_from_both_files(folder):
    folder.configure(LLAMA | {"eos_token_id": 2})
    (folder.path / "generation_config.json").write_text('{"eos_token_id": [7, 2, 9, 50256]}')
    assert "end_tokens = [2, 7, 9]" in folder.ir("--no-weights")


def test_max_seq_len(folder):
    folder.configure(LLAMA)
    assert "max_seq_len = 2048" in folder.ir("--no-weights")
    assert "max_seq_len = 768" in folder.ir("--no-weights", "--max-seq-len", 768)
    assert "max-seq-len must be from 1" in folder.error("--no-weights", "--max-seq-len", 0)
    longer = ["--no-weights", "--max-seq-len", 4096]
    result = tool("llm-translate", "--import-model", folder.path, *longer)
    assert "exceeds the 2048 positions" in result.stderr
    assert "must be from 1 to 1024" in folder.configure(GPT2).error(*longer)


def test_failure_keeps_the_output(folder, tmp_path):
    output = tmp_path / "100%.mlir"
    folder.configure(LLAMA).ir("--no-weights", "-o", output)
    before = output.read_text()
    folder.error("-o", output)
    assert output.read_text() == before
    assert set(tmp_path.iterdir()) == {folder.path, output}


def test_any_folder_name(tmp_path, compile_model):
    folder = Folder(tmp_path / 'my "modèle" \\ $HOME')
    tensors = Folder(tmp_path / "plain").tensors()
    folder.configure(LLAMA).save(tensors)
    (folder.path / "tokenizer.json").write_text("{}")
    bundle = compile_model(folder.path, "q0f32")
    # With all weights 1, each logit sums eight normalized ones.
    np.testing.assert_allclose(bundle.logits([1]), np.full((1, 16), 8), rtol=1e-5)
    assert (bundle.folder / "tokenizer.json").read_text() == "{}"


@pytest.mark.parametrize(
    "config",
    [
        checkpoints.llama(
            hidden_act="gelu",
            rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0},
        ),
        checkpoints.gpt2(
            activation_function="relu",
            n_inner=80,
            scale_attn_by_inverse_layer_idx=True,
            tie_word_embeddings=False,
        ),
        checkpoints.gpt2(activation_function="gelu_fast", scale_attn_weights=False),
    ],
    ids=["linear-rope", "gpt2-scaled-by-layer", "gpt2-unscaled"],
)
def test_rare_settings_match_transformers(config, tmp_path, compile_model):
    folder = checkpoints.save(config, tmp_path / "model")
    tokens = checkpoints.random_tokens(40)
    actual = compile_model(folder, "q0f32").logits(tokens)
    assert relative_l2(actual, checkpoints.logits(folder, tokens)) < 1e-4
