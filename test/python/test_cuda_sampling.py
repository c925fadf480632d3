"""A CUDA bundle's own sampler, on the test double, against NumPy and the runtime's sampler."""

import json

import numpy as np
import pytest

import harness
import table_model
from table_model import ROWS, VALID, VOCABULARY


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    source = table_model.save(folder)
    devices = {"cpu": "cpu", "cuda": "cuda:sm_90a"}
    return [harness.compile_mlir(source, folder / name, device=d) for name, d in devices.items()]


def generate(bundle, *flags, status=0, **rows):
    return bundle.run(*table_model.generating(*flags, **rows), status=status)


def ids(result):
    assert not result.stderr
    return [int(line) for line in result.stdout.split()]


@pytest.mark.parametrize("limit", [1, 1024, 1025, VOCABULARY - 1, VOCABULARY + 1])
def test_greedy(bundles, limit):
    count = 6 if limit == 1 else VALID
    tokens = ids(generate(bundles[1], "--vocab-limit", limit, count=count))
    assert tokens == ROWS[:count, :limit].argmax(1).tolist()


@pytest.mark.parametrize("flags", table_model.SETTINGS)
def test_a_seed_gives_the_hosts_tokens(bundles, flags):
    on_cpu, on_gpu = (ids(generate(b, *flags.split(), "--seed", len(flags))) for b in bundles)
    assert len(on_gpu) == VALID
    assert on_gpu == on_cpu


def test_a_step_brings_back_only_its_token(bundles, tmp_path):
    bundle = bundles[1].using()
    bundle.env = bundle.env | {"FAKE_CUDA_LOG": str(tmp_path / "log")}
    generate(bundle, "--temperature", 1, "--top-p", 0.9, count=6)
    calls = (tmp_path / "log").read_text().splitlines()
    downloads = [call for call in calls if call.startswith("cuMemcpyDtoH")]
    assert downloads == ["cuMemcpyDtoHAsync_v2 bytes=4 -> 0"] * 6
    assert (bundle.report["submissions"], bundle.report["replays"]) == (6, 4)


def test_logits_stay_available(bundles):
    np.testing.assert_array_equal(bundles[1].logits([0] * len(ROWS), decode_from=9), ROWS)


def test_batch(bundles):
    """Rows draw in order, across sequences and chunks."""
    script = "create\ncreate\nsample 0 5 0 0 0 0 0 1 2 0 0\nsample 1 1 0 0 1 0"
    on_cpu, on_gpu = (
        harness.tool("llm-session-script", b.folder, 96, 4, 0, 1, stdin=script, env=b.env).stdout
        for b in bundles
    )
    assert [len(json.loads(line)) for line in on_gpu.splitlines()[2:]] == [7, 2]
    assert on_gpu == on_cpu


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(
    ("position", "message"),
    [(12, "1 of 2100 logits are NaN"), (13, "logit is inf"), (14, "logit is -inf")],
)
def test_logits_that_cannot_be_sampled(bundles, temperature, position, message):
    result = generate(bundles[1], "--temperature", temperature, first=position, count=1, status=1)
    assert message in result.stderr


def test_padding_rows_may_hold_anything(bundles):
    tokens = ids(generate(bundles[1], "--vocab-limit", 2050, first=12, count=1))
    assert tokens == [ROWS[12, :2050].argmax()]
