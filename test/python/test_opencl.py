"""What bundles hold for OpenCL, and what they compute on PoCL."""

import re
import zlib

import numpy as np
import pytest

import harness
from harness import tool
from test_inline_math import mapping
from tiny_models import EXACT, assert_matches

# Sums the numbers from %a up to %b.
LOOP = """
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %r = scf.for %i = %a to %b step %one iter_args(%sum = %zero) -> i32 : i32 {
      %next = arith.addi %sum, %i : i32
      scf.yield %next : i32
    }"""
# Counts the bits of %a.
WHILE = """
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %last, %r = scf.while (%rest = %a, %count = %zero) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %rest, %zero : i32
      scf.condition(%more) %rest, %count : i32, i32
    } do {
    ^bb0(%rest: i32, %count: i32):
      %half = arith.shrui %rest, %one : i32
      %next = arith.addi %count, %one : i32
      scf.yield %half, %next : i32, i32
    }"""
TANH = "%r = math.tanh %a : f32"


def assert_plain_opencl(bundle):
    """The programs are OpenCL C 1.2 without extensions, and are what the manifest says."""
    device = bundle.manifest["device"]
    assert device["kind"] == "opencl"
    files = []
    for (one,) in device["programs"]:
        files.append(bundle.folder / one["file"])
        source = files[-1].read_text()
        assert zlib.crc32(source.encode()) == one["crc32"]
        assert re.findall(r"#.*", source) == ["#pragma OPENCL FP_CONTRACT OFF"]
        assert f"reqd_work_group_size({one['threads']}, 1, 1)" in source
        counts = re.findall(r"__local (?:float|uint) \w+\[(\d+)\];", source)
        assert 4 * sum(map(int, counts)) == one["shared_bytes"] <= 16384
    flags = ["-x", "cl", "-cl-std=CL1.2", "-Xclang", "-cl-ext=-all", "-pedantic", "-Werror"]
    harness.run(["clang-22", "--target=spir", *flags, "-fsyntax-only", *files])


@pytest.mark.parametrize("scheme", ["e4m3_e4m3_f16", "q4f16_0"])
def test_model(scheme, checkpoint, compile_model):
    folder = checkpoint("llama")
    bundle = compile_model(folder, scheme, kv_dtype="f32", device="opencl")
    assert_plain_opencl(bundle)
    assert bundle.manifest["device"]["needs"]["features"] == []
    assert_matches(bundle, folder, scheme, EXACT, count=67)


def test_real_model(tmp_path):
    model, bundle = "HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "bundle"
    harness.llmc("compile", model, "--quantization", "q4f16_0", "--device", "opencl", "-o", bundle)
    assert_plain_opencl(harness.Bundle(bundle))
    options = ["--prompt", "What is the capital of France?", "--max-tokens", 8, "--temperature", 0]
    assert "Paris" in harness.llmc("run", bundle, *options, env=harness.gpu_env()).stdout


def test_loops_are_signed(compile_mlir):
    bundle = compile_mlir(mapping("f", LOOP, "i32", "i32", arity=2), device="opencl")
    ranges = [(-3, 5), (4, -2), (-9, -6), (7, 7), (2**31 - 3, 2**31 - 1)]
    expected = np.array([sum(range(*bounds)) for bounds in ranges]).astype(np.int32)
    np.testing.assert_array_equal(bundle.call("f", *np.int32(ranges).T), expected)


def test_while(compile_mlir):
    bundle = compile_mlir(mapping("f", WHILE, "i32", "i32"), device="opencl")
    assert_plain_opencl(bundle)
    assert bundle.call("f", np.int32([0, 1, 5, 256, -1])).tolist() == [0, 1, 3, 9, 32]


def test_threads_share_a_word_without_narrow_storage(compile_mlir, rng):
    source = mapping("f", "%r = arith.fptosi %a : f32 to i8", "f32", "i8")
    bundle = compile_mlir(source, device="opencl:-storage8:-storage16:-i8:-i16")
    (file,) = bundle.folder.glob("kernels/*.cl")
    assert "atomic_or(" in file.read_text()
    x = rng.uniform(-128, 127, 1001).astype(np.float32)
    np.testing.assert_array_equal(bundle.call("f", x), x.astype(np.int8))


def test_emit_opencl(tmp_path):
    source = mapping("secret", TANH) + mapping("g", LOOP, "i32", "i32", arity=2)
    lowered = tool("llm-opt", "--llm-lower-to-opencl", stdin=source).stdout
    printed = tool("llm-translate", "--emit-opencl", stdin=lowered).stdout
    tool("llm-translate", "--emit-opencl", "-o", tmp_path / "cl", stdin=lowered)
    files = [file.read_text() for file in (tmp_path / "cl").glob("*.cl")]
    assert len(files) == printed.count(" void run(") == 2
    assert all(text in printed for text in files)
    assert "secret" not in printed


@pytest.mark.parametrize(
    ("pipeline", "action", "message"),
    [
        ("cpu", "opencl", "run llm-opt --llm-lower-to-opencl first"),
        ("spirv", "opencl", "'vulkan', which does not run OpenCL C"),
        ("opencl", "spirv", "'opencl', which runs only OpenCL C"),
    ],
)
def test_another_language(pipeline, action, message):
    lowered = tool("llm-opt", f"--llm-lower-to-{pipeline}", stdin=mapping("f", TANH)).stdout
    assert message in tool("llm-translate", f"--emit-{action}", stdin=lowered, status=1).stderr
