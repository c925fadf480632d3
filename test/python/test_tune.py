"""llmc tune, its file, and the compiles that read it."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import checkpoints
import harness
from llm_dialect import CompileError, Error, Module, Options, trial, tune, tuning_file
from tiny_models import EXACT, assert_matches

# All the matmuls that start a kernel have one shape.
CONFIG = checkpoints.llama(
    vocab_size=256, hidden_size=256, intermediate_size=256, num_hidden_layers=1
)
OPTIONS = {"quantization": "q0f32"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_DIALECT_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return checkpoints.save(CONFIG, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def select(model):
    """`select(options)` gives the entries for what `llm-select-tiles` chooses."""
    detect, quantize, _ = Options(**OPTIONS).passes()
    module = Module.import_model(model).run(f"{detect},{quantize}")

    def run(options=""):
        remarks = module.run(f"llm-select-tiles{{report {options}}}").diagnostics
        entries = [json.loads(remark.message) for remark in remarks]
        return {e["op"]: e for e in entries if "256x256" in e.get("weight", "256x256")}

    return run


def entries(file):
    return json.loads(file.read_text())["entries"]


def test_search_stores_what_wins(model, select, cache, monkeypatch):
    """Everything is real but the clock, by which only a matmul's fourth size gains."""
    matmul, attention = select()["matmul"], select()["attention"]
    tiles_of, compile_op, seconds = {}, trial.Trial.compile, trial.Trial.seconds
    better = [*matmul["tiles"][:3], matmul["tiles"][3] // 2]

    def compile_and_note(self, tiles):
        function = compile_op(self, tiles)
        tiles_of[function] = tiles
        return function

    def clock(self, function):
        return [0.9 if tiles_of[function] == better else 1.0 for _ in seconds(self, function)]

    def neighbors(tiles, position):
        # The compiler refuses the second.
        return [[*tiles[:3], size] for size in (tiles[3] // 2, 10**6) if position == 3]

    monkeypatch.setattr(trial.Trial, "compile", compile_and_note)
    monkeypatch.setattr(trial.Trial, "seconds", clock)
    monkeypatch.setattr(tune, "_neighbors", neighbors)
    monkeypatch.setattr(tune, "_SCREENING_ROUNDS", (1, 1))
    monkeypatch.setattr(tune, "_FINAL_ROUNDS", (7, 7))
    cache.mkdir()
    foreign = matmul | {"cpu": "another"}
    (cache / "tuning.json").write_text(tuning_file.dumps([foreign, attention]))

    outcomes = {op["op"]: c for op, c in tune.tune(model, Options(**OPTIONS), 600, threads=1)}
    assert outcomes["attention"] is None
    assert outcomes["matmul"].speedups["prefill"] == pytest.approx(1 / 0.9)
    assert entries(cache / "tuning.json") == [foreign, matmul | {"tiles": better}]
    assert [file.name for file in cache.iterdir()] == ["tuning.json"]


def test_noise_is_no_gain(rng):
    def wins(ratios):
        def times():
            # Now and then a sample is interrupted.
            return np.exp(rng.normal(0, 0.03, (21, 2))) + (rng.random((21, 2)) < 0.05)

        return sum(tune.is_faster(times(), times() * ratios) for _ in range(200))

    assert wins([1, 1]) < 10
    assert wins([0.85, 1]) > 170
    assert wins([0.7, 1.1]) == 0


def test_compiles_read_the_file(model, select, cache, tmp_path):
    def inspect(*flags):
        result = harness.llmc("inspect", model, "--quantization=q0f32", "--json", *flags)
        return json.loads(result.stdout)["code"], "Compiling" in result.stderr

    plain, _ = inspect()
    for op, tiles in zip(select().values(), [[3, 9, 48, 64], [2, 4, 64, 2]], strict=True):
        tuning_file.update(cache / "tuning.json", op, tiles)
    tuned, is_fresh = inspect()
    assert (tuned != plain, is_fresh) == (True, True)
    (bundle,) = cache.glob("*/*/manifest.json")
    assert_matches(harness.Bundle(bundle.parent), model, "q0f32", EXACT)

    # Storing the same again leaves the cached bundles as they are.
    tuning_file.update(cache / "tuning.json", op, tiles)
    assert inspect() == (tuned, False)
    assert inspect("--tuning=none")[0] == plain
    moved = (cache / "tuning.json").rename(tmp_path / 'a "b", $(c)=é.json')
    assert inspect("--tuning", moved)[0] == tuned


def test_only_a_matching_entry_applies(select, tmp_path):
    default, file = select(), tmp_path / "tuning.json"
    matmul, attention = default["matmul"], default["attention"]
    other = {"tiles": [1, 8, 64, 32]}
    misses = [
        matmul | other | {"cpu": "another"},
        matmul | other | {"activations": "int8"},
        attention | other | {"heads": 64},
    ]
    file.write_text(tuning_file.dumps(misses))
    assert select(f"tuning={file}") == default

    text = tuning_file.dumps([matmul | other, attention | other])
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert select(f"tuning={file}") == {"matmul": matmul | other, "attention": attention | other}
    assert select(f"tuning={file} matmul=0") == {"matmul": matmul, "attention": attention | other}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-9], "invalid JSON"),
        (lambda text: "{}", "no 'format_version'"),
        (lambda text: text.replace(": 1,", ": 2,"), "version 2, and this release reads version 1"),
        (lambda text: text.replace("entries", "entires"), "expected array"),
        (lambda text: text.replace("weight", "wait"), r"missing value at entries\[0\].weight"),
        (lambda text: text.replace("matmul", "softmax"), "expected matmul or attention"),
        (lambda text: text.replace('"op"', '"x": 1, "op"'), "unknown field"),
        (lambda text: text.replace("[3,", '["3",'), "expected integer"),
        (lambda text: text.replace("[3,", "[0,"), "must be from 1"),
    ],
)
def test_damaged_file(damage, cause, select, tmp_path):
    file = tmp_path / "tuning.json"
    file.write_text(damage(tuning_file.dumps([select()["matmul"] | {"tiles": [3, 9, 48, 64]}])))
    with pytest.raises(CompileError, match=cause) as refusal:
        select(f"tuning={file}")
    assert str(file) in str(refusal.value)


def test_the_command(model, cache, tmp_path):
    assert "unmeasured" in harness.llmc("tune", model, "--budget=0.001").stderr
    (cache / "tuning.json").write_text("{")
    assert "tuning.json': invalid JSON" in harness.llmc("tune", model, status=1).stderr
    assert (cache / "tuning.json").read_text() == "{"
    flags = ["--tuning", tmp_path / "absent.json", "-o", tmp_path / "out"]
    assert "absent.json" in harness.llmc("compile", model, *flags, status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "vulkan"}, "only --target host"),
        ({"target": "android"}, "only --target host"),
        ({"device": "vulkan", "tuning": "file"}, "is for --device cpu"),
        ({"tuning": "none"}, "leaves no file"),
        ({"tuning": "a}b"}, "braces"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(Error, match=message):
        tune.choose_file(Options(**options))


def test_concurrent_updates_lose_nothing(tmp_path):
    file, ops = tmp_path / "tuning.json", [{"heads": heads} for heads in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda op: tuning_file.update(file, op, [1]), ops))
    assert sorted(entry["heads"] for entry in entries(file)) == list(range(40))
