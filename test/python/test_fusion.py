"""Hand-written layers whose ops fuse, or must not, against NumPy."""

import numpy as np
import pytest

from harness import compile_mlir
from oracles import relative_l2, round_trip

PRELUDE = """
!x = tensor<?x40xf32>
!w = tensor<40x40xf32>
!q = !llm.quantized<40x40, q4_0>
#id = affine_map<(t, n) -> (t, n)>
#row = affine_map<(t, n) -> (t)>
#column = affine_map<(t, n) -> (n)>
#swap = affine_map<(t, n) -> (n, t)>
"""


def matmul(result, x, q="%qa", tiles=""):
    attributes = f"{{llm.tiles = array<i64: {tiles}>}}" if tiles else ""
    return f"{result} = llm.quantized_matmul {x}, {q} {attributes} : !x, !q -> !x\n"


def generic(result, inputs, body):
    """`inputs` are names, or (name, type, map). `body` makes %r from %a0, %a1 and so on."""
    inputs = [(i, "!x", "#id") if isinstance(i, str) else i for i in inputs]
    names, types, maps = (", ".join(column) for column in zip(*inputs, strict=True))
    arguments = "".join(f"%a{i}: f32, " for i in range(len(inputs)))
    return f"""{result} = linalg.generic {{indexing_maps = [{maps}, #id],
        iterator_types = ["parallel", "parallel"]}} ins({names} : {types}) outs(%empty : !x) {{
      ^bb0({arguments}%unused: f32):
        {body}
        linalg.yield %r : f32
      }} -> !x\n"""


def binary(result, op, lhs, rhs):
    return generic(result, [lhs, rhs], f"%r = arith.{op} %a0, %a1 : f32")


NORM = "%n = llm.rms_norm %x, %v {epsilon = 1.0e-5 : f32} : !x, tensor<40xf32>\n"


def formula(result, body):
    """`body` makes %r from an element %a of %v, and may use %one."""
    return f"""{result} = linalg.map ins(%v : tensor<40xf32>) outs(%v : tensor<40xf32>)
      (%a: f32, %unused: f32) {{
        %one = arith.constant 1.0 : f32
        {body}
        linalg.yield %r : f32
      }}\n"""


def norm(x, v):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * v


def iterate(x, a):
    for _ in range(5):
        x = np.tanh(x @ a.T)
    return x


# The IR makes %y and %z from %x, the vector %v and the matrices %wa and %wb, or %qa and %qb
# quantized. The oracle gets x, v and the dequantized matrices.
LAYERS = {
    "product_also_returned": (
        matmul("%y", "%x") + binary("%z", "mulf", "%y", "%y"),
        lambda x, v, a, b: (x @ a.T, (x @ a.T) ** 2),
    ),
    "two_consumers": (
        matmul("%p", "%x") + binary("%y", "addf", "%p", "%x") + binary("%z", "mulf", "%p", "%y"),
        lambda x, v, a, b: (x @ a.T + x, x @ a.T * (x @ a.T + x)),
    ),
    "sibling_through_another_matmul": (
        matmul("%p", "%x")
        + matmul("%y", "%p")
        + matmul("%s", "%x", "%qb")
        + binary("%z", "subf", "%s", "%y"),
        lambda x, v, a, b: (x @ a.T @ a.T, x @ b.T - x @ a.T @ a.T),
    ),
    "input_used_again": (
        NORM + matmul("%p", "%n") + matmul("%y", "%n", "%qb") + binary("%z", "addf", "%p", "%n"),
        lambda x, v, a, b: (norm(x, v) @ b.T, norm(x, v) @ a.T + norm(x, v)),
    ),
    "elementwise_before": (
        NORM
        + binary("%m", "mulf", "%n", "%x")
        + matmul("%p", "%m")
        + matmul("%s", "%m", "%qb")
        + binary("%y", "subf", "%s", "%p")
        + binary("%z", "addf", "%x", "%x"),
        lambda x, v, a, b: (norm(x, v) * x @ (b - a).T, 2 * x),
    ),
    "formulas_as_weights_of_norms": (
        formula("%offset", "%r = arith.addf %a, %one : f32")
        + formula("%gain", "%r = math.exp %a : f32")
        + formula("%bias", "%r = arith.subf %one, %a : f32")
        + NORM.replace("%v", "%offset")
        + matmul("%y", "%n")
        + """%z = llm.layer_norm %x, %gain, %bias {epsilon = 1.0e-5 : f32}
          : !x, tensor<40xf32>, tensor<40xf32>\n""",
        lambda x, v, a, b: (
            norm(x, v + 1) @ a.T,
            norm(x - x.mean(-1, keepdims=True), np.exp(v)) + 1 - v,
        ),
    ),
    "gather_and_branch": (
        matmul("%p", "%x")
        + generic(
            "%y",
            ["%p", ("%v", "tensor<40xf32>", "#column")],
            """%i = linalg.index 1 : index
            %t = linalg.index 0 : index
            %c40 = arith.constant 40 : index
            %sum = arith.addi %i, %t : index
            %j = arith.remui %sum, %c40 : index
            %g = tensor.extract %v[%j] : tensor<40xf32>
            %less = arith.cmpf olt, %a0, %a1 : f32
            %r = scf.if %less -> f32 {
              %e = math.exp %g : f32
              scf.yield %e : f32
            } else {
              scf.yield %a0 : f32
            }""",
        )
        + generic(
            "%z",
            ["%p"],
            """%t = linalg.index 0 : index
            %first = tensor.extract %p[%t, %c0] : !x
            %r = arith.subf %a0, %first : f32""",
        ),
        lambda x, v, a, b: (
            np.where(x @ a.T < v, np.exp(v[np.indices(x.shape).sum(0) % 40]), x @ a.T),
            x @ a.T - (x @ a.T)[:, :1],
        ),
    ),
    "transposed_and_strided": (
        """%e = tensor.empty(%tokens) : tensor<40x?xf32>
        %t = linalg.transpose ins(%x : !x) outs(%e : tensor<40x?xf32>) permutation = [1, 0]
        %wide = tensor.concat dim(1) %x, %x : (!x, !x) -> tensor<?x80xf32>
        %odd = tensor.extract_slice %wide[0, 1] [%tokens, 40] [1, 2] : tensor<?x80xf32> to !x\n"""
        + matmul("%y", "%odd")
        + binary("%z", "addf", "%y", ("%t", "tensor<40x?xf32>", "#swap")),
        lambda x, v, a, b: (np.tile(x, 2)[:, 1::2] @ a.T, np.tile(x, 2)[:, 1::2] @ a.T + x),
    ),
    "plain_linalg": (
        """%da = llm.dequantize %qa : !q -> !w
        %y = linalg.matmul ins(%x, %da : !x, !w) outs(%x : !x) -> !x
        %z = linalg.softmax dimension(1) ins(%y : !x) outs(%empty : !x) -> !x\n""",
        lambda x, v, a, b: (
            x @ a + x,
            np.exp(x @ a + x) / np.exp(x @ a + x).sum(-1, keepdims=True),
        ),
    ),
    "loop": (
        """%c1 = arith.constant 1 : index
        %c5 = arith.constant 5 : index
        %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %x) -> !x {\n"""
        + matmul("%p", "%h")
        + generic("%next", ["%p"], "%r = math.tanh %a0 : f32")
        + "scf.yield %next : !x\n}\n"
        + binary("%z", "addf", "%y", "%x"),
        lambda x, v, a, b: (iterate(x, a), iterate(x, a) + x),
    ),
    "own_tiles": (
        matmul("%y", "%x", tiles="1, 1, 16, 1") + matmul("%z", "%x", "%qb", tiles="5, 15, 48, 64"),
        lambda x, v, a, b: (x @ a.T, x @ b.T),
    ),
}


def layer(name):
    """A function without its name."""
    return f"""(%x: !x, %v: tensor<40xf32>, %wa: !w, %wb: !w) -> (!x, !x) {{
          %c0 = arith.constant 0 : index
          %tokens = tensor.dim %x, %c0 : !x
          %empty = tensor.empty(%tokens) : !x
          %qa = llm.quantize %wa : !w -> !q
          %qb = llm.quantize %wb : !w -> !q
          {LAYERS[name][0]}
          return %y, %z : !x, !x
        }}\n"""


def draw(name, tokens, rng):
    """Inputs of a layer, and its results."""
    x, v = (rng.normal(size=shape).astype(np.float32) for shape in [(tokens, 40), 40])
    weights = rng.normal(0, 0.15, (2, 40, 40)).astype(np.float32)
    expected = LAYERS[name][1](x.astype(float), v, *(round_trip(w, "q4_0") for w in weights))
    return [x, v, *weights], expected


@pytest.fixture(scope="module", params=["cpu", "vulkan:baseline", "cuda:sm_80"])
def bundle(request, tmp_path_factory):
    functions = (f"func.func @{name}{layer(name)}" for name in LAYERS)
    folder = tmp_path_factory.mktemp("fusion") / "bundle"
    return compile_mlir(PRELUDE + "".join(functions), folder, device=request.param)


@pytest.mark.parametrize("tokens", [1, 7, 300])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, tokens, bundle, rng):
    inputs, expected = draw(name, tokens, rng)
    for actual, wanted in zip(bundle.call(name, *inputs), expected, strict=True):
        assert relative_l2(actual, wanted) < 1e-5


CORNERS = """
!m = tensor<7x40xf32>
!tall = tensor<2048x40xf32>
!cube = tensor<?x?x?xf32>
func.func @static_result(%x: !x, %w: !w) -> !m {
  %qa = llm.quantize %w : !w -> !q
  %square = arith.mulf %x, %x : !x
  %y = llm.quantized_matmul %square, %qa : !x, !q -> !m
  return %y : !m
}
func.func @fibonacci(%x: !m) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %r:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%a = %x, %b = %x) -> (!m, !m) {
    %sum = arith.addf %a, %b : !m
    scf.yield %sum, %a : !m, !m
  }
  return %r#0 : !m
}
func.func @reverse(%x: !tall) -> !tall {
  %twice = arith.addf %x, %x : !tall
  %empty = tensor.empty() : !tall
  %y = scf.forall (%i) in (2048) shared_outs(%out = %empty) -> !tall {
    %j = affine.apply affine_map<(i) -> (2047 - i)>(%i)
    %row = tensor.extract_slice %twice[%i, 0] [1, 40] [1, 1] : !tall to tensor<1x40xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%j, 0] [1, 40] [1, 1]
          : tensor<1x40xf32> into !tall
    }
  }
  return %y : !tall
}
"""


@pytest.mark.parametrize("device", ["cpu", "vulkan:baseline"])
def test_corners(device, compile_mlir, rng):
    sums = "".join(f"%s{i} = arith.addf %s{i - 1}, %t{i} : !cube\n" for i in range(1, 18))
    terms = "".join(f", %t{i}: !cube" for i in range(1, 18))
    chain = f"func.func @chain(%s0: !cube{terms}) -> !cube {{\n{sums}return %s17 : !cube\n}}"
    bundle = compile_mlir(PRELUDE + CORNERS + chain, device=device)

    x, weight, cubes = (
        rng.standard_normal(shape, np.float32) for shape in [(7, 40), (40, 40), (18, 2, 3, 5)]
    )
    expected = (x * x) @ round_trip(weight, "q4_0").T
    assert relative_l2(bundle.call("static_result", x, weight), expected) < 1e-5
    assert relative_l2(bundle.call("fibonacci", x), 13 * x) < 1e-6
    tall = rng.standard_normal((2048, 40), np.float32)
    np.testing.assert_array_equal(bundle.call("reverse", tall, threads=4), 2 * tall[::-1])
    assert relative_l2(bundle.call("chain", *cubes), cubes.sum(0)) < 1e-6
