"""The pack's cases on the test double of libcuda, which interprets their PTX."""

import os
import re
from unittest import mock

import pytest

import cuda_cases
import cuda_pack
import cuda_runner
import harness
from tiny_models import EXACT, assert_matches

ARCHITECTURES = {"sm_80": 80, "sm_89": 89, "sm_90": 90, "sm_90a": 90}
SLOW = ("large-", "huge-", "head128-")
# These run with f16 products on both architectures.
HOT = {"head128", "paged4", "tile-q4_0", "odd-e4m3_e4m3_f16", "fp8-e4m3_e4m3_f16"}
HOT |= {"search-4g192", "search-4g256"}
MODELS = [
    ("llama-e4m3_e4m3_f16", "sm_89-f32"),
    ("llama-q4_0", "sm_80-f16"),
    ("llama-q4_0", "sm_90-f16"),
    ("gpt2-q4_0", "sm_90a-f16"),
    ("sampler", "sm_80-f32"),
]


def list_jobs():
    """The architectures differ only in FP8 and in the tensor cores, so most cases take turns."""
    ops = [name for name in cuda_cases.OPS if not name.startswith(SLOW)]
    for i, name in enumerate(ops):
        pair = ["sm_80", "sm_90a"][:: 1 if i % 2 else -1]
        chosen = [f"{one}-f32" for one in (ARCHITECTURES if "casts" in name else pair[:1])]
        # Other devices test the general schedules of these.
        if name.startswith(("search-", "siblings")):
            chosen = []
        if cuda_cases.with_products(cuda_cases.OPS[name], "f16"):
            chosen += [f"{one}-f16" for one in (pair if name in HOT else pair[1:])]
        yield from (("ops", name, variant) for variant in chosen)
    yield from (("models", name, variant) for name, variant in MODELS)


@pytest.fixture(scope="module")
def packer(tmp_path_factory):
    return cuda_pack.Packer(tmp_path_factory.mktemp("cuda"))


@pytest.mark.parametrize(("stage", "name", "variant"), list(list_jobs()))
def test_case(stage, name, variant, packer):
    # test_cuda_code.py assembles the kernels of models.
    (job,) = packer.jobs([stage], [variant], f"/{re.escape(name)}/", all_cubins=stage == "ops")
    capability = ARCHITECTURES[variant.partition("-")[0]]
    runner = cuda_runner.Runner(packer.store.folder, harness.BIN / "llm-run", timeout=300)
    with mock.patch.dict(os.environ, harness.cuda_env(), FAKE_CUDA_CAPABILITY=str(capability)):
        assert runner.run(job) == []


def test_default_scheme_adds_no_launch_to_a_layer(checkpoint, compile_model, tmp_path):
    def count_launches(scheme):
        bundle = compile_model(checkpoint("llama3-bf16-tied"), scheme, device="cuda:sm_80")
        log = tmp_path / f"{scheme}.log"
        bundle.env |= {"FAKE_CUDA_SKIP_KERNELS": "1", "FAKE_CUDA_LOG": str(log)}
        bundle.logits([1])
        return len(re.findall(r"grid=", log.read_text()))

    # The embedding undoes the balance of the head that it is tied to.
    assert count_launches("q4") == count_launches("q4_0") + 1


def test_windows(checkpoint, compile_model):
    """Weights, activations and the cache are all larger than a buffer may be."""
    folder = checkpoint("llama")
    bundle = compile_model(folder, "q0f32", device="cuda:sm_90a:max-buffer-bytes=32768")
    assert_matches(bundle, folder, "q0f32", EXACT, count=70, decode_from=68)


@pytest.mark.parametrize("scheme", ["q4_0", "q4g256"])
def test_schedule_options(scheme, tmp_path, rng):
    """Other shapes of workgroups give the same results, also over windows of tokens."""
    case = cuda_cases.quantized.Matmul(scheme, "f32", 40, 2048, tokens=(1, 9, 150), products="f16")
    options = "multiprocessors=1 streamed-tokens=10 stream-warps=2 stream-kib=20 tile-warps=4"
    flags = ["--llm-detect-target=device=cuda:sm_90a:max-buffer-bytes=1100000"]
    flags.append(f"--llm-lower-to-nvvm={options}")
    lowered = harness.tool("llm-opt", *flags, stdin=f"func.func @f{case.source}").stdout
    bundle = harness.emit_bundle(lowered, tmp_path / "bundle")
    programs = [alternatives[0] for alternatives in bundle.manifest["device"]["programs"]]
    assert {one["threads"] for one in programs if "streamed" in one["file"]} == {64}
    assert {one["threads"] for one in programs if "tiled" in one["file"]} == {128}
    for trial in case.trials(rng):
        trial.outputs[0].check(bundle.call("f", *trial.inputs), cuda_cases.F16_PRODUCTS[type(case)])


def test_logits_beyond_32_bits(compile_mlir, rng, tmp_path):
    """Only the launches are checked here. The pack checks the numbers."""
    case = cuda_cases.OPS["huge-logits"]
    bundle = compile_mlir(f"func.func @f{case.source}", device="cuda:sm_80")
    log = tmp_path / "log"
    bundle.env |= {"FAKE_CUDA_SKIP_KERNELS": "1", "FAKE_CUDA_LOG": str(log)}
    bundle.call("f", *next(case.trials(rng)).inputs)
    calls = log.read_text()
    sizes = map(int, re.findall(r"cuMemAlloc\w* bytes=(\d+)", calls))
    assert max(sizes) >= case.tokens * case.rows * 4
    # After the quantizer, the matmul runs over five windows of 2 GiB, and so does the gather. Each
    # of the matmul's blocks has 32 tokens and 64 outputs.
    _, *grids = map(int, re.findall(r"cuLaunchKernel\w* .*grid=(\d+)", calls))
    assert len(grids) == 10
    assert 1 <= sum(grids[:5]) * 32 * 64 / (case.tokens * case.rows) < 1.01
