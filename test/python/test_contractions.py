"""llm-quantize-weights on linalg contractions, and its choice of layers."""

import copy
import re

import numpy as np
import pytest
import torch

import checkpoints
import harness
from linalg_graph import Graph, functions, module
from op_suite import assert_close
from oracles import relative_l2, round_trip
from tiny_models import EXACT

SIZES = {"b": 3, "h": 2, "t": 5, "n": 24, "k": 40, "c": 2, "l": 20, "u": 1, "m": 12}


def weight(g, axes, summed="k", dtype="f32"):
    """A constant, whose data for NumPy is what q4_0 makes of it along the axes `summed`."""
    value = g.constant(axes, g.random(axes), dtype)
    order = "".join(axis for axis in axes if axis not in summed) + summed
    rows = value.over(order).reshape(-1, np.prod(g.shape(summed)))
    rounded = round_trip(rows, "q4_0").reshape(g.shape(order))
    value.data = rounded.transpose([order.index(axis) for axis in axes]).astype(float)
    return value


def product(x, w, y, op, *, view=None, initial=None, dynamic="", swap=False, **options):
    g = Graph(dynamic, **SIZES)
    operands = [g.argument(x), weight(g, w, **options)]
    if view:
        operands[1] = view(g, operands[1])
    output = initial(g) if initial else y
    return g.finish(g.contract(*operands[:: -1 if swap else 1], output, op))


def transposed(g, w):
    return g.transpose(w, "kn")


# Each case, and its number of matmuls.
CASES = {
    "matmul": (product("tk", "kn", "tn", "matmul", dynamic="t"), 1),
    "transposed": (product("tk", "nk", "tn", "matmul", view=transposed), 1),
    "on_the_left": (product("kt", "nk", "nt", "matmul", swap=True), 1),
    "matvec": (product("k", "nk", "n", "matvec", swap=True), 1),
    "vecmat": (product("k", "kn", "n", "vecmat"), 1),
    "one_output": (product("tk", "ku", "tu", "matmul"), 1),
    "maps": (product("kbt", "nk", "ntb", "contract", dynamic="bt"), 1),
    "widened": (product("btk", "nk", "btn", "generic", dtype="f16", dynamic="t"), 1),
    "two_sums": (product("tlc", "ncl", "tn", "generic", summed="cl"), 1),
    "reshaped": (
        product("tk", "hmk", "tn", "contract", view=lambda g, w: g.reshape(w, "nk", [[0, 1], [2]])),
        1,
    ),
    "broadcast": (
        product(
            *("btk", "nk", "btn", "batch_matmul"),
            view=lambda g, w: g.copy(transposed(g, w), "bkn"),
            dynamic="b",
        ),
        1,
    ),
    "batched": (product("btk", "bkn", "btn", "batch_matmul", dynamic="t"), 3),
    "heads_apart": (product("tk", "hkn", "thn", "contract"), 2),
    "batch_reduce": (product("ctl", "cln", "tn", "batch_reduce_matmul", summed="cl"), 1),
    "bias": (
        product("tk", "nk", "tn", "generic", initial=lambda g: g.copy(g.argument("n"), "tn")),
        1,
    ),
    "filled": (product("tk", "kn", "tn", "matmul", initial=lambda g: g.fill("tn", 2.5)), 1),
}
GRAPHS = {name: graph for name, (graph, _) in CASES.items()}
QUANTIZE = "--llm-quantize-weights=scheme=q4_0 activations=f32"


@pytest.fixture(scope="module")
def hoisted():
    passes = [QUANTIZE, "--llm-normalize-ops", "--llm-hoist-weights"]
    return functions(harness.tool("llm-opt", *passes, stdin=module(GRAPHS)).stdout)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contractions") / "bundle"
    return harness.compile_mlir(module(GRAPHS), folder, passes=[QUANTIZE])


@pytest.mark.parametrize("name", CASES)
def test_quantized_when_compiling(name, hoisted, bundle):
    graph, count = CASES[name]
    assert hoisted[name].count("llm.quantized_matmul") == count
    assert "llm.quantize " not in hoisted[name]
    assert_close(bundle.call(name, *graph.inputs), graph.expected)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_products_of_activations_get_kernels(device, compile_mlir):
    g = Graph("t", **SIZES)
    g.finish(g.contract(g.argument("bhtk"), g.argument("hbnk"), "bthn"))
    passes = ["--llm-raise-linalg", "--llm-normalize-ops"]
    source = harness.tool("llm-opt", *passes, stdin=module({"f": g})).stdout
    assert source.count("llm.quantized_matmul") == 1
    assert_close(compile_mlir(source, device=device).call("f", *g.inputs), g.expected)


def test_what_is_no_contraction_stays():
    source = GRAPHS["bias"].source
    edits = [
        ("arith.mulf", "arith.divf"),
        ("arith.addf", "arith.maximumf"),
        ("%x0, %x1", "%x2, %x1"),
    ]
    text = "".join(f"func.func @f{i}{source.replace(*edit)}" for i, edit in enumerate(edits))
    assert "llm." not in harness.tool("llm-opt", QUANTIZE, stdin=text).stdout


def test_dynamic_depth_is_checked(compile_mlir):
    source = """func.func @f(%x: tensor<2x?xf32>, %y: tensor<2x4xf32>) -> tensor<2x4xf32> {
      %w = arith.constant dense<1.0> : tensor<32x4xf32>
      %z = linalg.matmul ins(%x, %w : tensor<2x?xf32>, tensor<32x4xf32>)
          outs(%y : tensor<2x4xf32>) -> tensor<2x4xf32>
      return %z : tensor<2x4xf32>
    }"""
    bundle = compile_mlir(source, passes=[QUANTIZE])
    assert np.all(bundle.call("f", np.ones((2, 32), "f"), np.ones((2, 4), "f")) == 33)
    with pytest.raises(AssertionError, match="differ in size"):
        bundle.call("f", np.ones((2, 31), "f"), np.ones((2, 4), "f"))


def test_transposed_file_weights_are_quantized_when_compiling(checkpoint):
    source = harness.tool("llm-translate", "--import-model", checkpoint("gpt2"), "-o", "-").stdout
    passes = [QUANTIZE, "--llm-normalize-ops", "--canonicalize", "--llm-hoist-weights"]
    lowered = harness.tool("llm-opt", *passes, stdin=source).stdout
    assert re.search(r'c_fc.weight", type = !llm.quantized', lowered)


def test_schemes_are_mixed_by_name(checkpoint, tmp_path):
    folder, bundle = checkpoint("llama"), tmp_path / "bundle"
    rules = ["*.0.mlp.*=none", "*.mlp.*=q8_0", "lm_head.weight=q0f16"]
    options = ["--quantization=q4_0", "--activations=f32", "--kv-dtype=f32"]
    options += [f"--quantize-layers={rule}" for rule in rules]
    harness.llmc("compile", folder, *options, "-o", bundle)
    bundle = harness.Bundle(bundle)
    assert bundle.manifest["model"]["quantization"] == ",".join(["q4_0", *rules])

    model = copy.deepcopy(checkpoints.load(folder))
    schemes = {".0.mlp.": "q0f32", ".mlp.": "q8_0", "lm_head": "q0f16", "": "q4_0"}
    for name, matrix in model.named_parameters():
        if matrix.ndim == 2:
            scheme = next(scheme for part, scheme in schemes.items() if part in name)
            matrix.copy_(torch.from_numpy(round_trip(matrix, scheme)))
    tokens = checkpoints.random_tokens(20)
    assert relative_l2(bundle.logits(tokens), model(torch.tensor([tokens])).logits[0]) < EXACT


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("*.mpl.*=q8_0", "matches no matrix of floats; they have names such as model."),
        ("*=q8_0 scheme=q4", "is not PATTERN=Q"),
        ("*=q9", "q9 is not supported"),
    ],
)
def test_bad_layers_are_refused(rule, message, checkpoint, tmp_path):
    arguments = [checkpoint("llama"), "--quantize-layers", rule, "-o", tmp_path / "bundle"]
    assert message in harness.llmc("compile", *arguments, status=1).stderr
