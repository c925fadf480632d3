"""llm-run --profile, --dump-ir, and the figures of llmc inspect."""

import json
import math
import re

import numpy as np
import pytest

import harness
from checkpoints import random_tokens
from op_suite import normal
from tiny_models import MODELS

CONFIG, _ = MODELS["llama"]
HIDDEN, INNER, LAYERS = CONFIG.hidden_size, CONFIG.intermediate_size, CONFIG.num_hidden_layers
KV = CONFIG.num_key_value_heads * CONFIG.head_dim
LAYER_WEIGHTS = HIDDEN * (2 * HIDDEN + 2 * KV + 3 * INNER)
HEAD_WEIGHTS = HIDDEN * CONFIG.vocab_size
LAYER = """
func.func @f(%x: tensor<?x64xf32>, %w: tensor<32x64xf32>) -> tensor<?x32xf32> {
  %q = llm.quantize %w : tensor<32x64xf32> -> !llm.quantized<32x64, q8_0>
  %y = llm.quantized_matmul %x, %q
      : tensor<?x64xf32>, !llm.quantized<32x64, q8_0> -> tensor<?x32xf32> loc("a \\22layer\\22")
  return %y : tensor<?x32xf32>
}"""


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiled")
    options = ["--quantization", "q4_0", "--dump-ir", folder / "ir"]
    harness.llmc("compile", checkpoint("llama"), *options, "-o", folder / "bundle")
    return harness.Bundle(folder / "bundle")


def read_trace(file, category):
    return [e for e in json.loads(file.read_text())["traceEvents"] if e["cat"] == category]


def test_work_of_a_model(model, tmp_path):
    trace, tokens = tmp_path / "trace.json", random_tokens(12)
    logits = model.using(f"--profile={trace}").logits(tokens, decode_from=10)
    np.testing.assert_array_equal(logits, model.logits(tokens, decode_from=10))

    kernels = [event["args"] for event in read_trace(trace, "kernel")]
    assert {"embedding", "layer 0", "layer 1", "head"} == {k["location"] for k in kernels}
    products = [k for k in kernels if "matmul" in k["ops"]]
    assert sum(k["macs"] for k in products) == 12 * (LAYERS * LAYER_WEIGHTS + HEAD_WEIGHTS)
    # The head of the last token: 4.5 bits a weight, the norm's weight, a row in and a row out.
    assert products[-1]["bytes"] == HEAD_WEIGHTS * 4.5 / 8 + 4 * (2 * HIDDEN + CONFIG.vocab_size)

    attentions = [k for k in kernels if k["ops"] == "attention" and k["location"] == "layer 1"]
    assert [k["rows"] for k in attentions] == [10, 1, 1]
    assert [k["macs"] for k in attentions] == [2 * HIDDEN * n for n in (sum(range(11)), 11, 12)]
    assert attentions[2]["bytes"] - attentions[1]["bytes"] == 2 * KV * 2


def test_table_agrees_with_the_trace(model, tmp_path):
    trace = tmp_path / "trace.json"
    result = model.run("--benchmark", "--json", "--prefill=40", "--decode=3", "--profile", trace)
    assert json.loads(result.stdout)["decode_tokens_per_s"] > 0
    kernels, calls = read_trace(trace, "kernel"), read_trace(trace, "call")
    for kernel in kernels:
        assert any(0 <= kernel["ts"] - c["ts"] <= c["dur"] - kernel["dur"] for c in calls)

    _, *rows, rest = map(str.split, result.stderr.splitlines())
    assert rest[2:] == ["outside", "kernels"]
    assert sum(float(row[1].rstrip("%")) for row in [*rows, rest]) == pytest.approx(100, abs=2)
    assert sum(int(row[2]) for row in rows) == len(kernels)
    for milliseconds, _, _, count, bandwidth, rate, name, *_ in rows:
        runs = [k for k in kernels if k["name"] == name]
        runs = [k for k in runs if (k["args"]["rows"] > 1) == (int(count) > 1)]
        nanoseconds = 1e3 * sum(k["dur"] for k in runs)
        assert float(milliseconds) == pytest.approx(nanoseconds / 1e6, abs=1e-3)
        for printed, key in ((bandwidth, "bytes"), (rate, "macs")):
            expected = sum(k["args"][key] for k in runs) / nanoseconds
            assert float(printed) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("device", ["cpu", "vulkan:baseline"])
def test_function(device, compile_mlir, rng, tmp_path):
    bundle, trace = compile_mlir(LAYER, device=device), tmp_path / "trace.json"
    inputs = normal(rng, (5, 64)), normal(rng, (32, 64))
    profiled = bundle.using(f"--profile={trace}").call("f", *inputs)
    np.testing.assert_array_equal(profiled, bundle.call("f", *inputs))
    quantize, product = (event["args"] for event in read_trace(trace, "kernel"))
    assert (quantize["location"], quantize["bytes"]) == ("<stdin>:3", 32 * 64 * (4 + 8.5 / 8))
    assert (product["location"], product["macs"]) == ('a "layer"', 5 * 32 * 64)


def test_a_failed_run_keeps_the_old_trace(model, tmp_path):
    trace = tmp_path / "trace.json"
    trace.write_text("old")
    model.run("--profile", trace, "--generate", "--tokens", CONFIG.vocab_size, status=1)
    assert trace.read_text() == "old"


def test_dumps_name_layers_and_end_in_the_bundle(model, tmp_path):
    dumps = sorted((model.folder.parent / "ir").iterdir())
    stages = [re.fullmatch(r"\d\d-(.+)\.mlir", file.name)[1] for file in dumps]
    assert stages[:3] == ["input", "llm-detect-target", "llm-quantize-weights"]
    assert {"llm-form-kernels", "convert-llm-to-vector", "llm-convert-to-llvm"} <= set(stages)
    assert all('loc("layer 1")' in file.read_text() for file in dumps)

    harness.tool("llm-translate", "--emit-bundle", dumps[-1], "-o", tmp_path / "bundle")
    assert harness.Bundle(tmp_path / "bundle").manifest["code"] == model.manifest["code"]


def test_inspect(model):
    lines = harness.llmc("inspect", model.folder).stdout.splitlines()
    facts = dict(re.split(r"  +", line, maxsplit=1) for line in lines)
    matrices, norms = LAYERS * LAYER_WEIGHTS + 2 * HEAD_WEIGHTS, (2 * LAYERS + 1) * HIDDEN
    bits = 4.5 * matrices + 32 * norms
    assert facts["Bits a weight"] == f"{bits / (matrices + norms):.2f} (q4_0 4.50, f32 32.00)"
    cache = LAYERS * 2 * KV * 2
    megabytes = (bits / 8 + cache * CONFIG.max_position_embeddings) / 1e6
    assert math.isclose(float(facts["Memory needed"].split()[0]), megabytes, abs_tol=0.05)
    assert f"{cache:,} bytes" in facts["Memory needed"]


def test_inspect_says_what_is_emulated(compile_mlir):
    source = """
    func.func @f(%x: tensor<?xf16>) -> tensor<?xf16> {
      %y = arith.mulf %x, %x : tensor<?xf16>
      return %y : tensor<?xf16>
    }"""
    for type_, expected in (
        ("f16", "f16 for vulkan:baseline: arithmetic in f32"),
        ("f32", "nothing"),
    ):
        bundle = compile_mlir(source.replace("f16", type_), device="vulkan:baseline")
        assert re.search(f"Emulated +{expected}", harness.llmc("inspect", bundle.folder).stdout)


def test_inspect_says_that_fp8_weights_are_emulated(checkpoint, tmp_path):
    options = ["--quantization", "e4m3_e4m3_f16", "--device", "vulkan:baseline", "--no-weights"]
    harness.llmc("compile", checkpoint("llama"), *options, "-o", tmp_path / "bundle")
    assert "f8E4M3FN weights: inline" in harness.llmc("inspect", tmp_path / "bundle").stdout
