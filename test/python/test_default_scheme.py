"""What `q4` gives each matrix of a model, and what the model then computes."""

import copy
import json
import re

import numpy as np
import pytest
import safetensors.torch
import torch

import checkpoints
import harness
import oracles
from checkpoints import gpt2, llama, random_tokens
from oracles import relative_l2
from tiny_models import EXACT, INT8

SMOL = {
    "model_type": "llama",
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
}
PYTHIA = {
    "model_type": "gpt_neox",
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "num_hidden_layers": 6,
    "vocab_size": 50304,
}


def list_matrices(folder, config, options="scheme=q4"):
    """The rows, columns, bits and group size of each distinct matrix."""
    (folder / "config.json").write_text(json.dumps(config))
    source = harness.tool("llm-translate", "--import-model", folder, "--no-weights", "-o", "-")
    text = harness.tool("llm-opt", f"--llm-quantize-weights={options}", stdin=source.stdout).stdout
    text = text.replace("q4_0", "q4g32")
    found = re.findall(r"llm\.quantize .*<(\d+)x(\d+), q(\d)g(\d+)", text)
    return {tuple(map(int, sizes)) for sizes in found}


def test_head_and_values_get_a_fifth_bit(tmp_path):
    assert list_matrices(tmp_path, SMOL) == {
        (49152, 576, 5, 192),
        (576, 576, 4, 192),
        (192, 576, 4, 192),
        (192, 576, 5, 192),
        (1536, 576, 4, 192),
        (576, 1536, 4, 256),
    }


def test_a_table_pays_for_a_large_head(tmp_path):
    assert list_matrices(tmp_path, PYTHIA) >= {(50304, 512, 3, 256), (50304, 512, 5, 256)}


def test_a_tied_head_that_is_too_large_keeps_four_bits(tmp_path):
    assert (49152, 576, 4, 192) in list_matrices(tmp_path, SMOL | {"num_hidden_layers": 8})


def test_a_weight_with_two_roles_is_stored_once():
    """It is a tied head in one function, and only a table in another."""
    start = """(%ids: tensor<?xi32>, %out: tensor<?x16xf32>) -> {} {{
      %w = llm.weight "/w.safetensors" "table" : tensor<16x256xf32>
      %x = llm.embedding %w, %ids : tensor<16x256xf32>, tensor<?xi32> -> tensor<?x256xf32>"""
    source = f"""
    func.func @tied{start.format("tensor<?x16xf32>")}
      %g = llm.weight "/w.safetensors" "gain" : tensor<256xf32>
      %n = llm.rms_norm %x, %g {{epsilon = 1.0e-5 : f32}} : tensor<?x256xf32>, tensor<256xf32>
      %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%n, %w : tensor<?x256xf32>, tensor<16x256xf32>)
          outs(%out : tensor<?x16xf32>) -> tensor<?x16xf32>
      return %y : tensor<?x16xf32>
    }}
    func.func @table{start.format("tensor<?x256xf32>")}
      return %x : tensor<?x256xf32>
    }}"""
    passes = ["--llm-quantize-weights", "--llm-hoist-weights"]
    text = harness.tool("llm-opt", *passes, stdin=source).stdout
    assert re.findall(r'stored_weight<name = "(table[^"]*)"', text) == ["table"]


def test_layers_may_name_it(tmp_path):
    matrices = list_matrices(tmp_path, SMOL, "scheme=q4_0 layers=*.down_proj.*=q4")
    assert {matrix for matrix in matrices if matrix[3] != 32} == {(576, 1536, 4, 256)}


def test_a_balanced_matrix_in_the_source_is_not_reused(compile_mlir):
    source = """func.func @f(%ids: tensor<16xi32>, %gain: tensor<256xf32>)
        -> (tensor<16x256xf32>, tensor<16x256xf32>) {
      %w = arith.constant dense<1.0> : tensor<16x256xf32>
      %b = llm.balance %w, %gain : tensor<16x256xf32>, tensor<256xf32> -> tensor<16x256xf32>
      %q = llm.quantize %b : tensor<16x256xf32> -> !llm.quantized<16x256, q4g256>
      %balanced = llm.dequantize %q : !llm.quantized<16x256, q4g256> -> tensor<16x256xf32>
      %plain = llm.embedding %w, %ids : tensor<16x256xf32>, tensor<16xi32> -> tensor<16x256xf32>
      return %balanced, %plain : tensor<16x256xf32>, tensor<16x256xf32>
    }"""
    bundle = compile_mlir(source, passes=["--llm-quantize-weights"])
    balanced, plain = bundle.call("f", np.arange(16, dtype="i"), np.full(256, 9, "f"))
    np.testing.assert_allclose(balanced, 3, rtol=1e-2)
    np.testing.assert_allclose(plain, 1, rtol=1e-2)


def test_no_width_takes_more_bytes_than_q4_0(rng):
    widths = [*range(32, 1300, 32), *rng.integers(1, 20000, 30)]
    source = "\n".join(
        f"""func.func @f{i}(%ids: tensor<?xi32>) -> tensor<?x{width}xf32> {{
          %w = llm.weight "/w.safetensors" "w{i}" : tensor<16x{width}xf32>
          %y = llm.embedding %w, %ids
              : tensor<16x{width}xf32>, tensor<?xi32> -> tensor<?x{width}xf32>
          return %y : tensor<?x{width}xf32>
        }}"""
        for i, width in enumerate(widths)
    )
    passes = ["--llm-detect-target", "--llm-quantize-weights", "--llm-hoist-weights"]
    passes += ["--llm-form-kernels", "--convert-llm-to-vector"]
    text = harness.tool("llm-opt", *passes, stdin=source).stdout
    sizes = re.findall(r"func\.func @f\d+\(.*tensor<(\d+)xi8>", text)
    for width, size in zip(widths, sizes, strict=True):
        assert int(size) <= 16 * 18 * -(-width // 32), width


def load_quantized(folder, bundle):
    """The checkpoint with the values that the bundle's schemes leave of its matrices."""
    model = copy.deepcopy(checkpoints.load(folder))
    schemes = {weight["name"]: weight.get("scheme") for weight in bundle.manifest["weights"]}
    *_, final_norm = (m for m in model.modules() if "Norm" in type(m).__name__)
    balance = final_norm.weight.abs().clamp(min=1).sqrt().numpy()
    head = model.get_output_embeddings().weight
    for name, weight in model.named_parameters():
        # GPT-2's queries, keys and values are parts of one transposed tensor.
        parts = [name, f"{name}.1", f"{name}.2"] if "c_attn" in name else [name]
        rows = weight.t() if ".c_" in name else weight
        for part, matrix in zip(parts, rows.chunk(len(parts)), strict=True):
            if scheme := schemes.get(part):
                factors = balance if weight is head else 1
                values = oracles.round_trip(matrix.numpy() * factors, scheme) / factors
                matrix.copy_(torch.from_numpy(values))
    return model


@pytest.mark.parametrize(
    ("config", "gain", "options"),
    [
        (llama(hidden_size=192, tie_word_embeddings=True), "model.norm.weight", {}),
        (llama(intermediate_size=352), "model.norm.weight", {"path": "linalg"}),
        (gpt2(), "transformer.ln_f.weight", {}),
    ],
    ids=["tied", "linalg", "gpt2"],
)
def test_model(config, gain, options, compile_model, tmp_path):
    folder = checkpoints.save(config, tmp_path / "model")
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    tensors[gain][:4] = torch.tensor([9, -4, 0, 2.5])
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    default = compile_model(folder, "q4")
    tokens = random_tokens(70)
    expected = load_quantized(folder, default)(torch.tensor([tokens])).logits[0].numpy()
    assert relative_l2(default.logits(tokens, decode_from=61), expected) < INT8
    exact = compile_model(folder, "q4", activations="f32", kv_dtype="f32", **options)
    assert relative_l2(exact.logits(tokens, decode_from=61), expected) < EXACT
