"""Cross-compiled bundles, run by an aarch64 llm-run on emulated CPUs."""

import functools
import itertools
import json
import shutil
import signal

import numpy as np
import pytest

import checkpoints
import harness
import test_ops_attention as attention
import test_ops_quantized as quantized
import test_ops_search as search
from op_suite import Cache, check, normal, numbered
from oracles import INTEGER_SCHEMES, relative_l2
from test_embedding import EXAMPLE, INCLUDE, PROMPT
from test_ops_int8_cache import SHORT, Int8Cache, Int8Paged
from test_ops_quantized import CUSTOM, Matmul
from tiny_models import EXACT, INT8, assert_matches, default_logits

# The variant that each of qemu's CPUs should pick.
CPUS = {"cortex-a53": "baseline", "cortex-a76": "dotprod", "max": "i8mm"}
each_cpu = pytest.mark.parametrize("cpu", CPUS)


@functools.cache
def build_llm_run():
    folder = harness.BIN.parent / "aarch64"
    toolchain = harness.ROOT / "cmake" / "toolchains" / "aarch64-linux-gnu.cmake"
    # Optimizing the runtime would take longer than emulating it does.
    options = ["-G", "Ninja", "--toolchain", toolchain, "-DCMAKE_BUILD_TYPE=None"]
    harness.run(["cmake", "-S", harness.ROOT / "runtime", "-B", folder, *options])
    harness.run(["ninja", "-C", folder, "llm-run"], timeout=600)
    return folder / "bin" / "llm-run"


def emulate(cpu, *command, **options):
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]
    return harness.run(["prlimit", "--core=0", *qemu, *command], **options)


class Emulated(harness.Bundle):
    def __init__(self, folder, cpu):
        super().__init__(folder)
        self.cpu = cpu

    def run(self, *args, **options):
        return emulate(self.cpu, build_llm_run(), self.folder, *args, **options)

    def benchmark(self, **options):
        return self.run("--benchmark", "--json", "--prefill=2", "--decode=0", **options)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return checkpoints.save(checkpoints.llama(), tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    @functools.cache
    def compile_for(scheme, cpu=None):
        folder = tmp_path_factory.mktemp(scheme) / "bundle"
        options = {"target": "android", "cpu": cpu}
        if scheme not in INTEGER_SCHEMES:
            options["kv_dtype"] = "f32"
        return harness.compile_model(checkpoint, folder, scheme, **options).folder

    return compile_for


@each_cpu
@pytest.mark.parametrize(
    ("scheme", "tolerance"), [("q4f16_0", INT8), ("q3f16_0", INT8), ("e4m3_e4m3_f16", EXACT)]
)
def test_model(scheme, tolerance, cpu, checkpoint, model):
    bundle = Emulated(model(scheme), cpu)
    assert_matches(bundle, checkpoint, scheme, tolerance, count=37, decode_from=29)
    assert json.loads(bundle.benchmark().stdout)["variant"] == CPUS[cpu]


def test_default_scheme(checkpoint, tmp_path):
    tokens = checkpoints.random_tokens(12)
    expected = default_logits(checkpoint, tokens)
    bundle = harness.compile_model(checkpoint, tmp_path / "bundle", "q4", target="android")
    for cpu in CPUS:
        actual = Emulated(bundle.folder, cpu).logits(tokens, decode_from=9)
        assert relative_l2(actual, expected) < INT8


def with_variants(folder, copy, edit):
    manifest = shutil.copytree(folder, copy) / "manifest.json"
    content = json.loads(manifest.read_text())
    edit(content["target"]["variants"])
    manifest.write_text(json.dumps(content))
    return copy


@pytest.mark.parametrize(("cpu", "index"), [("cortex-a53", 1), ("cortex-a76", 2)])
def test_chosen_variant_is_what_runs(cpu, index, model, tmp_path):
    """A manifest that understates a variant's needs leads the CPU to an illegal instruction."""
    folder = with_variants(
        model("q4f16_0"), tmp_path / "copy", lambda variants: variants[index].update(features=[])
    )
    Emulated(folder, cpu).benchmark(status=-signal.SIGILL)


def test_variant_with_an_unknown_feature_is_passed_over(model, tmp_path):
    folder = with_variants(
        model("q4f16_0"), tmp_path / "copy", lambda variants: variants[2]["features"].append("new")
    )
    assert json.loads(Emulated(folder, "max").benchmark().stdout)["variant"] == "dotprod"


def test_variants_without_a_baseline_are_refused(model, tmp_path):
    folder = with_variants(model("q4f16_0"), tmp_path / "copy", lambda variants: variants.pop(0))
    error = Emulated(folder, "max").benchmark(status=1).stderr
    assert "must start with a variant that needs no feature" in error


def test_statically_linked(checkpoint, model, tmp_path):
    schemes = ["q4f16_0", "q3f16_0"]
    first = shutil.copytree(model(schemes[0]), tmp_path / "first")
    second = shutil.copytree(model(schemes[1]), tmp_path / "second")
    app, runtime = tmp_path / "app", build_llm_run().parents[1] / "libLLMRuntime.a"
    sources = [EXAMPLE, first / "model.o", second / "model.o", runtime, "-lstdc++", "-lm"]
    harness.run(["aarch64-linux-gnu-gcc", INCLUDE, f"-I{tmp_path}", *sources, "-o", app])
    for cpu in CPUS:
        lines = emulate(cpu, app, first, second).stdout.splitlines()
        for line, scheme in zip(lines, schemes, strict=True):
            expected = checkpoints.logits(checkpoint, PROMPT, scheme)[-1]
            assert relative_l2(np.array(line.split(), np.float32), expected) < INT8
    wrong = with_variants(
        first, tmp_path / "copy", lambda variants: variants[2].update(features=[])
    )
    emulate("cortex-a76", app, wrong, second, status=-signal.SIGILL)


def test_named_cpu(checkpoint, model):
    bundle = Emulated(model("q4f16_0", "cortex-a76"), "cortex-a76")
    assert bundle.manifest["target"]["variants"] == [{"name": "baseline", "features": []}]
    assert_matches(bundle, checkpoint, "q4f16_0", INT8, count=9, decode_from=7)
    error = Emulated(bundle.folder, "cortex-a53").benchmark(status=1).stderr
    for part in ("'cortex-a76'", "dotprod", "this aarch64 CPU lacks", "llmc compile"):
        assert part in error


class Tiled(Matmul):
    """Odd tokens leave smmla no pairs, and these are more than fit in registers."""

    @property
    def source(self):
        return super().source.replace("{}", "{llm.tiles = array<i64: 7, 14, 16, 64>}")


MATMULS = numbered(
    [
        Matmul("q4_0", "int8", 35, 1100),
        Matmul("q8_0", "int8", 21, 77),
        Matmul("q3f16_1", "int8", 17, 123),
        Matmul("q4f32_1", "int8", 1, 33, "f16", "bf16"),
        *(Matmul(scheme, "int8", 19, 2 * scheme[1] + 1) for scheme in CUSTOM),
        Tiled("q4_0", "int8", 19, 100),
        Matmul("q4g256", "int8", 19, 600),
        Matmul("q5g192", "int8", 17, 200),
        Matmul((3, 96), "int8", 5, 100),
    ]
)
# These have the same code on every CPU.
FLOAT_MATMULS = {
    "floats": Matmul("q0f16", "f32", 19, 301),
    "codes": Matmul("q4_0", "f32", 19, 301),
    "levels": Matmul("q4g192", "f32", 19, 301),
}
ATTENTIONS = {
    "attention": attention.Paged(6, Cache(2, 40, "f16", 32), window=50),
    "int8_cache": Int8Paged(3, Int8Cache(1, 80), spans=SHORT),
}


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    cases = MATMULS | FLOAT_MATMULS | ATTENTIONS
    source = "\n".join(f"func.func @{name}{case.source}" for name, case in cases.items())
    folder = tmp_path_factory.mktemp("ops") / "bundle"
    harness.compile_mlir(source, folder, target="aarch64-linux-gnu")
    return lambda cpu, name: functools.partial(Emulated(folder, cpu).call, name)


@pytest.mark.parametrize(
    ("cpu", "name"),
    [*itertools.product(CPUS, MATMULS), *(("cortex-a53", name) for name in FLOAT_MATMULS)],
)
def test_matmul(cpu, name, call, rng):
    case = (MATMULS | FLOAT_MATMULS)[name]
    weight = normal(rng, (case.rows, case.columns))
    for tokens in (1, 17):
        check(
            call(cpu, name), [case.trial(normal(rng, (tokens, case.columns), case.input), weight)]
        )
    quantized.test_matmul_of_extreme_codes(call(cpu, name), case)


@each_cpu
@pytest.mark.parametrize("name", ["matmul9", "matmul10", "matmul11"])
def test_sums_of_levels_do_not_overflow(cpu, name, call, rng):
    search.test_sums_of_levels_do_not_overflow(call(cpu, name), MATMULS[name], rng)


@each_cpu
def test_short_last_tiles(cpu, call, rng):
    case = MATMULS["matmul9"]
    weight = normal(rng, (case.rows, case.columns))
    for tokens in (2, 3, 7, 28):
        check(call(cpu, "matmul9"), [case.trial(normal(rng, (tokens, case.columns)), weight)])


@each_cpu
def test_nan_stays_in_its_token(cpu, call, rng):
    x = normal(rng, (3, 1100))
    x[1, 5] = np.nan
    y = call(cpu, "matmul0")(x, normal(rng, (35, 1100)))
    assert np.isnan(y).sum(axis=1).tolist() == [0, 35, 0]


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name, call, rng):
    check(call("cortex-a53", name), ATTENTIONS[name].trials(rng))
