"""Narrow floats on targets that lack them, against llvm::APFloat and ml_dtypes."""

import functools

import numpy as np
import pytest

from harness import DTYPES, compile_mlir, tool
from tables import Table, evaluate, odd

FLOATS = [
    "f16",
    "bf16",
    "f8E4M3FN",
    "f8E5M2",
    "f8E4M3FNUZ",
    "f8E5M2FNUZ",
    "f8E8M0FNU",
    "f4E2M1FN",
]
# How to compile, and the types to try.
TARGETS = {
    "native": ({}, FLOATS),
    "x86-64": ({"cpu": "x86-64"}, ["f16", "bf16"]),
    "tensors": (
        {"passes": ["--llm-legalize-dtypes=types=f16,f8E5M2,i8,i16", "--canonicalize"]},
        ["f16", "f8E5M2"],
    ),
    "vulkan:baseline": ({"device": "vulkan:baseline"}, FLOATS),
    "cuda": ({"device": "cuda:sm_90a"}, ["f16", "bf16", "f8E4M3FN", "f8E5M2"]),
    "vulkan": ({"device": "vulkan"}, ["f16", "bf16", "f8E4M3FN"]),
    **{
        f"vulkan:-{feature}": ({"device": f"vulkan:-{feature}"}, [name])
        for feature, name in [
            ("f16", "f16"),
            ("i16", "f16"),
            ("storage16", "f16"),
            ("i8", "f8E4M3FN"),
            ("storage8", "f8E4M3FN"),
        ]
    },
}
CASES = [(target, name) for target, (_, names) in TARGETS.items() for name in names]
ARITHMETIC = {
    "%r = arith.addf %a, %b : $T": lambda a, b, _: a + b,
    "%r = arith.maximumf %a, %b : $T": lambda a, b, _: np.maximum(a, b),
    "%p_ = arith.mulf %a, %b : $T\n%r = arith.addf %p_, %a : $T": (
        lambda a, b, rounded: rounded(a * b) + a
    ),
    "%c_ = arith.constant 2.0 : $T\n%r = arith.mulf %a, %c_ : $T": lambda a, *_: a * 2,
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def codes_of(array):
    return array.view(f"u{array.itemsize}")


def apfloat(array, source, result):
    """Converts with llvm::APFloat."""
    text = " ".join(map(str, codes_of(array).tolist()))
    dtype = np.dtype(DTYPES[result])
    codes = tool("apfloat-convert", source, result, stdin=text).stdout.split()
    return np.array(codes, f"u{dtype.itemsize}").view(dtype)


def assert_same(actual, expected):
    """The same bits, except that any NaN equals any NaN."""
    is_nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), is_nan)
    np.testing.assert_array_equal(codes_of(actual)[~is_nan], codes_of(expected)[~is_nan])


def all_numbers(name):
    dtype = np.dtype(DTYPES[name])
    count = 16 if name == "f4E2M1FN" else 256**dtype.itemsize
    return odd(np.arange(count, dtype=f"u{dtype.itemsize}").view(dtype))


@functools.cache
def boundaries(name, dtype=np.float32):
    """Each number, each tie and the neighbours of both, up to past the largest number."""
    sizes = np.unique(np.abs(all_numbers(name).astype(float)))
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.concatenate([[0], sizes, [2 * sizes[-1] - sizes[-2], 2 * sizes[-1]]])
    ties = ((sizes[:-1] + sizes[1:]) / 2).astype(dtype)
    info = np.finfo(dtype)
    ends = [np.inf, np.nan, 1e5, info.max, info.tiny, info.smallest_subnormal]
    x = [sizes, ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(np.inf)), ends]
    # A NaN with only its last bit set looks like infinity once that is cut off.
    x = np.concatenate([*x, (codes_of(dtype([np.inf])) + 1).view(dtype)], dtype=dtype)
    return odd(np.concatenate([x, -x]))


def is_defined(x, name):
    """APFloat has no bits for an infinite f4 or a negative E8M0."""
    if name == "f8E8M0FNU":
        return ~(x < 0)
    return ~np.isinf(x) | (name != "f4E2M1FN")


@functools.cache
def encoded_boundaries(name):
    return apfloat(boundaries(name), "f32", name)


def operands(name):
    """Finite numbers whose products are far from the subnormals of f32, which GPUs flush."""
    numbers = all_numbers(name)
    size = np.abs(numbers.astype(float))
    numbers = numbers[(size > 2.0**-40) & (size < 2.0**40)]
    return list(np.random.default_rng(1).choice(numbers, (2, 4001)))


def integers(width):
    """Numbers just beside ties of bf16 and E8M0, which go wrong if f32 rounds them first."""
    ties = [tie << shift for tie in (257, 259, 384) for shift in range(width - 9)]
    sizes = [*range(600), *(tie + step for tie in ties for step in (-1, 0, 1))]
    return odd(
        np.array([*sizes, *(-size for size in sizes), -(2 ** (width - 1))], f"i{width // 8}")
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    @functools.cache
    def run(target):
        options, names = TARGETS[target]
        tables = {}
        for name in names:
            truncate = f"%r = arith.truncf %a : $T to {name}"
            convert = [f"%r = arith.{op} %a : $T to {name}" for op in ("sitofp", "uitofp")]
            extend = "%r = arith.extf %a : $T to f32"
            tables["decode", name] = Table(name, "f32", [extend], [all_numbers(name)])
            tables["encode", name] = Table("f32", name, [truncate], [boundaries(name)])
            tables["compute", name] = Table(name, name, list(ARITHMETIC), operands(name))
            if name == "bf16":
                tables[32] = Table("i32", name, convert, [integers(32)])
                tables[64] = Table("i64", name, convert, [integers(64)])
            if "device" not in options:
                tables["f64", name] = Table("f64", name, [truncate], [boundaries(name, np.float64)])
        folder = tmp_path_factory.mktemp("floats") / "bundle"
        return evaluate(tables, lambda source: compile_mlir(source, folder, **options))

    return run


@pytest.mark.parametrize(("target", "name"), CASES)
def test_every_code_decodes(target, name, results):
    (actual,), numbers = results(target)["decode", name], all_numbers(name)
    assert_same(actual, apfloat(numbers, name, "f32"))
    assert_same(actual, numbers.astype(np.float32))


@pytest.mark.parametrize(("target", "name"), CASES)
def test_every_boundary_encodes(target, name, results):
    (actual,), x = results(target)["encode", name], boundaries(name)
    defined = is_defined(x, name)
    assert_same(actual[defined], encoded_boundaries(name)[defined])
    # Here the two oracles differ.
    disputed = {"f8E8M0FNU": np.abs(x) < 2.0**-126, "f4E2M1FN": np.isnan(x)}
    agreed = ~disputed.get(name, np.zeros(len(x), bool))
    assert_same(actual[agreed], x[agreed].astype(DTYPES[name]))


@pytest.mark.parametrize(("target", "name"), CASES)
def test_each_operation_rounds(target, name, results):
    a, b = (x.astype(np.float32) for x in operands(name))
    for actual, oracle in zip(results(target)["compute", name], ARITHMETIC.values(), strict=True):
        exact = oracle(a, b, lambda x: x.astype(DTYPES[name]).astype(np.float32))
        assert_same(actual, exact.astype(DTYPES[name]))


@pytest.mark.parametrize(("target", "name"), [c for c in CASES if "device" not in TARGETS[c[0]][0]])
def test_f64_rounds_once(target, name, results):
    (actual,), x = results(target)["f64", name], boundaries(name, np.float64)
    defined = is_defined(x, name)
    assert_same(actual[defined], apfloat(x[defined], "f64", name))


@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize("target", [target for target, name in CASES if name == "bf16"])
def test_integers_round_once(target, width, results):
    for actual, kind in zip(results(target)[width], ["i", "ui"], strict=True):
        assert_same(actual, apfloat(integers(width), f"{kind}{width}", "bf16"))


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2"])
def test_llm_run_reads_ml_dtypes_files(name, tmp_path):
    kind, x = f"tensor<?x{name}>", all_numbers(name)
    source = f"""func.func @f(%x: {kind}) -> {kind} {{
      %y = arith.negf %x : {kind}
      return %y : {kind}
    }}"""
    bundle = compile_mlir(source, tmp_path / "bundle").folder
    np.save(tmp_path / "x.npy", x)
    files = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy"]
    tool("llm-run", bundle, "--function", "f", *files)
    codes = np.load(tmp_path / "y.npy")
    assert codes.dtype == np.uint8
    assert_same(codes.view(x.dtype), -x)
