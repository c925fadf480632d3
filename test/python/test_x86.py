"""The schedules for AVX-512 and VNNI.

Each is assembled for its CPU. It is also run on this one, whatever that is: llm-expand-math turns
the instructions that a target lacks into portable vector code.
"""

import functools
import re

import numpy as np
import pytest

import harness
import test_ops_int8_cache
import test_ops_schemes
from op_suite import check, numbered
from test_ops_quantized import CUSTOM, Matmul
from test_ops_search import flat_rows

# What each CPU's byte products must be made of.
CPUS = {
    "skylake-avx512": r"vpmaddubsw\s.*zmm",
    "znver4": r"vpdpbusd\s.*zmm",
    "alderlake": r"vpdpbusd\s.*ymm",
}
CASES = numbered(
    [
        Matmul("q4g192", "int8", 20, 400),
        Matmul("q4_0", "int8", 33, 100),
        Matmul("q8_0", "int8", 17, 70),
        Matmul("q3f16_1", "int8", 5, 90),
        Matmul(CUSTOM[1], "int8", 5, 50),
        Matmul("q0f16", "f32", 17, 50),
    ]
)
GIVEN = {name: test_ops_schemes.SUITE.cases[name] for name in ("given3", "given4", "given5")}
ATTENTION = test_ops_int8_cache.CASES["int8paged0"]
SOURCE = "\n".join(
    f"func.func @{name}{case.source}"
    for name, case in (CASES | GIVEN | {"attention": ATTENTION}).items()
)

pytestmark = pytest.mark.parametrize("cpu", CPUS, scope="module")


@pytest.fixture(scope="module")
def bundle(cpu, tmp_path_factory):
    """Scheduled for `cpu`, and then compiled for this machine."""
    dumped = harness.tool("llm-opt", "--llm-lower-to-cpu", "--dump-pass-pipeline").stderr
    passes = dumped[dumped.index("builtin.module(") + len("builtin.module(") :]
    before, schedule, after = passes.partition("convert-llm-to-vector")
    target = f"llm-detect-target{{target=x86_64-linux-gnu cpu={cpu}}}"
    pipeline = f"builtin.module({target},{before}{schedule},llm-detect-target{after}"
    lowered = harness.tool("llm-opt", f"--pass-pipeline={pipeline}", stdin=SOURCE).stdout
    return harness.emit_bundle(lowered, tmp_path_factory.mktemp(cpu) / "bundle")


@pytest.mark.parametrize("name", CASES)
def test_matmul(bundle, name, rng):
    case, call = CASES[name], functools.partial(bundle.call, name)
    check(call, (case.trial(*inputs) for inputs in draw_inputs(case, rng)))


def draw_inputs(case, rng):
    # Each height of a last tile, and more tokens than stream the weights.
    for tokens in (1, 2, 7, 11, 29):
        yield case.random_rows(rng, tokens), case.random_rows(rng, case.rows)
    yield np.ones((2, case.columns), np.float32), flat_rows(rng, case.rows, case.columns)


@pytest.mark.parametrize("name", GIVEN)
def test_offsets_and_factors(bundle, name, rng):
    test_ops_schemes.check(functools.partial(bundle.call, name), GIVEN[name], rng, [1, 13])


def test_attention(bundle, rng):
    check(functools.partial(bundle.call, "attention"), ATTENTION.trials(rng))


def test_instructions(cpu, tmp_path):
    source = f"func.func @f{CASES['matmul0'].source}"
    lowered = harness.lower_mlir(source, target="x86_64-linux-gnu", cpu=cpu)
    harness.tool("llm-translate", "--emit-object", "-", "-o", tmp_path / "f.o", stdin=lowered)
    assert re.search(CPUS[cpu], harness.run(["llvm-objdump-22", "-d", tmp_path / "f.o"]).stdout)
