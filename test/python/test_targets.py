"""Bundles for other machines: how they are linked, and where they are refused."""

import ctypes
import json
import mmap
import platform
import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
import torch

import checkpoints
import tensor_files
import tokenizer_files
from harness import BIN, ROOT, Bundle, llmc, run, tool
from oracles import relative_l2
from test_ops_quantized import Matmul, round_trip

# The platform, minimum version and CPU type of each Mach-O target.
APPLE = {
    "iphone": ("ios", "15.0", "ARM64"),
    "iphone-simulator": ("iossimulator", "15.0", "ARM64"),
    "macos": ("macos", "12.0", "ARM64"),
    "x86_64-apple-darwin": ("macos", "12.0", "X86_64"),
    "x86_64-apple-ios": ("iossimulator", "15.0", "X86_64"),
    "aarch64-apple-ios17.2": ("ios", "17.2", "ARM64"),
}
ANDROID = {"android": "AArch64", "x86_64-linux-android": "X86-64"}
LINUX = ["aarch64-linux-gnu", "riscv64-linux-gnu", "x86_64-linux-gnu"]
INCLUDE = ROOT / "runtime" / "include"
CASTS = {
    "f32": ("extf", "truncf"),
    "f64": ("extf", "truncf"),
    "i32": ("fptosi", "sitofp"),
    "i64": ("fptoui", "uitofp"),
}
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates this machine's CPU")


def narrow_float_code(narrow):
    """A function with the operations for which LLVM likes to call a helper."""
    lines = [f"%v0 = arith.mulf %x, %x : {narrow}"]

    def add(operation):
        value = f"%v{len(lines) - 1}"
        lines.append(f"%v{len(lines)} = {operation.replace('#', value)}")

    for other, (there, back) in CASTS.items():
        add(f"arith.{there} # : {narrow} to {other}")
        add(f"math.roundeven # : {other}" if other[0] == "f" else f"math.ctpop # : {other}")
        add(f"arith.{back} # : {other} to {narrow}")
    for name in ("addf", "divf", "maximumf", "minnumf"):
        add(f"arith.{name} #, %x : {narrow}")
    for name in ("exp", "sqrt", "floor", "round", "tanh", "absf"):
        add(f"math.{name} # : {narrow}")
    add(f"math.fma #, %x, %x : {narrow}")
    tensor = f"tensor<?x{narrow}>"
    return f"""func.func @{narrow}(%in: {tensor}, %one: {narrow}) -> ({tensor}, {narrow}) {{
      %y = linalg.map ins(%in : {tensor}) outs(%in : {tensor}) (%x: {narrow}, %out: {narrow}) {{
        {" ".join(lines)}
        linalg.yield %v{len(lines) - 1} : {narrow}
      }}
      %negative = arith.negf %one : {narrow}
      return %y, %negative : {tensor}, {narrow} }}"""


# A frame of many pages, and a large block of zeros.
STACK_AND_ZEROS = """
  llvm.func @stack(%use: !llvm.ptr, %to: !llvm.ptr, %bytes: i64) {
    %size = llvm.mlir.constant(300000 : i64) : i64
    %zero = llvm.mlir.constant(0 : i8) : i8
    %frame = llvm.alloca %size x i8 : (i64) -> !llvm.ptr
    "llvm.intr.memset"(%to, %zero, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
    llvm.call %use(%frame) : !llvm.ptr, (!llvm.ptr) -> ()
    llvm.return }"""


def lower(source, target, *passes):
    flags = [f"--llm-detect-target=target={target}", *passes, "--llm-lower-to-cpu"]
    return tool("llm-opt", *flags, stdin=source).stdout


def emit(lowered, folder, status=0):
    return tool("llm-translate", "--emit-bundle", "-o", folder, stdin=lowered, status=status)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    for target in [*APPLE, *ANDROID, *LINUX]:
        lowered = lower(narrow_float_code("f16") + narrow_float_code("bf16"), target)
        emit(lowered.rstrip().removesuffix("}") + STACK_AND_ZEROS + "}", folder / target)
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    config = checkpoints.llama(num_hidden_layers=1, vocab_size=320)
    folder = checkpoints.save(config, tmp_path_factory.mktemp("model"), dtype=torch.bfloat16)
    return tokenizer_files.save(folder)


@pytest.mark.parametrize("target", [*APPLE, *ANDROID, *LINUX])
def test_no_helper_is_undefined(target, bundles):
    folder = bundles / target
    manifest = Bundle(folder).manifest
    assert manifest["library"] == ("model.dylib" if target in APPLE else "model.so")
    assert sorted(file.name for file in folder.iterdir()) == manifest["files"]
    for name in ("model.o", manifest["library"]):
        assert run(["llvm-nm-22", "--undefined-only", folder / name]).stdout == ""
        exported = run(["llvm-nm-22", "--extern-only", "-j", folder / name]).stdout.split()
        assert [symbol.lstrip("_") for symbol in exported] == [manifest["code"], "stack"]


@pytest.mark.parametrize("target", APPLE)
def test_mach_o_load_commands(target, bundles):
    system, version, cpu = APPLE[target]
    for name, kind in [("model.o", "OBJECT"), ("model.dylib", "DYLIB")]:
        text = run(["llvm-objdump-22", "--macho", "-p", bundles / target / name]).stdout
        assert re.search(rf"MH_MAGIC_64 +{cpu} .* {kind} ", text)
        assert re.findall(r"platform (\w+)\s+sdk \S+\s+minos (\S+)", text) == [(system, version)]
    assert re.findall(r"cmd (LC_\w+_DYLIB)\s+cmdsize \d+\s+name (\S+)", text) == [
        ("LC_ID_DYLIB", "@rpath/model.dylib"),
        ("LC_LOAD_DYLIB", "/usr/lib/libSystem.B.dylib"),
    ]
    if target == "macos":
        assert "LC_CODE_SIGNATURE" in text


@x86_only
def test_apple_code_zeroes_memory_by_itself(bundles):
    """Apple's back ends call bzero. This code needs no relocation, so a plain mapping runs it."""
    library = bundles / "x86_64-apple-darwin" / "model.dylib"
    symbols = run(["llvm-nm-22", library]).stdout
    code = mmap.mmap(-1, library.stat().st_size, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(library.read_bytes())
    start = ctypes.addressof(ctypes.c_char.from_buffer(code))
    start += int(re.search(r"(\w+) T _stack", symbols)[1], 16)
    use = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    stack = ctypes.CFUNCTYPE(None, use, ctypes.c_void_p, ctypes.c_int64)(start)
    for size in range(200):
        data = np.ones(300, np.uint8)
        stack(use(lambda _: None), data.ctypes.data + 3, size)
        assert np.flatnonzero(data == 0).tolist() == list(range(3, 3 + size))


@x86_only
def test_android_code_runs_on_linux(checkpoint, tmp_path):
    model = tool("llm-translate", "--import-model", checkpoint).stdout
    scheme = "--llm-quantize-weights=scheme=q3f16_0"
    emit(lower(model, "x86_64-linux-android", scheme), tmp_path / "bundle")
    expected = checkpoints.logits(checkpoint, [5, 17, 2], "q3f16_0")
    assert relative_l2(Bundle(tmp_path / "bundle").logits([5, 17, 2]), expected) < 4e-2


@pytest.mark.parametrize("target", ANDROID)
def test_android_has_16_kb_pages(target, bundles):
    text = run(["llvm-readelf-22", "-hld", bundles / target / "model.so"]).stdout
    assert re.search(rf"Machine: .*{ANDROID[target]}", text)
    assert set(re.findall(r"^ +LOAD .* (\w+)$", text, re.MULTILINE)) == {"0x4000"}
    assert re.search(r"GNU_STACK .* RW ", text)
    assert "(SONAME)" in text
    assert "NEEDED" not in text
    assert "TEXTREL" not in text


@pytest.mark.parametrize("target", ["x86_64-pc-windows-msvc", "arm64-apple-tvos"])
def test_other_platforms_are_refused(target, tmp_path):
    error = emit(lower(narrow_float_code("f16"), target), tmp_path / "bundle", status=1).stderr
    assert "bundles are linked for ELF platforms, macOS and iOS, but not for" in error
    assert not list(tmp_path.iterdir())


def test_llmc_compiles_for_a_phone_and_does_not_run_it(checkpoint, tmp_path):
    names = json.loads(llmc("targets", "--json").stdout)["targets"]
    assert names == ["host", "android", "iphone", "iphone-simulator", "macos"]
    options = ["--quantization", "q3f16_0", "--target", "iphone", "--max-seq-len", 768]
    llmc("compile", checkpoint, *options, "-o", tmp_path)
    assert "arm64-apple-ios15.0.0" in llmc("inspect", tmp_path).stdout
    error = llmc("run", tmp_path, "--prompt", "hello", status=1).stderr
    assert (
        f"is for arm64-apple-ios15.0.0 and this process is {platform.machine()} on Linux" in error
    )
    assert "`llmc compile MODEL --target host --cpu native`" in error


@x86_only
def test_same_architecture_on_another_platform_is_refused(bundles):
    error = tool("llm-run", bundles / "x86_64-apple-darwin", "--function=f16", status=1).stderr
    assert "is for x86_64-apple-macosx12.0.0 and this process is x86_64 on Linux" in error


@x86_only
def test_nehalem_runs_the_baseline_and_refuses_avx2(checkpoint, compile_model, tmp_path):
    def on_nehalem(cpu, status):
        bundle = compile_model(checkpoint, "q4f16_0", cpu=cpu)
        args = [bundle.folder, "--tokens=5,17,2", "--decode-from=2", "--logits", tmp_path / "y.npy"]
        return run(["qemu-x86_64", "-cpu", "Nehalem", BIN / "llm-run", *args], status=status).stderr

    on_nehalem("x86-64", status=0)
    expected = checkpoints.logits(checkpoint, [5, 17, 2], "q4f16_0")
    assert relative_l2(np.load(tmp_path / "y.npy"), expected) < 4e-2
    error = on_nehalem("haswell", status=1)
    assert "for the CPU 'haswell' and needs avx, avx2, bmi, bmi2, f16c, fma, lzcnt, movbe," in error
    assert "which this x86_64 CPU lacks; compile it for this machine with `llmc compile" in error


@x86_only
@pytest.mark.parametrize("cpu", ["SandyBridge", "Haswell,-xsave", "EPYC"])
def test_the_runtime_sees_the_features_that_llvm_sees(cpu, bundles, tmp_path):
    qemu = ["qemu-x86_64", "-cpu", cpu]
    present = json.loads(run([*qemu, BIN / "llm-translate", "--describe-host"]).stdout)["features"]
    folder = shutil.copytree(bundles / "x86_64-linux-gnu", tmp_path / "bundle")
    manifest = Bundle(folder).manifest
    wanted = "sse4.2 popcnt avx avx2 fma f16c bmi bmi2 adx lzcnt movbe sse4a avxvnni avx512f"
    manifest["target"]["features"] = [*wanted.split(), *present]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    error = run([*qemu, BIN / "llm-run", folder, "--function=f16"], status=1).stderr
    missing = re.search("needs (.*), which", error)[1].split(", ")
    assert missing == [name for name in wanted.split() if name not in present]


@pytest.mark.parametrize("target", ["riscv64-linux-gnu", "x86_64-linux-gnu cpu=x86-64"])
def test_searching_needs_no_helper(target, tmp_path):
    emit(lower(f"func.func @f{Matmul('q4g192', 'int8', 16, 192).source}", target), tmp_path / "b")
    assert run(["llvm-nm-22", "--undefined-only", tmp_path / "b" / "model.o"]).stdout == ""


# With 100 columns, `q4` has groups of 128.
@pytest.mark.parametrize(("option", "scheme"), [("q4f16_0", "q4f16_0"), ("q4", (4, 128))])
def test_riscv_code_runs(option, scheme, rng, tmp_path):
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in [(4, 100), (100, 100)])
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": w})
    source = f"""func.func @f(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {{
      %w = llm.weight "{file}" "w" : tensor<100x100xf32>
      %y = linalg.matmul ins(%x, %w : tensor<4x100xf32>, tensor<100x100xf32>)
          outs(%x : tensor<4x100xf32>) -> tensor<4x100xf32>
      return %y : tensor<4x100xf32> }}"""
    folder, program = tmp_path / "bundle", tmp_path / "program"
    emit(lower(source, "riscv64-linux-gnu", f"--llm-quantize-weights=scheme={option}"), folder)
    flags = "--target=riscv64-linux-gnu -O1 -ffreestanding -nostdlib -static -fuse-ld=lld -e start"
    sources = [ROOT / "test" / "python" / "inputs" / "riscv_main.c", folder / "model.o"]
    options = ["-DROWS=4", "-DCOLUMNS=100", f"-I{INCLUDE}", f"-I{folder}", "-o", program]
    run(["clang-22", *flags.split(), *options, *sources])

    weights = (folder / "weights.safetensors").read_bytes()
    (tmp_path / "input").write_bytes(
        x.tobytes() + weights[8 + struct.unpack_from("<Q", weights)[0] :]
    )
    with (tmp_path / "input").open("rb") as stream:
        output = subprocess.check_output(["qemu-riscv64", program], stdin=stream, timeout=60)
    actual = np.frombuffer(output, np.float32).reshape(x.shape)
    assert relative_l2(actual, x + x @ round_trip(w.T, scheme).T) < 1e-2
