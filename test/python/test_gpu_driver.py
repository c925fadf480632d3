"""The runtime's GPU drivers, on compiled bundles: launches, refusals and what llmc shows."""

import functools
import json
import shutil
import zlib

import numpy as np
import pytest
import safetensors.numpy

import checkpoints
import harness
import tokenizer_files
from harness import gpu_env, llmc, tool
from oracles import relative_l2, round_trip
from test_sessions import CONFIG

BASELINE = "vulkan:baseline"
ADD = """
!row = tensor<?xELEMENT>
func.func @add(%a: !row, %b: !row) -> !row {
  %sum = arith.addf %a, %b : !row
  return %sum : !row
}
"""
NORMS = """
!x = tensor<?x4xf32>
func.func @norm(%x: !x, %w: tensor<4xf32>) -> !x {
  %y = llm.rms_norm %x, %w {epsilon = 0.01 : f32} : !x, tensor<4xf32>
  return %y : !x
}
func.func @layer_norm(%x: !x) -> !x {
  %w = llm.weight "FILE" "w" : tensor<4xf32>
  %b = llm.weight "FILE" "b" : tensor<4xf32>
  %y = llm.layer_norm %x, %w, %b {epsilon = 0.01 : f32} : !x, tensor<4xf32>, tensor<4xf32>
  return %y : !x
}
"""
MATMUL = """
!q = !llm.quantized<32x32, q4_0>
func.func @matmul(%x: tensor<?x32xf32>, %w: tensor<32x32xf32>) -> tensor<?x32xf32> {
  %q = llm.quantize %w : tensor<32x32xf32> -> !q
  %y = llm.quantized_matmul %x, %q : tensor<?x32xf32>, !q -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}
"""
WEIGHTS = {"w": np.float32([1, 2, 3, 4]), "b": np.float32([5, -6, 7, -8])}
ONES = np.ones(4, np.float32)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01)


def norms_source(folder):
    return NORMS.replace("FILE", str(folder / "w.safetensors"))


@pytest.fixture(scope="module")
def add(tmp_path_factory):
    folder = tmp_path_factory.mktemp("add") / "bundle"
    return harness.compile_mlir(ADD.replace("ELEMENT", "f32"), folder, device=BASELINE)


@pytest.fixture(scope="module")
def norms(tmp_path_factory):
    """Has only two bindings, so a weight and a temporary must share one."""
    folder = tmp_path_factory.mktemp("norms")
    safetensors.numpy.save_file(WEIGHTS, folder / "w.safetensors")
    source = norms_source(folder)
    return harness.compile_mlir(source, folder / "bundle", device=f"{BASELINE}:max-buffers=2")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    # With the sessions' model, lavapipe compiles the programs once for both files.
    return tokenizer_files.save(checkpoints.save(CONFIG, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    @functools.cache
    def compile_for(device):
        folder = tmp_path_factory.mktemp("compiled") / "bundle"
        llmc("compile", checkpoint, "--device", device, "--quantization=q0f32", "-o", folder)
        return harness.Bundle(folder)

    return compile_for


def edited(bundle, folder, edit):
    """A copy whose manifest's device entry has been passed to `edit`."""
    manifest = json.loads((shutil.copytree(bundle.folder, folder) / "manifest.json").read_text())
    edit(manifest["device"])
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return harness.Bundle(folder)


def refusal(bundle, tmp_path):
    """Why llm-run does not add two rows."""
    np.save(file := tmp_path / "ones.npy", ONES)
    args = ["--function", "add", "--input", file, "--input", file, "--output", "/dev/null"]
    return bundle.run(*args, status=1).stderr


def first_kernel(device):
    return device["programs"][0][0]


# Launches


def test_more_workgroups_than_one_dispatch_has(norms, rng):
    x = rng.standard_normal((2 * 65535 + 7, 4), np.float32)
    np.testing.assert_allclose(norms.call("norm", x, ONES), rms_norm(x), rtol=1e-5)
    assert [kernel["launches"] for kernel in norms.report["kernels"]] == [1]


def test_buffers_that_lie_apart_are_gathered_into_their_binding(norms, rng):
    x = rng.standard_normal((9, 4), np.float32)
    expected = rms_norm(x - x.mean(-1, keepdims=True)) * WEIGHTS["w"] + WEIGHTS["b"]
    np.testing.assert_allclose(norms.call("layer_norm", x), expected, rtol=1e-5)
    assert norms.report["gathers"] == 1
    norms.call("norm", x, ONES)
    assert norms.report["gathers"] == 0


def test_tensor_larger_than_a_binding_and_the_staging_buffer(add):
    (gpu,) = list_devices(gpu_env(), "vulkan")
    a = np.arange(gpu["buffer_bytes"] // 4 + 1000, dtype=np.float32)
    np.testing.assert_array_equal(add.call("add", a, a[::-1]), a + a[::-1])
    assert add.report["kernels"][0]["launches"] == 2
    for file in add.folder.parent.glob("*.npy"):
        file.unlink()


def test_empty_tensors_submit_nothing(add):
    assert add.call("add", ONES[:0], ONES[:0]).shape == (0,)
    assert add.report["submissions"] == 0


def test_matrices_are_used_only_where_the_device_has_them(compile_mlir, rng):
    bundle = compile_mlir(MATMUL, device="vulkan")
    x, w = rng.standard_normal((2, 32, 32), np.float32)
    # Lavapipe has matrices only with subgroups of 8.
    for used, size in [
        (bundle, 8),
        (bundle.using("--no-matrices"), 0),
        (bundle.using(subgroups=4), 0),
        (bundle.using(subgroups=16), 0),
    ]:
        error = relative_l2(used.call("matmul", x, w), x @ round_trip(w, "q4_0").T)
        assert error < 1e-5
        assert max(kernel["matrix"] for kernel in used.report["kernels"]) == size


def test_random_weights_are_the_same_on_the_cpu(norms, compile_mlir, rng):
    x = rng.standard_normal((3, 4), np.float32)
    on_cpu = compile_mlir(norms_source(norms.folder.parent))
    expected, actual = (b.using("--random-weights").call("layer_norm", x) for b in (on_cpu, norms))
    assert 0 < abs(actual).max() < 0.1
    assert relative_l2(actual, expected) < 1e-5


def test_the_validation_layers_are_watching(compile_mlir, tmp_path):
    bundle = compile_mlir(ADD.replace("ELEMENT", "f16"), device="vulkan")
    bundle = edited(bundle, tmp_path / "edited", lambda d: d["needs"].update(features=[]))
    with pytest.raises(AssertionError, match="Validation Error"):
        bundle.call("add", *[ONES.astype(np.float16)] * 2)


# Refusals


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ({"features": ["matrices"]}, "lacks the feature matrices"),
        ({"threads": 4096}, "allows 1024 threads in a workgroup where 4096 are needed"),
        ({"shared_bytes": 1 << 20}, "bytes of workgroup memory where 1048576"),
        ({"buffer_bytes": 1 << 40}, "bytes in a buffer where 1099511627776"),
        ({"constant_bytes": 4096}, "bytes of constants where 4096"),
    ],
)
def test_device_that_lacks_a_need(add, tmp_path, needs, message):
    def edit(device):
        device["name"] = "vulkan"
        device["needs"] |= needs

    error = refusal(edited(add, tmp_path / "edited", edit).using(subgroups=4), tmp_path)
    assert message in error
    assert "is for the device 'vulkan', but 'llvmpipe" in error
    assert "`llmc compile MODEL --device vulkan:baseline`" in error


def test_no_driver(add, tmp_path):
    bundle = add.using()
    bundle.env = add.env | {"VK_ICD_FILENAMES": str(tmp_path / "none.json")}
    error = refusal(bundle, tmp_path)
    assert "no Vulkan driver is installed" in error
    assert "--device cpu" in error
    assert "none: no Vulkan driver" in llmc("targets", env=bundle.env).stdout


def test_choosing_a_device(add, tmp_path):
    for choice in ("0", "LLVMpipe"):
        np.testing.assert_array_equal(add.using("--gpu", choice).call("add", ONES, ONES), 2 * ONES)
    assert "there are: 0 'llvmpipe" in refusal(add.using("--gpu", "1"), tmp_path)
    bundle = add.using()
    bundle.env = add.env | {"LLM_DIALECT_GPU": "abacus"}
    assert "no device matches 'abacus'" in refusal(bundle, tmp_path)


def test_weights_that_do_not_fit(model):
    error = model(BASELINE).using("--gpu-memory", "64KiB").run("--benchmark", status=1).stderr
    assert "out of memory on 'llvmpipe" in error
    assert "for weights: 0 of 65536 are in use" in error


def test_tensor_over_the_bundles_limit(add, tmp_path):
    bundle = edited(add, tmp_path / "edited", lambda d: d["needs"].update(buffer_bytes=8))
    assert "a tensor of 16 bytes is over the limit of 8" in refusal(bundle, tmp_path)


DAMAGED_MANIFESTS = {
    "has no alternative": lambda d: d["programs"][0].clear(),
    "its manifest lists 0": lambda d: d["programs"].clear(),
    'has no "needs"': lambda d: d.pop("needs"),
    "must name a file in kernels/": lambda d: first_kernel(d).update(file="kernels/../model.so"),
    "cannot open": lambda d: first_kernel(d).update(file="kernels/gone.spv"),
    "threads and the manifest says 2": lambda d: first_kernel(d).update(threads=2),
    "cannot run this program": lambda d: first_kernel(d).update(matrix=3),
    "bytes of constants": lambda d: first_kernel(d).update(scalars=1000),
    "which the manifest lacks": lambda d: first_kernel(d)["buffers"].pop(),
    "binding must be an integer from 0 to 0": lambda d: first_kernel(d)["buffers"].reverse(),
    "must be true or false": lambda d: first_kernel(d)["buffers"][0].update(writes=1),
    "uses a device and its manifest has none": lambda d: d.update(kind="cpu"),
    "which this runtime does not drive": lambda d: d.update(kind="abacus"),
}


@pytest.mark.parametrize("message", DAMAGED_MANIFESTS)
def test_damaged_manifest(add, tmp_path, message):
    bundle = edited(add, tmp_path / "edited", DAMAGED_MANIFESTS[message])
    assert message in refusal(bundle, tmp_path)


def test_damaged_program(add, tmp_path, rng):
    name = first_kernel(add.manifest["device"])["file"]
    code = (add.folder / name).read_bytes()
    flipped = bytearray(code)
    flipped[rng.integers(len(code))] ^= 0x10
    for number, (damaged, crc32, message) in enumerate(
        [
            (flipped, zlib.crc32(code), "the file is damaged"),
            (code[:-4], zlib.crc32(code), "the file is damaged"),
            (b"", 0, "the file is empty"),
            (b"text" * 9, zlib.crc32(b"text" * 9), "not a SPIR-V module"),
            (code[:24], zlib.crc32(code[:24]), "the module is cut off"),
        ]
    ):
        folder = tmp_path / str(number)
        bundle = edited(add, folder, lambda d, crc32=crc32: first_kernel(d).update(crc32=crc32))
        (folder / name).write_bytes(damaged)
        assert f"{name}: {message}" in refusal(bundle, tmp_path)


# What the commands show


def list_devices(env, kind):
    found = json.loads(tool("llm-run", "--list-devices", env=env).stdout)
    return [gpu for gpu in found["gpus"] if gpu["kind"] == kind]


@pytest.mark.parametrize("size", harness.SUBGROUP_SIZES)
def test_lavapipe_has_the_subgroups_that_tests_ask_for(size):
    assert [gpu["subgroup_size"] for gpu in list_devices(gpu_env(size), "vulkan")] == [size]


def test_llmc_lists_devices():
    kinds = [
        gpu["kind"] for gpu in json.loads(llmc("targets", "--json", env=gpu_env()).stdout)["gpus"]
    ]
    assert set(kinds) == {"vulkan", "opencl"}
    assert "vulkan 0        llvmpipe" in llmc("targets", env=gpu_env()).stdout


def test_llmc_inspects_and_runs_a_gpu_bundle(model):
    facts = llmc("inspect", model(BASELINE).folder).stdout.splitlines()
    assert {"Device vulkan:baseline", "Device features none"} <= {
        " ".join(f.split()) for f in facts
    }
    cpu, gpu = (
        llmc("run", model(device).folder, "--prompt=Hi", "--max-tokens=8", "--gpu=0", env=gpu_env())
        for device in ("cpu", BASELINE)
    )
    assert gpu.stdout.strip()
    assert gpu.stdout == cpu.stdout


def test_bandwidth(add, model):
    flags = ["--bandwidth", "--gpu-memory", "8MiB"]
    assert json.loads(tool("llm-run", add.folder, *flags, env=add.env).stdout)["bytes_per_s"] > 1e7
    assert "no GPU" in model("cpu").run("--bandwidth", status=1).stderr
