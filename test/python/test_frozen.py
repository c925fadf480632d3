"""What each release wrote still opens whole, and computes the same.

A folder of `frozen` is written once, by the tools of that release, and never edited.
"""

import re
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest
from safetensors.numpy import load_file

import harness
from harness import Bundle, tool
from op_suite import assert_close, attend, normal, rope
from oracles import round_trip

FROZEN = Path(__file__).parent / "frozen" / "0.1"
WEIGHTS = load_file(FROZEN / "weights.safetensors")
TOKENS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 15]
SCHEMES = "q0f32 q0f16 q0bf16 q4_0 q8_0 q4f16_1 q4f32_1 q3f16_1 e4m3_e4m3_f16 e5m2_e5m2_f16"


def read(name, *flags):
    """The file as text, with its weights where they are now."""
    text = tool("llm-opt", FROZEN / name, *flags).stdout
    return text.replace("/frozen/weights", str(FROZEN / "weights"))


def emit(lowered, folder):
    tool("llm-translate", "--emit-bundle", "-", "-o", folder, stdin=lowered)
    return Bundle(folder)


def rms_norm(x):
    x = x.astype(np.float64)
    return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 0.25) * WEIGHTS["norm"]


def check_model(bundle):
    values = rms_norm(round_trip(WEIGHTS["embedding"], "q4_0")[TOKENS]).reshape(-1, 2, 16)
    keys = rope(values, np.arange(len(TOKENS)), 100.0 ** (-np.arange(8) / 8))
    windows = [slice(max(0, t - 4), t + 1) for t in range(len(TOKENS))]
    rows = [attend(q, keys[seen], values[seen]) for q, seen in zip(keys, windows, strict=True)]
    head = (WEIGHTS["codes"].view(np.uint8) - 127.0) * WEIGHTS["scales"]
    assert_close(bundle.logits(TOKENS, decode_from=6), np.reshape(rows, (-1, 32)) @ head.T)


def check_schemes(bundle, rng):
    weight = normal(rng, (16, 32))
    *named, unnamed = bundle.call("schemes", weight)
    for actual, scheme in zip(named, SCHEMES.split(), strict=True):
        np.testing.assert_array_equal(actual, round_trip(weight, scheme), scheme)
    groups = weight.reshape(-1, 8)
    scales = np.abs(groups).max(axis=1, keepdims=True) / 15
    assert_close(unnamed, (np.rint(groups / scales) * scales).reshape(16, 32))


def check_layers(bundle, rng):
    x, weight, gain = normal(rng, (5, 32)), normal(rng, (16, 32)), normal(rng, 32)
    normed, product = bundle.call("layers", x, weight, gain)
    centered = x - x.mean(axis=1, keepdims=True)
    assert_close(normed, centered / np.sqrt(x.var(axis=1, keepdims=True) + 0.25) * gain + gain)
    steps = np.abs(x).max(axis=1, keepdims=True) / 127
    assert_close(product, np.rint(x / steps) * steps @ round_trip(weight, "q4_0").T)


def check_attention(bundle, rng):
    x, positions, mask = normal(rng, (5, 2, 16)), np.arange(5, dtype="i"), rng.random((5, 5)) < 0.7
    keys = rope(x, positions, [0.5, 0.125], interleaved=True)
    rows = [attend(q, keys[seen], x[seen], 0.5, 3.0) for q, seen in zip(x, mask, strict=True)]
    assert_close(bundle.call("attention", x, positions, mask), np.array(rows))


def check_pages(bundle, rng):
    """Writes one sequence, copies its page and reads another sequence."""
    x, table = normal(rng, (3, 2, 16)), np.int32([[2], [1]])
    lists = map(np.int32, [[0, 1, 2], [0, 0, 0], [1, 1, 1], [2], [1]])
    values, count = bundle.call("pages", x, table, *lists, np.int64(3))
    np.testing.assert_array_equal(values, x.astype(np.float16))
    assert count == 3


@pytest.mark.parametrize("stem", ["ops", "kernels", "programs"])
def test_bytecode_opens_as_its_text_does(stem, tmp_path):
    text = read(f"{stem}.mlir", "--mlir-print-op-generic")
    assert read(f"{stem}.mlirbc", "--mlir-print-op-generic") == text
    tool("llm-opt", FROZEN / f"{stem}.mlirbc", "--emit-bytecode", "-o", tmp_path / "new")
    assert read(tmp_path / "new", "--mlir-print-op-generic") == text


@pytest.mark.parametrize("name", ["ops.mlirbc", "kernels.mlirbc"])
def test_ir_computes_the_same(name, rng, tmp_path):
    bundle = emit(read(name, "--llm-lower-to-cpu"), tmp_path / "bundle")
    check_model(bundle)
    for check in (check_schemes, check_layers, check_attention, check_pages):
        check(bundle, rng)


def test_lowered_ir_computes_the_same(tmp_path):
    check_model(emit(read("lowered.mlirbc"), tmp_path / "bundle"))


def test_bundle_computes_the_same(tmp_path):
    bundle = Bundle(copytree(FROZEN / "cpu-bundle", tmp_path / "bundle"))
    assert bundle.manifest["format_version"] == 1
    check_model(bundle)
    assert "frozen" in harness.llmc("inspect", bundle.folder).stdout
    profile = bundle.run("--benchmark", "--profile", status=1)
    assert "compile it again" in profile.stderr


def test_gpu_programs_compute_the_same(rng, tmp_path):
    x = normal(rng, (5, 32))
    for bundle in (
        Bundle(copytree(FROZEN / "vulkan-bundle", tmp_path / "old")),
        emit(
            read("programs.mlirbc", "--llm-place-buffers", "--llm-lower-to-spirv"), tmp_path / "new"
        ),
    ):
        assert_close(bundle.call("norm", x), rms_norm(x))


@pytest.mark.parametrize("name", ["ops.mlirbc", "lowered.mlirbc"])
def test_newer_bytecode_is_refused(name, tmp_path):
    file = tmp_path / "newer"
    tool("llm-opt", FROZEN / name, "--emit-bytecode", "-o", file)
    # The section of dialect versions (7), its length (1) and version 1, the last two as varints.
    newer, count = re.subn(b"\x07\x03\x03", b"\x07\x03\x7f", file.read_bytes(), count=1)
    assert count == 1
    file.write_bytes(newer)
    for command in (["llm-opt"], ["llm-translate", "--emit-llvm"]):
        assert "version 63 of the llm dialect" in tool(*command, file, status=1).stderr
