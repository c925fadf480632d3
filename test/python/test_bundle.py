"""`llm-translate --emit-bundle`: stored weights and linking."""

import ctypes
import json
import struct

import ml_dtypes
import numpy as np
import pytest

import tensor_files
from emitting import IDENTITY, TYPES, contents, emit, load, lower, stored, type_of
from harness import Bundle, run, tool
from oracles import SCHEMES, relative_l2, round_trip


def quantized_of(name, weight, scheme, definition):
    """A function that gives the values of `weight`, which `definition` defines as %w."""
    rows, columns = weight.shape
    quantized, result = f"!llm.quantized<{rows}x{columns}, {scheme}>", f"tensor<?x{columns}xf32>"
    return f"""
    func.func @{name}(%ids: tensor<?xi32>) -> {result} {{
      {definition}
      %q = llm.quantize %w : {type_of(weight)} -> {quantized}
      %y = llm.embedding %q, %ids : {quantized}, tensor<?xi32> -> {result}
      return %y : {result}
    }}"""


def all_rows(bundle, name, weight):
    return bundle.call(name, np.arange(len(weight), dtype=np.int32))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_stored_weights_have_the_reference_bits(scheme, rng, tmp_path, compile_mlir):
    weights = {}
    for name, shape in [("f32", (37, 100)), ("f16", (16, 33)), ("bf16", (130, 64))]:
        weight = rng.normal(size=shape) * 10.0 ** rng.uniform(-3, 2, size=(shape[0], 1))
        weight[1] = 0
        weight[2] = rng.integers(-16, 17, size=shape[1]) / 2  # Ties, and peaks of both signs.
        weights[name] = weight.astype(TYPES[name])
    file = tensor_files.save(tmp_path / "w.safetensors", weights)
    bundle = compile_mlir(
        "".join(quantized_of(n, w, scheme, load(file, n, w)) for n, w in weights.items())
    )
    assert len(bundle.manifest["weights"]) == len(weights)
    for name, weight in weights.items():
        np.testing.assert_array_equal(all_rows(bundle, name, weight), round_trip(weight, scheme))


def test_views_that_cross_chunks(rng, tmp_path, compile_mlir):
    whole = rng.normal(size=(1100, 2500)).astype(np.float32)
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": whole})
    part = whole[3:1093, 7:2407:2]
    source, sliced, transposed = type_of(whole), type_of(part), type_of(part.T)
    view = f"""{load(file, "w", whole, "%whole")}
      %part = tensor.extract_slice %whole[3, 7] [1090, 1200] [1, 2] : {source} to {sliced}
      %empty = tensor.empty() : {transposed}
      %w = linalg.transpose ins(%part : {sliced}) outs(%empty : {transposed}) permutation = [1, 0]
    """
    results = f"{transposed}, {sliced}, {source}"
    bundle = compile_mlir(
        f"func.func @plain() -> ({results}) {{ {view} return %w, %part, %whole : {results} }}"
        + quantized_of("wide", part.T, "q0f32", view)
        + quantized_of("narrow", part.T, "q4_0", view)
    )
    for actual, expected in zip(bundle.call("plain"), [part.T, part, whole], strict=True):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(all_rows(bundle, "wide", part.T), part.T)
    np.testing.assert_array_equal(all_rows(bundle, "narrow", part.T), round_trip(part.T, "q4_0"))


def test_constants(rng, compile_mlir):
    weight = rng.normal(size=(5, 40)).astype(np.float32)
    data = weight.tobytes().hex()
    cases = {
        "dense": (f'dense<"0x{data}">', weight),
        "resource": ("dense_resource<blob>", weight),
        "splat": ("dense<0.3>", np.full_like(weight, 0.3)),
    }
    source = "".join(
        quantized_of(name, weight, "q8_0", f"%w = arith.constant {value} : {type_of(weight)}")
        for name, (value, _) in cases.items()
    )
    source += f'{{-# dialect_resources: {{ builtin: {{ blob: "0x04000000{data}" }} }} #-}}'
    bundle = compile_mlir(source)
    for name, (_, values) in cases.items():
        np.testing.assert_array_equal(all_rows(bundle, name, weight), round_trip(values, "q8_0"))


def test_matmuls_with_every_transposition(rng, tmp_path, compile_mlir):
    x, w, initial = (rng.normal(size=s).astype(np.float32) for s in [(3, 40), (20, 40), (3, 20)])
    file = tensor_files.save(tmp_path / "w.safetensors", {"n, k": w, "k, n": w.T})
    cases = [
        {a[0]: a[1], b[0]: b[1], c[0]: c[1]}
        for a in [("m, k", x), ("k, m", x.T)]
        for b in [("n, k", w), ("k, n", w.T)]
        for c in [("m, n", initial), ("n, m", initial.T)]
    ]
    source = ""
    for index, case in enumerate(cases):
        a, b, c = map(type_of, case.values())
        maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in case)
        source += f"""func.func @f{index}(%x: {a}, %initial: {c}) -> {c} {{
          {load(file, *list(case.items())[1])}
          %y = linalg.matmul indexing_maps = [{maps}]
              ins(%x, %w : {a}, {b}) outs(%initial : {c}) -> {c}
          return %y : {c} }}"""
    bundle = compile_mlir(source, passes=["--llm-quantize-weights=scheme=q4_0 activations=f32"])
    expected = initial + x @ round_trip(w, "q4_0").T
    for index, case in enumerate(cases):
        a, _, c = case.values()
        actual = bundle.call(f"f{index}", a, c)
        assert relative_l2(actual if "m, n" in case else actual.T, expected) < 1e-5


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_only_finite_weights_pass(dtype, rng, tmp_path):
    file, dtype = tmp_path / "w.safetensors", TYPES[dtype]
    weight = np.full((3, 7), -ml_dtypes.finfo(dtype).max, dtype)
    lowered = lower(stored(file, weight))
    emit(lowered, tmp_path / "bundle")
    for value, index in [(np.nan, 20), (np.inf, 0), (-np.inf, rng.integers(21))]:
        bad = weight.copy()
        bad.flat[index] = value
        tensor_files.save(file, {"w": bad})
        error = emit(lowered, tmp_path / "bundle", status=1).stderr
        assert "w.safetensors': tensor 'w' holds a NaN or an infinity" in error


@pytest.mark.parametrize("scheme", ["q0f16", "q4_0", "q8_0", "q4f16_1", "e4m3_e4m3_f16"])
def test_quantizing_hides_no_nan(scheme, tmp_path):
    file, weight = tmp_path / "w.safetensors", np.ones((17, 33), np.float32)
    weight[-1, -1] = np.nan
    tensor_files.save(file, {"w": weight})
    lowered = lower(quantized_of("f", weight, scheme, load(file, "w", weight)))
    assert "tensor 'w' holds a NaN" in emit(lowered, tmp_path / "bundle", status=1).stderr


def test_weights_file_and_progress(tmp_path):
    array = np.arange(3_000_001, dtype=np.int32)
    lowered = lower(stored(tmp_path / "w.safetensors", array))
    lines = emit(lowered, tmp_path / "bundle", "--progress").stdout.splitlines()
    data = (tmp_path / "bundle" / "weights.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    size = len(data) - start
    assert start % 4096 == size % 64 == 0
    assert json.loads(data[8:start]) == {
        "w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}
    }
    assert data[start:] == array.tobytes().ljust(size, b"\0")
    assert len(lines) > 1
    assert lines[-1] == f"progress {len(data)} {len(data)}"


def test_file_that_changed_or_went(tmp_path):
    file, folder = tmp_path / "w.safetensors", tmp_path / "bundle"
    lowered = lower(stored(file, np.ones(4, np.float32)))
    tensor_files.save(file, {"w": np.ones(5, np.float32)})
    assert "'w' is F32 [5], but tensor<4xf32> is expected" in emit(lowered, folder, status=1).stderr
    file.unlink()
    assert "the file is missing" in emit(lowered, folder, status=1).stderr
    emit(lowered, folder, "--no-weights")
    manifest = Bundle(folder).manifest
    assert manifest["weights_file"] is None
    assert manifest["weights"] == [{"name": "w", "bytes": 64, "shape": [4], "dtype": "f32"}]


@pytest.mark.parametrize("action", ["--emit-bundle", "--emit-llvm", "--emit-object"])
def test_input_must_be_lowered(action, tmp_path):
    for source, message in [(IDENTITY, "--llm-lower-to-cpu first"), ("no", "not valid MLIR")]:
        result = tool("llm-translate", action, "-", "-o", tmp_path / "o", stdin=source, status=1)
        assert message in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("triple", "machine"),
    [("x86_64-linux-gnu", 62), ("aarch64-linux-gnu", 183), ("riscv64-linux-gnu", 243)],
)
def test_any_target_links_alone_and_has_the_same_weights(triple, machine, rng, tmp_path):
    config = {"model_type": "gpt2", "n_embd": 32, "n_head": 2, "n_layer": 1, "vocab_size": 40}
    (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    model = tool("llm-translate", "--import-model", tmp_path, "--no-weights").stdout
    target = f"--llm-detect-target=target={triple}"
    emit(lower(model, target, "--llm-quantize-weights"), tmp_path / "model", "--no-weights")
    library = tmp_path / "model" / "model.so"
    assert struct.unpack_from("<H", library.read_bytes(), 18) == (machine,)
    assert run(["nm", "--undefined-only", library]).stdout == ""

    weight = rng.normal(size=(20, 50)).astype(np.float16)
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": weight})
    source = quantized_of("f", weight, "q4f16_0", load(file, "w", weight))
    emit(lower(source, target), tmp_path / "cross")
    emit(lower(source), tmp_path / "native")
    cross, native = contents(tmp_path / "cross"), contents(tmp_path / "native")
    assert cross["weights.safetensors"] == native["weights.safetensors"]


def with_functions(functions):
    """A lowered module that also holds `functions` of the LLVM dialect."""
    return lower(IDENTITY).rstrip().removesuffix("}") + functions + "}"


def test_undefined_symbol_is_named(tmp_path):
    lowered = with_functions("""
      llvm.func @elsewhere()
      llvm.func @g() { llvm.call @elsewhere() : () -> () llvm.return }""")
    assert "undefined symbol: elsewhere" in emit(lowered, tmp_path / "bundle", status=1).stderr


def test_memory_functions(rng, tmp_path):
    sources = {"memcpy": "!llvm.ptr", "memmove": "!llvm.ptr", "memset": "i8"}
    functions = "".join(
        f"""llvm.func @call_{name}(%to: !llvm.ptr, %from: {source}, %bytes: i64) {{
          "llvm.intr.{name}"(%to, %from, %bytes) <{{isVolatile = false}}>
              : (!llvm.ptr, {source}, i64) -> ()
          llvm.return }}"""
        for name, source in sources.items()
    )
    emit(with_functions(functions), tmp_path / "bundle")
    library = ctypes.CDLL(str(tmp_path / "bundle" / "model.so"))
    for size in range(200):
        to, start = map(int, rng.integers(100, size=2))
        actual = rng.integers(256, size=1000, dtype=np.uint8)
        expected, base = actual.copy(), actual.ctypes.data
        for name, offset, source, values in [
            ("memmove", to, base + start, expected[start : start + size].copy()),
            ("memcpy", 300 + to, base + 800, expected[800 : 800 + size]),
            ("memset", 600, to, to),
        ]:
            library[f"call_{name}"](*map(ctypes.c_void_p, [base + offset, source, size]))
            expected[offset : offset + size] = values
        np.testing.assert_array_equal(actual, expected)


def test_describe_host(compile_mlir):
    host = json.loads(tool("llm-translate", "--describe-host").stdout)
    target = compile_mlir(IDENTITY).manifest["target"]
    assert all(target[key] == host[key] for key in ("triple", "cpu", "features"))
    assert set(SCHEMES) <= set(host["schemes"])
    assert "host" in host["targets"]
    gpus = ["vulkan", "vulkan:baseline", "metal", "opencl", "cuda", "nvidia/nvidia-h100"]
    assert host["devices"] == ["cpu", *gpus]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give one action"),
        (["--emit-llvm", "--emit-object"], "give one action"),
        (["--import-model"], "needs a model's folder"),
        (["--emit-bundle"], "needs a folder"),
        (["--emit-llvm", "--max-seq-len=8"], "applies only to --import-model"),
    ],
)
def test_usage_errors(flags, message):
    assert message in tool("llm-translate", *flags, status=1).stderr


def test_llvm_ir_and_object_export_the_entry_points(tmp_path):
    lowered, file = lower(IDENTITY), tmp_path / "model.o"
    assert "@llm_entry_f(" in tool("llm-translate", "--emit-llvm", stdin=lowered).stdout
    tool("llm-translate", "--emit-object", "-o", file, stdin=lowered)
    assert run(["nm", "--extern-only", "-j", file]).stdout == "llm_entry_f\n"
