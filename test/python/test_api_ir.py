"""Parsing, transforming and building modules from Python."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.nn import functional

import checkpoints
import harness
import llm_dialect as llm
from oracles import relative_l2, round_trip

EXAMPLE = harness.ROOT / "examples" / "attention.mlir"


def test_a_module_prints_as_llm_opt_prints_it():
    module = llm.Module.read(EXAMPLE)
    text = str(module)
    assert text.strip() == harness.tool("llm-opt", EXAMPLE).stdout.strip()
    assert str(llm.Module.parse(text)) == str(llm.Module.parse(module.to_bytecode())) == text
    assert str(EXAMPLE) in module.to_text(locations=True)


@pytest.mark.parametrize("form", ["{}", "builtin.module({})"])
def test_a_pipeline_gives_a_new_module(form):
    module = llm.Module.read(EXAMPLE)
    result = module.run(form.format("convert-llm-to-linalg,func.func(cse)"))
    expected = harness.tool("llm-opt", EXAMPLE, "--convert-llm-to-linalg", "--cse").stdout
    assert str(result).strip() == expected.strip()
    assert "llm.attention" in str(module)


def test_diagnostics_are_exceptions(capfd):
    with pytest.raises(llm.CompileError) as caught:
        llm.Module.parse("func.func private @f()\nfunc.func private @f()", name="twice.mlir")
    error, note = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (error.severity, error.location) == ("error", "twice.mlir:2:1")
    assert (note.severity, note.location) == ("note", "twice.mlir:1:1")
    assert str(caught.value).startswith("twice.mlir:2:1: error: redefinition")

    module = llm.Module.read(EXAMPLE)
    with pytest.raises(llm.CompileError, match="no-such-pass"):
        module.run("no-such-pass")
    with pytest.raises(llm.CompileError, match="runs on a module"):
        module.run("func.func(llm-lower-to-cpu)")
    with pytest.raises(llm.CompileError, match="toaster"):
        module.run("convert-llm-to-linalg,llm-detect-target{target=toaster}")
    assert "llm.attention" in str(module.run("cse"))
    with pytest.raises(llm.CompileError):
        llm.Module.parse(module.to_bytecode()[:200])
    with pytest.raises(llm.Error, match="still has"):
        module.emit()
    assert capfd.readouterr().err == ""


def test_warnings_are_pythons(checkpoint):
    with pytest.warns(llm.CompileWarning, match="exceeds") as caught:
        module = llm.Module.import_model(checkpoint("llama"), max_seq_len=1 << 20)
    assert [str(d) for d in module.diagnostics] == [str(caught[0].message)]
    assert caught[0].filename == __file__


def test_threads_keep_their_own_diagnostics():
    module = llm.Module.read(EXAMPLE)

    def message(index):
        with pytest.raises(llm.CompileError) as caught:
            module.run(f"canonicalize,llm-detect-target{{target=toaster{index}}}")
        (diagnostic,) = caught.value.diagnostics
        return diagnostic.message

    with ThreadPoolExecutor(4) as pool:
        assert all(f"toaster{i}" in text for i, text in enumerate(pool.map(message, range(20))))


def test_ctrl_c_stops_a_pipeline(ctrl_c):
    body = "".join(f"%{i + 1} = math.sin %{i} : f32\n" for i in range(20_000))
    module = llm.Module.parse(f"func.func @f(%0: f32) -> f32 {{ {body} return %20000 : f32 }}")
    with ctrl_c():
        module.run(",".join(["canonicalize"] * 10_000))
    assert "math.sin" in str(module.run("cse"))


def test_an_imported_model_compiles(checkpoint):
    folder = checkpoint("llama")
    module = llm.Module.import_model(folder, max_seq_len=64)
    model = llm.Model(module.compile(options=llm.Options(quantization="q0f32")))
    tokens = checkpoints.random_tokens(9)
    expected = checkpoints.logits(folder, tokens, "q0f32")
    assert relative_l2(model.sequence(tokens).logits(9), expected) < 1e-4
    assert model.max_seq_len == 64


def test_a_bundle_for_another_machine_is_written_and_not_loaded(tmp_path):
    bundle = llm.Module.read(EXAMPLE).compile(tmp_path / "out", llm.Options(target="macos"))
    assert (tmp_path / "out" / "model.dylib").is_file()
    with pytest.raises(llm.Error, match="apple"):
        bundle["layer"]


def test_a_built_layer_matches_pytorch(rng, tmp_path):
    table, matrix = rng.standard_normal((2, 64, 64), np.float32) / 4
    gain = rng.standard_normal(64).astype(ml_dtypes.bfloat16)
    file, name = tmp_path / 'a "file" \\.safetensors', 'a "name" \\'
    safetensors.numpy.save_file({name: matrix}, file)

    b = llm.Builder()
    ids, *places = b.function("layer", "tensor<?xi32>", "tensor<1x2xi32>", *["tensor<?xi32>"] * 2)
    x = b.embedding(b.constant(table), ids)
    weight = b.quantize(b.weight(file, name, "tensor<64x64xf32>"), "q8_0")
    v = b.split_heads(b.quantized_matmul(b.rms_norm(x, b.constant(gain), epsilon=1e-5), weight), 2)
    q = b.rope(v, places[2], base=100)
    cache = b.kv_append(b.kv_create(4, 2, 32, "f32", page_size=16), places, q, v)
    cached = b.attention(q, cache=cache, places=places, scale=0.25)
    plain = b.attention(q, *b.kv_read(cache, places), causal=True, window=3)
    total = b.op("arith.addf", x, b.merge_heads(cached))
    b.returns(b.layer_norm(total, b.constant(gain), epsilon=1e-3), plain, b.dequantize(weight))
    assert (weight.shape, plain.shape, x.type) == ((64, 64), (None, 2, 32), "tensor<?x64xf32>")

    tokens, positions = rng.integers(64, size=20, dtype=np.int32), np.arange(20, dtype=np.int32)
    layer = b.finish().compile()["layer"]
    results = layer(tokens, np.int32([[3, 1]]), np.zeros(20, np.int32), positions)

    x, gain = torch.tensor(table[tokens]), torch.tensor(gain.astype(np.float32))
    weight = round_trip(matrix, "q8_0")
    v = functional.rms_norm(x, [64], gain, 1e-5) @ torch.tensor(weight).T
    v = v.view(20, 2, 32).transpose(0, 1)
    angles = torch.outer(torch.arange(20.0), 100 ** -(torch.arange(16) / 16))
    q = torch.complex(*v.chunk(2, -1)) * torch.exp(1j * angles)
    q = torch.cat([q.real, q.imag], -1)
    cached = functional.scaled_dot_product_attention(q, q, v, is_causal=True, scale=0.25)
    band = torch.ones(20, 20, dtype=torch.bool).tril().triu(-2)
    plain = functional.scaled_dot_product_attention(q, q, v, band).transpose(0, 1)
    total = functional.layer_norm(x + cached.transpose(0, 1).flatten(1), [64], gain, eps=1e-3)
    for actual, expected in zip(results, [total, plain, weight], strict=True):
        assert relative_l2(actual, expected) < 1e-5


def test_options_of_built_ops_reach_the_ir():
    b = llm.Builder()
    types = ["tensor<4x2x8xf16>", "tensor<4xi32>", "tensor<4x4xi1>", "tensor<8x16xf32>"]
    q, indices, mask, weight = b.function("f", *types)
    y = b.attention(b.rope(q, indices, frequencies=[0.5], interleaved=True), q, q, mask=mask)
    y = b.merge_heads(b.attention(y, q, q, soft_cap=30))
    y = b.quantized_matmul(y, b.quantize(weight, "q4_0"), activations="int8")
    b.returns(b.split_heads(y, 4), b.kv_copy_pages(b.kv_create(2, 2, 8), indices, indices))
    text = " ".join(str(b.finish()).split())
    expected = ["array<f32: 5.0", "interleaved", "mask(", "soft_cap = 3.0", "activations = int8"]
    for part in [*expected, "tensor<4x4x2xf16>", "llm.kv_copy_pages"]:
        assert part in text


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.rms_norm(x, x, epsilon=1), "llm.rms_norm"),
        (lambda b, x: b.quantize(x, "q9"), "unknown scheme 'q9'"),
        (lambda b, x: b.kv_create(1, 2, 32, page_size=3), "page"),
        (lambda b, x: b.op("llm.nothing", x), "no op 'llm.nothing'"),
        (lambda b, x: b.op("math.exp", x, attributes={"fastmath": "1"}), "cannot have fastmath"),
        (lambda b, x: b.op("llm.attention", x), "llm.attention"),
    ],
)
def test_a_bad_op_is_refused_at_its_line_and_left_out(mistake, message):
    b = llm.Builder()
    (x,) = b.function("f", "tensor<4x32xf32>")
    with pytest.raises(llm.CompileError, match=message) as caught:
        mistake(b, x)
    line = inspect.getsourcelines(mistake)[1]
    assert caught.value.diagnostics[0].location == f"{__file__}:{line}:1"
    b.returns(x)
    assert len(str(b.finish()).strip().splitlines()) == 5


def test_values_stay_in_their_function():
    b = llm.Builder()
    (x,) = b.function("f", "f32")
    with pytest.raises(llm.Error, match="has not been ended"):
        b.finish()
    b.returns(x)
    with pytest.raises(llm.Error, match="no function has been started"):
        b.op("math.exp", x)
    b.function("g")
    with pytest.raises(llm.Error, match="not a value of the function 'g'"):
        b.returns(x)
    del b
    assert x.type == "f32"
