"""The inline code that stands in for libm, against NumPy."""

import math

import numpy as np
import pytest

from harness import compile_mlir

erf = np.vectorize(math.erf)
# The oracle, and the range of the argument.
FUNCTIONS = {
    "exp": (np.exp, -80, 80),
    "exp2": (np.exp2, -20, 20),
    "expm1": (np.expm1, -5, 5),
    "log": (np.log, 1e-6, 1e6),
    "log2": (np.log2, 1e-6, 1e6),
    "log10": (np.log10, 1e-6, 1e6),
    "log1p": (np.log1p, -0.9, 10),
    "sin": (np.sin, -1e6, 1e6),
    "cos": (np.cos, -1e6, 1e6),
    "tan": (np.tan, -1.5, 1.5),
    "tanh": (np.tanh, -12, 12),
    "sinh": (np.sinh, -10, 10),
    "cosh": (np.cosh, -10, 10),
    "asin": (np.arcsin, -1, 1),
    "acos": (np.arccos, -1, 1),
    "atan": (np.arctan, -50, 50),
    "asinh": (np.arcsinh, -1e4, 1e4),
    "acosh": (np.arccosh, 1, 1e4),
    "atanh": (np.arctanh, -0.99, 0.99),
    "erf": (erf, -5, 5),
    "cbrt": (np.cbrt, -100, 100),
    "rsqrt": (lambda x: x**-0.5, 1e-6, 1e6),
}
ROUNDINGS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}


def mapping(name, body, source="f32", result="f32", arity=1):
    """A function that applies `body`, which makes %r from %a and %b, to each element."""
    tensors = [f"%t{i}" for i in range(arity)]
    kind = f"tensor<?x{source}>"
    return f"""
    func.func @{name}({", ".join(f"{t}: {kind}" for t in tensors)}) -> tensor<?x{result}> {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %t0, %c0 : {kind}
      %empty = tensor.empty(%n) : tensor<?x{result}>
      %out = linalg.map ins({", ".join(tensors)} : {", ".join([kind] * arity)})
          outs(%empty : tensor<?x{result}>)
          ({", ".join(f"%{v}: {source}" for v in "ab"[:arity])}, %unused: {result}) {{
        {body}
        linalg.yield %r : {result}
      }}
      return %out : tensor<?x{result}>
    }}"""


MACHINES = {
    "native": {},
    "baseline": {"cpu": "x86-64"},
    "vulkan": {"device": "vulkan:baseline"},
    "cuda": {"device": "cuda:sm_80"},
}


@pytest.fixture(scope="module", params=MACHINES)
def bundle(request, tmp_path_factory):
    source = [mapping(name, f"%r = math.{name} %a : f32") for name in FUNCTIONS | ROUNDINGS]
    source.append(mapping("power", "%r = math.powf %a, %b : f32", arity=2))
    folder = tmp_path_factory.mktemp("math") / "b"
    return compile_mlir("".join(source), folder, **MACHINES[request.param]).using(validate=False)


def assert_same_bits(actual, expected):
    """Any NaN equals any NaN."""
    wide, expected_wide = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(wide, expected_wide)
    number = ~np.isnan(wide)
    np.testing.assert_array_equal(np.signbit(wide[number]), np.signbit(expected_wide[number]))


def is_subnormal(x):
    """A GPU's f32 arithmetic may take these for zero."""
    size = np.abs(x.astype(float))
    return (size > 0) & (size < np.finfo(np.float32).tiny)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name, bundle, rng):
    oracle, low, high = FUNCTIONS[name]
    x = np.concatenate([rng.uniform(low, high, 1001), np.clip(rng.normal(size=1000), low, high)])
    x = x.astype(np.float32)
    np.testing.assert_allclose(bundle.call(name, x), oracle(x.astype(float)), rtol=4e-6, atol=3e-7)


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding(name, bundle, rng):
    halves = np.arange(-9, 10, dtype=np.float32) / 2
    edges = [-0.0, np.inf, -np.inf, np.nan, 2**23 - 0.5, 2**23 + 1, -(2**31), 1e30]
    x = np.concatenate(
        [halves, np.nextafter(halves, 99), np.nextafter(halves, -99), edges, rng.normal(0, 99, 99)]
    ).astype(np.float32)
    if bundle.on_gpu:
        x = x[~is_subnormal(x)]
    assert_same_bits(bundle.call(name, x), ROUNDINGS[name](x.astype(float)))


def test_power(bundle):
    values = np.float32([0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 7.25, np.inf, -np.inf, np.nan])
    base, exponent = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = np.power(base.astype(float), exponent.astype(float))
    np.testing.assert_allclose(bundle.call("power", base, exponent), expected, rtol=4e-6)
