"""llm ops tile and fuse from transform scripts, and take tile sizes from options."""

import re

import numpy as np
import pytest

import harness
from op_suite import PLACES, Cache, assert_close, attend, function, normal, paged, rope, tensor
from oracles import round_trip

ROWS, HEADS, KEYS = tensor("?x32xf32"), tensor("?x4x8xf32"), tensor("?x2x8xf32")
MASK, LIST = tensor("?x?xi1"), tensor("?xi32")
CACHE = Cache(2, 8, "f32", 4)
ANY = "!transform.any_op"


@pytest.fixture
def transform(tmp_path):
    """Runs a step on the op of some name, and gives the module."""

    def run(source, name, step, status=0):
        script = tmp_path / "script.mlir"
        script.write_text(f"""module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: {ANY}) {{
            %op = transform.structured.match ops{{["{name}"]}} in %root : ({ANY}) -> {ANY}
            {step}
            transform.yield
          }}
        }}""")
        load = f"--transform-preload-library=transform-library-paths={script}"
        source = f"func.func @f{source}"
        result = harness.tool(
            "llm-opt", load, "--transform-interpreter", stdin=source, status=status
        )
        return result.stderr if status else result.stdout

    return run


def tile(sizes, how="tile_using_for"):
    count = 1 + (1 if how == "tile_using_forall" else np.count_nonzero(sizes))
    results = ", ".join([ANY] * count)
    return (
        f"%r:{count} = transform.structured.{how} %op tile_sizes {sizes} : ({ANY}) -> ({results})"
    )


def ops_in_loops(text):
    return set(re.findall(r"^ {6,}%.+ = llm\.(\w+)", text, re.MULTILINE))


def test_producers_fuse_into_a_linalg_op(transform, compile_mlir, rng):
    matrix = "!llm.quantized<32x32, q4_0>"
    body = f"""
        %q = llm.quantize %w : tensor<32x32xf32> -> {matrix}
        %a = llm.embedding %q, %ids : {matrix}, {LIST} -> {ROWS}
        %b = llm.layer_norm %a, %g {{epsilon = 0.1 : f32}} : {ROWS}, tensor<32xf32>
        %c = llm.rms_norm %b, %g {{epsilon = 0.1 : f32}} : {ROWS}, tensor<32xf32>
        %d = llm.quantized_matmul %c, %q : {ROWS}, {matrix} -> {ROWS}
        %zero = arith.constant 0 : index
        %tokens = tensor.dim %ids, %zero : {LIST}
        %empty = tensor.empty(%tokens) : {ROWS}
        %y = linalg.tanh ins(%d : {ROWS}) outs(%empty : {ROWS}) -> {ROWS}"""
    source = function(
        {"ids": LIST, "w": "tensor<32x32xf32>", "g": "tensor<32xf32>"}, body, {"y": ROWS}
    )
    cleanup = f"""transform.apply_patterns to %root {{
        transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    }} : {ANY}"""
    fused = transform(source, "linalg.tanh", tile([4, 16], "fuse") + "\n" + cleanup)
    assert ops_in_loops(fused) == {"embedding", "layer_norm", "rms_norm", "quantized_matmul"}
    assert len(re.findall(r"= llm\.", fused)) == 5

    ids, w, g = rng.integers(0, 32, 11, np.int32), normal(rng, (32, 32)) / 6, normal(rng, 32)
    table = round_trip(w, "q4_0").astype(float)
    x = table[ids] - table[ids].mean(1, keepdims=True)
    for _ in range(2):
        x = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * g
    assert_close(compile_mlir(fused).call("f", ids, w, g), np.tanh(x @ table.T))


def plain_attention(attributes):
    body = f"""
        %r = llm.rope %q, %p {{base = 100.0 : f32}} : {HEADS}, {LIST}
        %y = llm.attention %r keys(%k, %v : {KEYS}, {KEYS}) mask(%m : {MASK})
            {{{attributes}}} : {HEADS}"""
    return function({"q": HEADS, "p": LIST, "k": KEYS, "v": KEYS, "m": MASK}, body, {"y": HEADS})


@pytest.mark.parametrize(
    ("attributes", "step"),
    [
        ("causal, window = 5 : i32", tile([3, 2], "fuse")),
        ("causal", tile([4, 1], "tile_using_forall")),
        ("", tile([5])),
    ],
    ids=["fuse", "forall", "for"],
)
def test_plain_attention(attributes, step, transform, compile_mlir, rng):
    tiled = transform(plain_attention(attributes), "llm.attention", step)
    assert ops_in_loops(tiled) == ({"attention", "rope"} if "fuse" in step else {"attention"})
    bundle = compile_mlir(tiled)
    for tokens, keys in [(7, 13), (9, 2)]:
        q, (k, v) = normal(rng, (tokens, 4, 8)), normal(rng, (2, keys, 2, 8))
        positions, mask = np.arange(tokens, dtype=np.int32), rng.random((tokens, keys)) < 0.8
        age = positions[:, None] + keys - tokens - np.arange(keys)
        seen = mask & ((age >= 0) | (not attributes)) & ((age < 5) | ("window" not in attributes))
        rotated = rope(q, positions, 100 ** -(np.arange(4) / 4))
        expected = np.stack([attend(x, k[s], v[s]) for x, s in zip(rotated, seen, strict=True)])
        assert_close(bundle.call("f", q, positions, k, v, mask), expected)


def test_ops_on_a_cache(transform, compile_mlir, rng):
    place, types = paged("cache", CACHE)
    body = f"""
        %k, %v = llm.kv_read {place} : {types} -> {KEYS}
        %y = llm.attention %v cache({place} : {types}) {{causal}} : {KEYS}"""
    source = function({"cache": str(CACHE), **PLACES}, body, {"y": KEYS})
    tiled = transform(source, "llm.attention", tile([3], "fuse"))
    assert ops_in_loops(tiled) == {"attention", "kv_read"}

    table, pages, sequences, positions = CACHE.allocate(rng, [(2, 9), (0, 4)])
    content = CACHE.random(rng, pages)
    expected = []
    for sequence, position in zip(sequences, positions, strict=True):
        k, v = content[:, *CACHE.locate(table, sequence, np.arange(position + 1))]
        expected.append(attend(v[-1], k, v))
    actual = compile_mlir(tiled).call("f", CACHE.pack(content), table, sequences, positions)
    assert_close(actual, np.stack(expected))


def test_uneven_tiles_of_heads_are_refused(transform):
    error = transform(plain_attention("causal"), "llm.attention", tile([0, 3]), status=1)
    assert "needs a tile size that divides its 4 heads" in error


def test_tile_sizes_as_options(rng, tmp_path):
    source = f"""func.func @f(%x: {ROWS}, %w: tensor<32x32xf32>, %y: {ROWS}) -> {ROWS} {{
      %z = linalg.matmul ins(%x, %w : {ROWS}, tensor<32x32xf32>) outs(%y : {ROWS}) -> {ROWS}
      return %z : {ROWS}
    }}"""
    flags = ["--llm-lower-to-cpu=matmul-tiles=5,10,16,8", "--mlir-print-ir-after=llm-select-tiles"]
    lowered = harness.tool("llm-opt", *flags, stdin=source)
    assert "llm.tiles = array<i64: 5, 10, 16, 8>" in lowered.stderr
    harness.tool("llm-translate", "--emit-bundle", "-", "-o", tmp_path / "b", stdin=lowered.stdout)
    x, w, y = normal(rng, (23, 32)), normal(rng, (32, 32)), normal(rng, (23, 32))
    assert_close(harness.Bundle(tmp_path / "b").call("f", x, w, y), x.astype(float) @ w + y)


def test_a_kernel_reads_a_slice_of_dynamic_width(compile_mlir, rng):
    corner = tensor("?x?xf32")
    body = f"""
        %part = tensor.extract_slice %x[0, 0] [%n, %n] [1, 1] : tensor<8x8xf32> to {corner}
        %y = arith.negf %part : {corner}"""
    source = function({"x": "tensor<8x8xf32>", "n": "index"}, body, {"y": corner})
    x = normal(rng, (8, 8))
    assert np.array_equal(compile_mlir(f"func.func @f{source}").call("f", x, 3), -x[:3, :3])
