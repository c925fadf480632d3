"""The harness of bench/run at tiny sizes, without llama.cpp. No speed is asserted."""

import json
import sys

import numpy as np
import pytest

import harness
from ceilings import Costs
from measure import Work, take_turns
from report import IK, KL, LLAMA, OURS, SECONDS, TOKENS, Row, Target
from shapes import SHAPES, write_config
from sweep import Cell, Timing, find_cliffs

LLAMA_BENCH = """#!/bin/sh
echo "$@" >> "$0.log"
if [ "$1" = --help ]; then echo '  -rtr, -gp'; else echo '[{"avg_ts": 123.0}]'; fi
"""


def bench(script, *args, **options):
    command = [sys.executable, harness.ROOT / "bench" / f"{script}.py", *args]
    return harness.run(command, env=harness.LLMC_ENV, **options)


def test_table(tmp_path):
    peer, saved = tmp_path / "llama-bench", tmp_path / "run.json"
    peer.write_text(LLAMA_BENCH)
    peer.chmod(0o755)
    flags = ["--shapes=tiny", "--no-llama-cpp", "--work", tmp_path, "--json", saved, "--rounds=1"]
    flags += ["--prefill=16", "--depth=40", "--decode=4", "--llama-bench", peer]

    def rows():
        return {row["name"]: row for row in json.loads(saved.read_text())["rows"]}

    bench("compare", "tiny prefill", "after 40", "first token", *flags)
    before = rows()
    assert list(before) == ["tiny first token", "tiny prefill 16", "tiny decode after 40"]
    assert before["tiny prefill 16"]["samples"][IK] == [123]
    assert before["tiny prefill 16"]["samples"][OURS][0] > 0
    assert "-fa 1 -rtr 1" in (calls := peer.with_suffix(".log").read_text())
    assert "-gp 40,4" in calls

    # A later run replaces its own rows and keeps the others.
    output = bench("compare", "after 40", "sequences", *flags).stdout
    after = rows()
    assert list(after) == [*before, "tiny decode of 8 sequences"]
    assert after["tiny prefill 16"] == before["tiny prefill 16"]
    assert after["tiny decode after 40"] != before["tiny decode after 40"]
    assert all(f"\n| {name} | " in output for name in after)
    assert bench("compare", "--show", saved).stdout == output

    assert "2 threads, and this run" in bench("compare", *flags, "--threads=1", status=1).stderr
    assert "no row matches 'typo'" in bench("compare", "typo", *flags, status=1).stderr

    # Nothing is timed once the logits are wrong.
    (expected,) = tmp_path.glob("tiny/logits-exact-*.npy")
    for file in (expected, *tmp_path.glob("tiny/logits-q4_0-*.npy")):
        np.save(file, np.load(file)[::-1])
    assert "our default differ by" in bench("compare", "tiny prefill", *flags, status=1).stderr
    assert rows() == after


@pytest.mark.parametrize(
    ("format", "ceiling", "bits"), [("q4_0", "4-bit", 4.5), ("q0f16", "f32", 16)]
)
def test_limits(tmp_path, format, ceiling, bits):
    shape = SHAPES["1B"]
    write_config(shape, tmp_path)
    options = ["--no-weights", f"--quantization={format}", "--kv-dtype=f16"]
    command = [*harness.LLMC, "compile", tmp_path, *options, "-o", tmp_path / "bundle"]
    harness.run(command, env=harness.LLMC_ENV)
    costs = Costs(tmp_path / "bundle", shape)
    ceilings = {"read": 48e9, "f32": 110e9, "int8": 345e9, "4-bit": 258e9}

    layers, head, attention = 973_078_528, 128256 * 2048, 16 * 2048 * 4097
    seconds = (layers + head / 4096) / ceilings[ceiling] + attention / 110e9
    assert costs.limit(Work(prefill=True, tokens=4096), ceilings) == pytest.approx(1 / seconds)
    read = (layers + head) * bits / 8 + (4096 + 32) * 16 * 2 * 512 * 2
    decode = Work(prefill=False, tokens=64, depth=4096)
    assert costs.limit(decode, ceilings) == pytest.approx(48e9 / read, rel=1e-3)
    assert costs.limit(decode, {"read": 48e9}) is None


@pytest.mark.parametrize(
    ("unit", "samples", "target", "verdict"),
    [
        (TOKENS, {OURS: [1, 85, 500], IK: [42]}, Target({IK: 2}), "yes"),
        (TOKENS, {OURS: [85], IK: [43]}, Target({IK: 2}), "**no**"),
        (TOKENS, {OURS: [79], IK: [43]}, Target({IK: 2}), "**no**, and under 80%"),
        (TOKENS, {OURS: [85]}, Target({IK: 2}), "unknown"),
        (TOKENS, {OURS: [85]}, Target(share=0.9), "**no**"),
        (TOKENS, {OURS: [85]}, Target(), ""),
        (SECONDS, {OURS: [3], LLAMA: [7]}, Target({LLAMA: 2}, most=4, megabytes=200), "yes"),
        (SECONDS, {OURS: [3], LLAMA: [5]}, Target({LLAMA: 2}, most=4), "**no**"),
        (SECONDS, {OURS: [5]}, Target({LLAMA: 2}, most=4), "**no**"),
        (SECONDS, {OURS: [3]}, Target(megabytes=100), "**no**"),
        (KL, {OURS: [0.05], "q4_0": [0.1]}, Target({"q4_0": 0.6}), "yes"),
        (KL, {OURS: [0.07], "q4_0": [0.1]}, Target({"q4_0": 0.6}), "**no**"),
    ],
)
def test_verdicts(unit, samples, target, verdict):
    limit = 100 if unit == TOKENS else None
    assert Row("row", unit, samples, target, limit, megabytes=150).verdict() == verdict


def test_engines_alternate():
    calls = []

    def timer(name):
        return lambda: calls.append(name) or {name: len(calls)}

    assert take_turns([(timer("a"), 2), (timer("b"), 2)]) == {"a": [1, 3], "b": [2, 4]}
    assert take_turns([(timer("a"), 2), (timer("b"), 1)]) == {"a": [5, 7], "b": [6]}


def test_sweep():
    output = bench("sweep", "^decode family gpt2$").stdout
    (line,) = (line for line in output.splitlines() if "gpt2" in line)
    milliseconds, rate = map(float, line.split("|")[2:4])
    assert milliseconds * rate == pytest.approx(1000, rel=0.02)


def test_cliffs():
    # A step could take 1 ms for each token.
    milliseconds = {1: 1.1, 2: 2.2, 3: 5.5, 4: 4.4, 5: 5.5, 6: 13}
    series = [
        Timing(Cell("", str(n), SHAPES["tiny"], Work(prefill=True, tokens=n)), n / ms * 1e3, 1e3)
        for n, ms in milliseconds.items()
    ]
    dip = "its neighbours reach 91%"
    assert [find_cliffs(series, index) for index in range(6)] == [
        *([], [], [dip, "slower than a step of 4"]),
        *([], [], ["under 50% of its limit", dip]),
    ]
