"""Bundles that are linked into a program."""

import os
import shutil

import numpy as np
import pytest

import checkpoints
import harness
from harness import BIN, ROOT, run, tool
from oracles import relative_l2

INCLUDE = f"-I{ROOT / 'runtime' / 'include'}"
EXAMPLE = ROOT / "examples" / "embed" / "two_models.c"
PROMPT = [5, 17, 2]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A checkpoint and its bundle. The first two differ only in their weights."""
    folder, llama = tmp_path_factory.mktemp("models"), checkpoints.llama(num_hidden_layers=1)
    configs = {"llama": llama, "tuned": llama, "gpt2": checkpoints.gpt2(n_layer=1)}
    result = {}
    for seed, (name, config) in enumerate(configs.items()):
        checkpoint = checkpoints.save(config, folder / name, seed=seed)
        result[name] = checkpoint, harness.compile_model(checkpoint, folder / f"{name}.b", "q0f32")
    return result


def link(bundles, folder):
    """Builds the example, and leaves of each bundle only what an app ships."""
    copies = [
        shutil.copytree(bundle.folder, folder / name)
        for name, bundle in zip(["first", "second"], bundles, strict=True)
    ]
    run(
        [
            "clang-22",
            "-Wall",
            "-Werror",
            INCLUDE,
            f"-I{folder}",
            "-c",
            EXAMPLE,
            "-o",
            folder / "a.o",
        ]
    )
    objects = [folder / "a.o", *(copy / "model.o" for copy in copies)]
    runtime = BIN.parent / "lib" / "libLLMRuntime.a"
    run(["clang++-22", "-Wl,--fatal-warnings", *objects, runtime, "-o", folder / "app"])
    for copy in copies:
        for file in copy.glob("model.*"):
            file.unlink()
    return folder / "app", *copies


@pytest.mark.parametrize("other", ["gpt2", "tuned"])
def test_two_models_in_one_program(other, models, tmp_path):
    folders, bundles = zip(models["llama"], models[other], strict=True)
    assert (bundles[0].manifest["code"] == bundles[1].manifest["code"]) == (other == "tuned")
    lines = run(link(bundles, tmp_path)).stdout.splitlines()
    for line, folder in zip(lines, folders, strict=True):
        expected = checkpoints.logits(folder, PROMPT)[-1]
        assert relative_l2(np.array(line.split(), np.float32), expected) < 1e-4


def test_code_of_another_bundle_is_refused(models, tmp_path):
    bundles = [models[name][1] for name in ("llama", "gpt2")]
    app, first, second = link(bundles, tmp_path)
    error = run([app, second, first], status=1).stderr
    assert all(bundle.manifest["code"] in error for bundle in bundles)
    assert "build it with this bundle's model.o and model.h" in error


def test_two_iphone_objects_link_from_cpp(tmp_path):
    """The functions' name would break C if the header spelled it."""
    for name, size in [("first", 4), ("second", 8)]:
        tensor = f"tensor<{size}xf32>"
        source = f'func.func @"*/ \\"f"(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}'
        passes = ["--llm-detect-target=target=iphone", "--llm-lower-to-cpu"]
        lowered = tool("llm-opt", *passes, stdin=source).stdout
        tool("llm-translate", "--emit-bundle", "-o", tmp_path / name, stdin=lowered)
    app = """#include "first/model.h"
      #define LLM_CODE_NAME other
      #include "second/model.h"
      const LlmCode *pick(bool first) { return first ? llmModelCode : other; }"""
    flags = "--target=arm64-apple-ios15 -ffreestanding -nostdlib -shared -fuse-ld=lld"
    objects = [tmp_path / name / "model.o" for name in ("first", "second")]
    options = [INCLUDE, f"-I{tmp_path}", "-Wl,-fatal_warnings", "-o", tmp_path / "app"]
    run(["clang++-22", *flags.split(), *options, *objects, "-xc++", "-"], stdin=app)
    symbols = run(["llvm-nm-22", "--defined-only", "--extern-only", tmp_path / "app"]).stdout
    assert symbols.count("_llm_code_") == 2


def test_code_made_in_parts_is_the_same_on_any_cores(models, tmp_path):
    model = tool("llm-translate", "--import-model", models["llama"][0]).stdout
    lowered = harness.lower_mlir(model, passes=["--llm-quantize-weights=scheme=q4"])
    cores = sorted(os.sched_getaffinity(0))
    for name, allowed in [("one", cores[:1]), ("all", cores)]:
        pinned = ["taskset", "-c", ",".join(map(str, allowed)), BIN / "llm-translate"]
        run([*pinned, "--emit-bundle", "--no-weights", "-o", tmp_path / name], stdin=lowered)
    file = tmp_path / "one" / "model.o"
    assert file.read_bytes() == (tmp_path / "all" / "model.o").read_bytes()
    # Each part has a copy of its own.
    assert run(["llvm-nm-22", file]).stdout.count(" t memcpy\n") > 1
    exported = run(["llvm-nm-22", "--extern-only", "-j", file]).stdout.split()
    assert exported == [harness.Bundle(file.parent).manifest["code"]]
