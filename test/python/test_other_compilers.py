"""What convert-llm-to-linalg and convert-llm-to-quant write runs in upstream MLIR and in IREE."""

import re
from pathlib import Path

import iree.compiler
import iree.runtime
import numpy as np
import pytest

import checkpoints
import harness
import tensor_files
from op_suite import assert_close, attend, normal, rope, tensor
from oracles import relative_l2
from test_ops_quantized import SEARCHED, matrix_type, round_trip
from test_ops_search import balance_factors
from tiny_models import EXACT, default_logits

CMAKE_CACHE = (harness.BIN.parent / "CMakeCache.txt").read_text()
LLVM = Path(re.search(r"^MLIR_DIR:\w+=(.*)", CMAKE_CACHE, re.MULTILINE)[1]).resolve().parents[2]
TO_LLVM = """--lower-quant-ops --canonicalize --convert-elementwise-to-linalg
    --one-shot-bufferize=bufferize-function-boundaries --convert-linalg-to-loops
    --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-math-to-libm
    --convert-to-llvm --reconcile-unrealized-casts"""


def type_of(array):
    return tensor(*array.shape, f"{array.dtype.kind}{8 * array.itemsize}")


def constant(array):
    return f'arith.constant dense<"0x{array.tobytes().hex()}"> : {type_of(array)}'


def run_upstream(source, name, inputs):
    """Calls a function with one f32 result in the stock mlir-runner."""
    line = next(line for line in source.splitlines() if f"func.func @{name}(" in line)
    *types, result = re.findall(r"tensor<[^>]*>", line)
    lines = []
    for i, (array, type_) in enumerate(zip(inputs, types, strict=True)):
        lines += [
            f"%c{i} = {constant(array)}",
            f"%x{i} = tensor.cast %c{i} : {type_of(array)} to {type_}",
        ]
    # The runner prints only six digits of a float, so this prints its bits.
    bits = result.replace("f32", "i32")
    main = f"""func.func private @printMemrefI32(tensor<*xi32>)
        func.func @main() {{
          {" ".join(lines)}
          %y = call @{name}({", ".join(f"%x{i}" for i in range(len(types)))})
              : ({", ".join(types)}) -> {result}
          %bits = arith.bitcast %y : {result} to {bits}
          %any = tensor.cast %bits : {bits} to tensor<*xi32>
          call @printMemrefI32(%any) : (tensor<*xi32>) -> ()
          return
        }}"""
    source = source.replace(line, f"{main}\n{line}")
    lowered = harness.run([LLVM / "bin" / "mlir-opt", *TO_LLVM.split()], stdin=source).stdout
    libraries = [f"--shared-libs={LLVM}/lib/libmlir_{c}runner_utils.so" for c in ("", "c_")]
    command = [LLVM / "bin" / "mlir-runner", "--entry-point-result=void", *libraries]
    printed = harness.run(command, stdin=lowered).stdout.partition("data =")[2]
    return np.array(re.findall(r"-?\d+", printed), np.int32).view(np.float32)


def run_iree(source, name, inputs):
    flags = ["--iree-llvmcpu-target-cpu=generic"]
    binary = iree.compiler.compile_str(source, target_backends=["llvm-cpu"], extra_args=flags)
    result = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")[name](*inputs)
    return np.array(result).ravel()


def opt(source, *passes):
    return harness.tool("llm-opt", *passes, stdin=source).stdout


@pytest.mark.parametrize("run", [run_upstream, run_iree])
def test_readme_example(run, rng):
    source = (harness.ROOT / "examples" / "attention.mlir").read_text()
    x, weight, positions = (
        normal(rng, (20, 64)),
        normal(rng, (64, 64)) / 8,
        np.arange(20, dtype="i"),
    )
    inputs = [x, weight, np.int32([[3, 5]]), np.zeros(20, "i"), positions]
    values = (x.astype(np.float64) @ round_trip(weight, "q4_0").T).reshape(-1, 2, 32)
    keys = rope(values, positions, 10000 ** -(np.arange(16) / 16))
    expected = np.stack([attend(keys[t], keys[: t + 1], values[: t + 1]) for t in positions])
    assert_close(run(opt(source, "--convert-llm-to-linalg"), "layer", inputs), expected.ravel())


@pytest.fixture
def linear(tmp_path, rng):
    """A layer with its weight in a file, that weight, and an input."""
    weight, x = normal(rng, (72, 6)), normal(rng, (3, 72))
    weight[:32, 0] = 0
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": weight})
    source = f"""func.func @f(%x: tensor<3x72xf32>) -> tensor<3x6xf32> {{
      %w = llm.weight "{file}" "w" : tensor<72x6xf32>
      %zero = arith.constant dense<0.0> : tensor<3x6xf32>
      %y = linalg.matmul ins(%x, %w : tensor<3x72xf32>, tensor<72x6xf32>)
          outs(%zero : tensor<3x6xf32>) -> tensor<3x6xf32>
      return %y : tensor<3x6xf32>
    }}"""
    return source, weight, x


def quantize(scheme):
    return f"--llm-quantize-weights=scheme={scheme} activations=f32"


@pytest.mark.parametrize("run", [run_upstream, run_iree])
@pytest.mark.parametrize("mode", ["arguments", "resources"])
def test_file_weights(mode, run, linear):
    source, weight, x = linear
    convert = f"--convert-llm-to-linalg=weights={mode}"
    source = opt(source, "--llm-detect-target", quantize("q8_0"), convert)
    actual = run(source, "f", [x, weight] if mode == "arguments" else [x])
    assert_close(actual, (x.astype(float) @ round_trip(weight.T, "q8_0").T).ravel())


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_whole_model_is_upstream_ir(name, checkpoint):
    source = harness.tool("llm-translate", "--import-model", checkpoint(name), "-o", "-").stdout
    convert = "--convert-llm-to-linalg=weights=arguments"
    source = opt(source, "--llm-detect-target", "--llm-quantize-weights", convert)
    parsed = harness.run([LLVM / "bin" / "mlir-opt"], stdin=source).stdout
    assert set(re.findall(r'(?<!")\bllm\.\w+', parsed)) == {"llm.source"}


@pytest.mark.parametrize("scheme", ["q4_0", "q8_0", "q4f32_1", "q3f16_0"])
def test_to_quant_and_back(scheme, linear, compile_mlir):
    source, weight, x = linear
    expected = x.astype(float) @ round_trip(weight.T, scheme).T
    source = opt(source, quantize(scheme), "--convert-llm-to-quant")
    assert "!quant.uniform" in source
    assert "llm." not in source
    assert_close(run_upstream(source, "f", [x]), expected.ravel())

    source = opt(source, "--convert-quant-to-llm", "--llm-normalize-ops", "--llm-hoist-weights")
    assert re.findall(r"= ((?:llm|quant)\.\w+)", source) == ["llm.quantized_matmul"]
    assert_close(compile_mlir(source).call("f", x), expected)


@pytest.mark.parametrize("scheme", SEARCHED)
def test_searched_to_quant(scheme, rng):
    weight, gain = normal(rng, (5, 250)), normal(rng, 250) * 4
    weight[1, :100] = 0
    matrix = matrix_type(5, 250, scheme)
    source = f"""func.func @f() -> tensor<5x250xf32> {{
      %w = {constant(weight)}
      %gain = {constant(gain)}
      %b = llm.balance %w, %gain : tensor<5x250xf32>, tensor<250xf32> -> tensor<5x250xf32>
      %q = llm.quantize %b : tensor<5x250xf32> -> {matrix}
      %y = llm.dequantize %q : {matrix} -> tensor<5x250xf32>
      return %y : tensor<5x250xf32>
    }}"""
    actual = run_upstream(opt(source, "--convert-llm-to-quant"), "f", [])
    np.testing.assert_array_equal(
        actual, round_trip(weight * balance_factors(gain), scheme).ravel()
    )


def test_default_scheme_to_quant_and_back(checkpoint, compile_mlir):
    folder, tokens = checkpoint("llama3-bf16-tied"), checkpoints.random_tokens(5)
    source = harness.tool("llm-translate", "--import-model", folder).stdout
    source = opt(source, quantize("q4 kv-dtype=f32"), "--convert-llm-to-quant")
    assert "!llm.quantized" not in source
    actual = compile_mlir(opt(source, "--convert-quant-to-llm")).logits(tokens)
    assert relative_l2(actual, default_logits(folder, tokens)) < EXACT


def nested(scales, zeros):
    if np.ndim(scales) == 0:
        return f"{scales:e}:{zeros}"
    return "{" + ",".join(map(nested, scales, zeros)) + "}"


@pytest.mark.parametrize(
    ("storage", "axes", "blocks", "symmetric", "given_as"),
    [
        ("i8", "", (), True, "codes"),
        ("i8", ":1", (1, 6), True, "argument"),
        ("u8", ":1", (1, 6), False, "floats"),
        ("i8", ":0", (64, 1), False, "codes"),
        ("i4", ":{0:16, 1:2}", (4, 3), False, "codes"),
    ],
)
def test_from_quant(storage, axes, blocks, symmetric, given_as, compile_mlir, rng):
    bits = int(storage[1])
    low = -(2 ** (bits - 1)) if storage[0] == "i" else 0
    codes = rng.integers(low, low + 2**bits, (64, 6))
    codes[0, 0] = low
    scales = rng.integers(1, 99, blocks) / 1000
    zeros = rng.integers(low, low + 2**bits, blocks) * (not symmetric)
    spread = np.ones(np.array(codes.shape) // (blocks or 1))
    values = (codes - np.kron(zeros, spread)) * np.kron(scales, spread)

    element = f"!quant.uniform<{storage}:f32{axes}, {nested(scales.squeeze(), zeros.squeeze())}>"
    stored, matrix, floats = (tensor(64, 6, dtype) for dtype in (f"i{bits}", element, "f32"))
    make = {
        "codes": f"""%c = arith.constant dense<{codes.tolist()}> : {stored}
            %q = quant.scast %c : {stored} to {matrix}""",
        "floats": f"""%c = {constant(np.float32(values + np.kron(scales, spread) * 0.3))}
            %q = quant.qcast %c : {floats} to {matrix}""",
        "argument": f"%q = quant.scast %codes : {stored} to {matrix}",
    }[given_as]
    source = f"""func.func @f(%x: tensor<3x64xf32>, %codes: tensor<64x6xi8>) -> tensor<3x6xf32> {{
      {make}
      %w = quant.dcast %q : {matrix} to {floats}
      %zero = arith.constant dense<0.0> : tensor<3x6xf32>
      %y = linalg.matmul ins(%x, %w : tensor<3x64xf32>, {floats})
          outs(%zero : tensor<3x6xf32>) -> tensor<3x6xf32>
      return %y : tensor<3x6xf32>
    }}"""
    source = opt(source, "--convert-quant-to-llm")
    x = normal(rng, (3, 64))
    expected = x @ values
    assert_close(compile_mlir(source).call("f", x, codes.astype(np.int8)), expected)
    if given_as != "argument":
        again = opt(source, "--convert-llm-to-quant")
        assert_close(run_upstream(again, "f", [x, codes.astype(np.int8)]), expected.ravel())


@pytest.mark.parametrize("scheme", ["q4f16_1", "q6_k"])
def test_assembled_to_quant(scheme, rng):
    if scheme == "q6_k":
        codes, factors = (
            rng.integers(0, 64, (2, 256), np.int8),
            rng.integers(-128, 128, (2, 16), np.int8),
        )
        scales, block = np.float16([[0.01], [-0.3]]), 256
        parts = [codes, scales, factors]
        expected = (codes - 32.0) * scales * factors.repeat(16, 1)
    else:
        codes, scales, block = rng.integers(0, 15, (2, 256)), normal(rng, (2, 8), "f16"), 32
        parts = [tensor_files.pack_words(codes, 32).view(np.int32), scales]
        expected = (codes - 7.0) * scales.repeat(32, 1)
    matrix = f"!llm.quantized<2x256, {scheme}>"
    source = f"""func.func @f() -> tensor<2x256xf32> {{
      {" ".join(f"%p{i} = {constant(part)}" for i, part in enumerate(parts))}
      %q = llm.assemble {", ".join(f"%p{i}" for i in range(len(parts)))} block = [1, {block}]
          : {", ".join(map(type_of, parts))} -> {matrix}
      %y = llm.dequantize %q : {matrix} -> tensor<2x256xf32>
      return %y : tensor<2x256xf32>
    }}"""
    assert_close(run_upstream(opt(source, "--convert-llm-to-quant"), "f", []), expected.ravel())
