"""The runtime's CUDA driver against the test double of libcuda: its calls and its refusals."""

import json
import re
import shutil
import sys
import zlib

import numpy as np
import pytest

import checkpoints
import harness
from test_sessions import CONFIG, Script

FUNCTIONS = """
!row = tensor<?xf32>
!matrix = tensor<1100x500xf32>
func.func @add(%a: !row, %b: !row) -> !row {
  %sum = arith.addf %a, %b : !row
  return %sum : !row
}
func.func @two(%a: !row, %b: !row) -> (!row, !row) {
  %twice = arith.addf %a, %a : !row
  %square = arith.mulf %b, %b : !row
  return %twice, %square : !row, !row
}
func.func @weight() -> !matrix {
  %w = llm.weight "/absent.safetensors" "w" : !matrix
  %negated = arith.negf %w : !matrix
  return %negated : !matrix
}
"""
SKIP = {"FAKE_CUDA_SKIP_KERNELS": "1"}


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    return checkpoints.save(CONFIG, tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="module")
def model(model_folder, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("model") / "bundle"
    return harness.compile_model(model_folder, bundle, "q0f32", device="cuda:sm_90a")


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions") / "bundle"
    lowered = harness.lower_mlir(FUNCTIONS, device="cuda:sm_89")
    harness.tool("llm-translate", "--emit-bundle", "-", "--no-weights", "-o", folder, stdin=lowered)
    return harness.Bundle(folder).using("--random-weights")


@pytest.fixture
def ones(tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(4, np.float32))
    return tmp_path / "ones.npy"


@pytest.fixture
def run(tmp_path):
    """Gives what llm-run printed, and its calls of libcuda. The double must find no mistake."""

    def run(bundle, *args, status=0, **env):
        log = tmp_path / "log"
        log.write_text("")
        env = bundle.env | env | {"FAKE_CUDA_LOG": str(log)}
        result = harness.tool(
            "llm-run", bundle.folder, *args, *bundle.flags, env=env, status=status
        )
        assert "fake libcuda" not in result.stderr
        return result, log.read_text().splitlines()

    return run


def named(calls, prefix):
    return [call for call in calls if call.startswith(prefix)]


def split_steps(calls):
    """The calls before each wait, but for those that switch contexts."""
    text = "\n".join(call for call in calls if not call.startswith("cuCtx"))
    return [step.split("\n") for step in text.split("\ncuStreamSynchronize -> 0\n")]


def get_symbols(calls):
    return [call.split()[0] for call in calls]


def generating(count):
    return "--tokens", "1", "--generate", "--max-tokens", count


def edit(bundle, folder):
    shutil.copytree(bundle.folder, folder)
    return harness.Bundle(folder).using(*bundle.flags)


def save_manifest(bundle):
    (bundle.folder / "manifest.json").write_text(json.dumps(bundle.manifest))


def test_a_decode_step_is_one_graph(model, run):
    _, calls = run(model, *generating(70), **SKIP)
    steps = [get_symbols(step) for step in split_steps(calls) if named(step, "cuMemcpyDtoH")]
    replay = [*["cuMemcpyHtoDAsync_v2"] * 5, "cuGraphLaunch", "cuMemcpyDtoHAsync_v2"]
    # The page table gets wider at each page.
    others = {position: step for position, step in enumerate(steps) if step != replay}
    assert (len(steps), list(others)) == (70, [0, 1, 32, 64])
    assert "cuStreamBeginCapture_v2" not in others[0]
    assert "cuGraphInstantiateWithFlags" in others[1]
    assert "cuGraphExecUpdate_v2" in others[32]
    assert len(named(calls, "cuGraphInstantiate")) == 1

    captured = [call for call in calls if "captured" in call]
    assert set(get_symbols(captured)) == {"cuLaunchKernelEx"}
    dependent = ["dependent=1" in call for call in captured[: len(captured) // 3]]
    assert dependent == [False] + [True] * (len(dependent) - 1)


def test_older_code_gets_no_dependent_launch(model_folder, compile_model, run):
    bundle = compile_model(model_folder, "q0f32", device="cuda:sm_80")
    _, calls = run(bundle, *generating(3), **SKIP)
    assert named(calls, "cuGraphLaunch")
    assert all("dependent=0" in call for call in named(calls, "cuLaunchKernelEx"))


def test_a_refused_update_gives_a_new_graph(model, run):
    _, calls = run(model, *generating(40), FAKE_CUDA_FAIL="cuGraphExecUpdate_v2:1:910", **SKIP)
    assert len(named(calls, "cuGraphInstantiate")) == 2
    assert len(named(calls, "cuGraphLaunch")) == 37


def test_no_graph_outlives_the_memory_of_a_cache(model, run):
    _, calls = run(model, *generating(260), **SKIP)
    after = get_symbols(calls[calls.index("cuMemFree_v2 -> 0") :])
    assert after.index("cuGraphInstantiateWithFlags") < after.index("cuGraphLaunch")


def test_replays_compute_each_steps_logits(model_folder, model):
    """In two contexts at once, and across a page, a fork and a change of the batch."""
    script = Script(model_folder, model)
    first = script.create()
    script.append({first: 28})
    for _ in range(7):
        script.append({first: 1})
    second = script.create(first)
    for _ in range(3):
        script.append({first: 1, second: 1})
        script.append({second: 1})
    script.report()
    assert all(report["replays"] >= 3 for report in script.run(contexts=2))


@pytest.mark.parametrize("size", [1, 1000, (1 << 20) + 3])
def test_repeated_function(functions, rng, size):
    """The last size is more than the pinned memory holds."""
    a, b = rng.standard_normal((2, size), np.float32)
    bundle = functions.using("--repeat", 3 if size < 1 << 20 else 1)
    np.testing.assert_array_equal(bundle.call("add", a, b), a + b)
    assert bundle.report["replays"] == (2 if size < 1 << 20 else 0)


def test_each_call_is_checked(model, functions, run, ones):
    """One that frees has no one to report to. After any other's failure nothing is leaked."""
    unchecked = r"Destroy|Free|Unload|Release|Pop|GetError"
    commands = [(model, *generating(34)), (functions, "--time-kernels", "add", ones, ones)]
    seen = set()
    for command in commands:
        symbols = get_symbols(run(*command, **SKIP)[1])
        for symbol in sorted(set(symbols) - seen):
            if re.search(unchecked, symbol):
                continue
            result, _ = run(*command, status=1, FAKE_CUDA_FAIL=symbol, **SKIP)
            assert re.search("CUDA cannot|the NVIDIA driver", result.stderr), symbol
        seen |= set(symbols)
    assert len(seen) >= 38


def test_a_failure_while_capturing_leaves_the_session_usable(model_folder, model, run):
    _, calls = run(model, *generating(1), **SKIP)
    # The second step is launched, and then captured.
    number = 2 * len(named(calls, "cuLaunchKernelEx")) + 1
    bundle = model.using()
    bundle.env = model.env | {"FAKE_CUDA_FAIL": f"cuLaunchKernelEx:{number}:701"}
    script = Script(model_folder, bundle)
    sequence = script.create()
    script.append({sequence: 1})
    script.append({sequence: 1}, error="CUDA cannot launch")
    for _ in range(2):
        script.append({sequence: 1})
    script.run()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"FAKE_CUDA_DEVICES": "0"}, "no cuda device was found"),
        ({"FAKE_CUDA_VERSION": "12020"}, "too old: it has CUDA 12.2, and CUDA 12.4 (driver 550)"),
        ({"FAKE_CUDA_CAPABILITY": "75"}, "is too old: it is sm_75, and sm_80 or later is needed"),
        ({"FAKE_CUDA_CAPABILITY": "89"}, "is sm_89 where sm_90a is needed"),
        ({"FAKE_CUDA_CAPABILITY": "100"}, "is sm_100 where sm_90a is needed"),
        ({"FAKE_CUDA_MEMORY": "100000"}, " of 100000 are in use"),
        ({"FAKE_CUDA_FAIL": "cuMemAlloc_v2:1:2"}, " are free"),
        ({"FAKE_CUDA_FAIL": "cuModuleLoadDataEx:1:222"}, "too old for this PTX; update the driver"),
        ({"FAKE_CUDA_FAIL": "cuInit:1:803"}, "the NVIDIA driver does not start"),
    ],
)
def test_refusals(model, run, env, message):
    result, _ = run(model, *generating(1), status=1, **env)
    assert message in result.stderr


def test_no_driver(model, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("")
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = harness.tool("llm-run", model.folder, *generating(1), env=env, status=1)
    assert "the NVIDIA driver is not installed" in result.stderr
    assert "--device cpu" in result.stderr


def test_a_later_gpu_runs_an_earlier_architecture(functions, run, ones):
    call = "--call", "add", ones, ones
    result, _ = run(functions, *call, status=1, FAKE_CUDA_CAPABILITY="86")
    assert "is sm_86 where sm_89 or later is needed" in result.stderr
    _, calls = run(functions, *call, FAKE_CUDA_CAPABILITY="100")
    assert named(calls, "cuModuleLoad") == [
        "cuModuleLoadDataEx cubin -> 209",
        "cuModuleLoadDataEx ptx -> 0",
    ]


@pytest.mark.parametrize("code", [200, 300])
def test_a_cubin_that_the_driver_finds_invalid_gives_way_to_ptx(functions, run, ones, code):
    failure = f"cuModuleLoadDataEx:1:{code}"
    _, calls = run(functions, "--call", "add", ones, ones, FAKE_CUDA_FAIL=failure)
    refused, loaded = named(calls, "cuModuleLoad")
    assert refused.endswith(f"-> {code}")
    assert loaded == "cuModuleLoadDataEx ptx -> 0"


def test_damaged_bundles(functions, new_folder, ones):
    def refusal(bundle):
        save_manifest(bundle)
        return bundle.run("--call", "add", ones, ones, status=1).stderr

    bundle = edit(functions, new_folder())
    for cubin in bundle.folder.glob("kernels/*.cubin"):
        cubin.write_bytes(cubin.read_bytes()[:-1])
    assert ".cubin: the file is damaged" in refusal(bundle)

    bundle = edit(functions, new_folder())
    for (program,) in bundle.manifest["device"]["programs"]:
        text = (bundle.folder / program["file"]).read_text().replace("ret;", "nonsense;")
        (bundle.folder / program["file"]).write_text(text)
        program["crc32"] = zlib.crc32(text.encode())
    assert re.search("cannot compile this PTX:\n.*nonsense", refusal(bundle))

    for name in ["", "sm_", "sm_089", "sm_89x", "sm_-89", "sm_99999999999", "compute_89"]:
        bundle.manifest["device"]["architecture"] = name
        assert "must be an architecture such as sm_80" in refusal(bundle)


def test_random_weights_repeat_on_the_device(functions, run, tmp_path):
    _, calls = run(functions, "--call", "weight", tmp_path / "w.npy")
    assert named(calls, "cuMemcpyHtoD") == ["cuMemcpyHtoDAsync_v2 bytes=1048576 -> 0"]
    weight, period = np.load(tmp_path / "w.npy").ravel(), 1 << 18
    np.testing.assert_array_equal(weight[period:], weight[:-period])
    assert ((np.abs(weight) >= 2**-7) & (np.abs(weight) < 2**-6)).all()
    assert len(np.unique(weight)) > period * 0.9


def test_a_benchmarks_depth_is_not_computed(model):
    bundle = model.using()
    bundle.env = model.env | SKIP
    bundle.run("--benchmark", "--prefill", 0, "--decode", 2, "--depth", 5000, "--chunk", 128)
    assert bundle.report["calls"] == 5


def test_timing_leaves_out_the_copies(functions, run, ones, tmp_path):
    calls = [
        ("two", ones, ones, tmp_path / "y.npy"),
        ("add", ones),
        ("absent",),
        ("add", ones, ones),
    ]
    flags = [word for call in calls for word in ("--time-kernels", *call)]
    result, log = run(functions, *flags, "--repeat", 3, status=1)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["function"] for line in lines] == [call[0] for call in calls]
    assert [bool(line["seconds"]) for line in lines] == [True, False, False, True]
    assert "was given 1 file(s)" in result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [2] * 4)
    timed = [f"cuGraphLaunch nodes={nodes} -> 0" for nodes in (2, 1) for _ in range(4)]
    assert named(log, "cuGraphLaunch") == timed


def test_table(tmp_path):
    script = [sys.executable, harness.ROOT / "bench" / "cuda_table.py"]
    env = harness.LLMC_ENV | harness.cuda_env() | {"LLM_DIALECT_PTXAS": ""}
    bundles = "matmul", "attention", "q4"
    harness.run([*script, "compile", tmp_path, *bundles, "--small", "--target=host"], env=env)
    flags = ["--llm-run", harness.BIN / "llm-run", "--no-peers", "--rounds=1", "--bandwidth=1"]

    def get_rows(*patterns, **faults):
        command = [*script, "run", tmp_path, *patterns, *flags]
        output = harness.run(command, env=env | faults, status=1).stdout
        rows = [line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("| ")]
        return {row[0]: row for row in rows[2:]}, output

    rows, _ = get_rows("t=(2|20)$", "attention", "model .* decode")
    assert [name for name, row in rows.items() if row[-1] == "FAILED"] == ["model fp8 decode"]
    assert [float(row[-2]) < 2e-3 for row in rows.values() if row[-2]] == [True] * 4
    assert "tokens/s" in rows["model q4 decode"][2]

    rows, output = get_rows("t=1$", "attention decode", **SKIP)
    assert [row[-1] for row in rows.values()] == ["FAILED"] * 2
    assert output.count("the output is wrong") == 2
