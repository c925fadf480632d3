"""The pack's own logic, with bundles for the CPU."""

import json
import os
import shutil
import sys
import zipfile

import pytest

import cuda_pack
import cuda_runner
import harness

ONLY = "/(paged7|norm3|odd-q8_0|llama-q4_0)/"


def make(folder, cache, *flags):
    stages = ["--stages", "ops", "models", "--variants", "cpu"]
    return cuda_pack.main([str(folder), "--cache", str(cache), *stages, *flags])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    assert make(folder / "pack", folder / "cache", "--only", ONLY) == 0
    return folder


@pytest.fixture
def pack(original, tmp_path):
    return shutil.copytree(original / "pack", tmp_path / "moved")


def run(pack, *flags, status=0):
    """Programs in the pack's folder come first on the PATH."""
    env = {"PATH": f"{pack}:{os.environ['PATH']}", "PYTHONPATH": ""}
    result = harness.run([sys.executable, pack / "run", *flags], env=env, status=status)
    return result.stdout + result.stderr


def add_program(file, script):
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


def test_stages_and_filters(pack):
    add_program(pack / "compute-sanitizer", 'shift 4; exec "$@"')
    output = run(pack)
    for line in ("ops: 3 of 3 passed", "models: 1 of 1 passed", "memcheck: 2 of 2 passed"):
        assert line in output
    assert run(pack, "--stages", "ops", "--only", "paged|llama").startswith("ops: 1 of 1 passed")
    assert "nothing in the pack matches" in run(pack, "--only", "sm_80", status=1)


def test_wrong_results_are_named_and_the_rest_runs(pack):
    jobs = {job["name"]: job for job in json.loads((pack / "jobs.json").read_text())}
    calls = jobs["ops/norm3/cpu"]["calls"][2], jobs["models/llama-q4_0/cpu"]["runs"][0]
    for call in calls:
        file = pack / "data" / call["outputs"][0]["values"]
        values = cuda_runner.Runner(file.parent, None, 0).load(file.name)
        values[4] *= 1.02
        cuda_pack.save_array(file, values)
    output = run(pack, "--stages", "ops", "models", status=1)
    assert "ops: 2 of 3 passed" in output
    assert "FAILED ops/norm3/cpu\n    call 2, output 0: " in output
    assert "1 of 53 rows are wrong, from 4 to 4" in output


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("echo Invalid read; exit 99", [], "exit 99: Invalid read"),
        ("sleep 60 & wait", ["--timeout", 1], "timed out"),
        ("true", [], "was not written"),
        ("true", ["--budget", 0], "not run"),
    ],
)
def test_a_process_that_fails(script, flags, message, pack):
    add_program(pack / "compute-sanitizer", script)
    output = run(pack, "--stages", "sanitizer", *flags, status=1)
    assert "memcheck: 0 of 2 passed" in output
    assert message in output


def test_a_damaged_file_fails_only_its_case(pack):
    first, *_ = json.loads((pack / "jobs.json").read_text())
    (pack / "data" / first["bundle"][0]).write_text("cut off")
    assert "ops: 2 of 3 passed" in run(pack, "--stages", "ops", status=1)


def test_the_table_gets_its_flags_and_can_fail(pack):
    with zipfile.ZipFile(pack / "table.zip", "w") as archive:
        archive.writestr("cuda_table.py", "import sys; print(sys.argv[3]); sys.exit(3)")
    output = run(pack, "--stages", "table", "--table", "matmul", status=1)
    assert output.startswith("matmul\ntable: FAILED, exit 3")


def test_repacking_runs_no_tool(original, pack, monkeypatch):
    monkeypatch.setattr(harness, "tool", None)
    assert make(pack, original / "cache", "--only", "/norm3/") == 0
    assert "ops: 1 of 1 passed" in run(pack)


def test_a_case_that_does_not_compile_fails_both_commands(pack, tmp_path, monkeypatch):
    monkeypatch.setitem(cuda_pack.VARIANTS, "cpu", ("cuda:sm_1", "f32"))
    assert make(pack, tmp_path / "cache", "--only", "/norm3/") == 1
    assert "unknown architecture 'sm_1'" in run(pack, status=1)


def test_another_folder_is_not_replaced(original, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SystemExit, match="is not a pack"):
        make(tmp_path, original / "cache")
    assert (tmp_path / "notes").read_text() == "mine"
