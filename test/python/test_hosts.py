"""A bundle does not depend on the machine that builds it."""

import os
import platform
import re

import numpy as np
import pytest
import torch

import checkpoints
import tensor_files
from harness import BIN, Bundle, run, tool
from oracles import relative_l2

INTEL_MAC = "assume-process=x86_64-apple-darwin23.6.0 assume-hardware=x86_64 assume-cpu=skylake"
ROSETTA = (
    "assume-process=x86_64-apple-darwin23.6.0 assume-hardware=arm64 assume-translated "
    "assume-cpu=westmere assume-features=+sse4.2,-avx"
)
ARM_MAC = "assume-process=arm64-apple-darwin23.6.0 assume-hardware=arm64 assume-cpu=apple-m2"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    # Its weights fill more than one of the chunks that threads share out.
    config = checkpoints.llama(num_hidden_layers=1, vocab_size=48000)
    return checkpoints.save(config, tmp_path_factory.mktemp("model"), dtype=torch.float16)


def detect(options, status=0):
    return tool("llm-opt", f"--llm-detect-target={options}", status=status)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def build(checkpoint, folder, options, scheme, prefix=()):
    """Runs the tools under the command `prefix`, and returns the bundle's files."""
    model = tool("llm-translate", "--import-model", checkpoint).stdout
    passes = [f"--llm-detect-target={options}", f"--llm-quantize-weights=scheme={scheme}"]
    lowered = run([*prefix, BIN / "llm-opt", *passes, "--llm-lower-to-cpu"], stdin=model).stdout
    run([*prefix, BIN / "llm-translate", "--emit-bundle", "-o", folder], stdin=lowered)
    return contents(folder)


@pytest.mark.parametrize(
    ("host", "triple", "cpu"),
    [
        (INTEL_MAC, "x86_64-apple-macosx14.0.0", "skylake"),
        (ROSETTA, "x86_64-apple-macosx14.0.0", "westmere"),
        (ARM_MAC, "arm64-apple-macosx14.0.0", "apple-m2"),
    ],
)
def test_the_process_is_the_build_host(host, triple, cpu):
    result = detect(host)
    assert re.findall(r'triple = "(.*?)", cpu = "(.*?)"', result.stdout) == [(triple, cpu)] * 2
    if host == ROSETTA:
        assert result.stderr.count("remark: this x86_64 process runs under Rosetta on arm64") == 1
        assert "a native arm64 build of the compiler would be faster" in result.stderr
    else:
        assert result.stderr == ""


def test_hidden_features_are_off():
    features = detect(f"{INTEL_MAC} assume-features=-avx2,+sha,+unheard-of").stdout
    assert "+avx," in features
    assert "+sha," in features
    assert "+avx2" not in features


@pytest.mark.parametrize(
    ("host", "target", "triples"),
    [
        (ROSETTA, "macos", ["x86_64-apple-macosx", "arm64-apple-macosx"]),
        (ARM_MAC, "iphone", ["arm64-apple-macosx", "arm64-apple-ios"]),
        (ARM_MAC, "android", ["arm64-apple-macosx", "aarch64-unknown-linux-android"]),
    ],
)
def test_native_with_a_foreign_target_names_both(host, target, triples):
    error = detect(f"{host} target={target} cpu=native", status=1).stderr.partition("error:")[2]
    assert all(triple in error for triple in triples)


@pytest.mark.parametrize(
    ("target", "scheme", "hosts"),
    [
        ("android", "q4f16_0", [ROSETTA]),
        ("macos", "q3f16_0", [INTEL_MAC]),
        ("x86_64-apple-macosx", "q4_0", [ARM_MAC]),
    ],
    ids=["android", "macos", "intel-macos"],
)
def test_every_host_and_thread_count_gives_the_same_bytes(
    target, scheme, hosts, checkpoint, new_folder
):
    expected = build(checkpoint, new_folder(), f"target={target}", scheme)
    assert len(expected["weights.safetensors"]) > 4 << 20
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for host in hosts:
        assert (
            build(checkpoint, new_folder(), f"target={target} {host}", scheme, one_core) == expected
        )


def test_the_quantizer_is_compiled_for_the_real_process(checkpoint, tmp_path):
    """No process can run the code of both assumed hosts."""
    machine, tokens = platform.machine(), [47999, 5, 17]
    bundles = [
        build(checkpoint, tmp_path / "bundle", f"target={machine}-linux-gnu {host}", "q4f32_1")
        for host in (INTEL_MAC, ARM_MAC)
    ]
    assert bundles[0] == bundles[1]
    expected = checkpoints.logits(checkpoint, tokens, "q4f32_1")
    assert relative_l2(Bundle(tmp_path / "bundle").logits(tokens), expected) < 4e-2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates this machine's CPU")
def test_an_old_cpu_quantizes_to_the_same_bytes(rng, tmp_path):
    """A Nehalem, like Rosetta, has no FMA and no f16 conversions."""
    weight = rng.normal(size=(40, 200)) * 10.0 ** rng.uniform(-7, 3, size=(40, 1))
    file = tensor_files.save(tmp_path / "w.safetensors", {"w": weight.astype(np.float16)})
    quantized = "!llm.quantized<40x200, q4f16_0>"
    source = f"""func.func @f(%ids: tensor<1xi32>) -> tensor<1x200xf32> {{
      %w = llm.weight "{file}" "w" : tensor<40x200xf16>
      %q = llm.quantize %w : tensor<40x200xf16> -> {quantized}
      %y = llm.embedding %q, %ids : {quantized}, tensor<1xi32> -> tensor<1x200xf32>
      return %y : tensor<1x200xf32> }}"""
    passes = ["--llm-detect-target=target=macos", "--llm-lower-to-cpu"]
    lowered = tool("llm-opt", *passes, stdin=source).stdout
    for name, prefix in [("new", []), ("old", ["qemu-x86_64", "-cpu", "Nehalem"])]:
        run([*prefix, BIN / "llm-translate", "--emit-bundle", "-o", tmp_path / name], stdin=lowered)
    assert contents(tmp_path / "old") == contents(tmp_path / "new")
