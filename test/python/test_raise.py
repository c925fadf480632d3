"""llm-raise-linalg finds attention and RMS norm, and takes nothing else for them."""

import re

import numpy as np
import pytest
import torch

import decoder_layer
import harness
from linalg_graph import Graph, functions, module
from oracles import relative_l2, round_trip
from tiny_models import EXACT, INT8

INF = float("inf")
LOWEST = float(np.finfo(np.float32).min)
RAISE = "--llm-raise-linalg"


@pytest.mark.parametrize(
    ("form", "scheme", "activations", "device"),
    [
        ("eager", "q0f32", "f32", "cpu"),
        ("sdpa", "q4_0", "f32", "cpu"),
        ("sdpa", "q8_0", "int8", "cpu"),
        ("eager", "q4_0", "f32", "vulkan"),
    ],
)
def test_decoder_layer_from_torch_mlir(form, scheme, activations, device, compile_mlir):
    torch.manual_seed(0)
    layer = decoder_layer.Layer(form).requires_grad_(False)
    layer.q.weight *= 8  # So that attention is far from uniform.
    quantize = f"--llm-quantize-weights=scheme={scheme} activations={activations}"
    source = harness.tool("llm-opt", RAISE, quantize, stdin=decoder_layer.load(layer)).stdout
    assert source.count("llm.rms_norm") == 2
    assert source.count("llm.quantized_matmul") == 7
    (attention,) = re.findall("llm.attention .*", source)
    assert "{causal" in attention
    assert "mask" not in attention
    # No sum is left to plain loops, and no KV head is repeated.
    assert not re.search(r'"reduction"|= linalg\.\w*matmul', source)
    batch, tokens = decoder_layer.FORMS[form]
    assert f"x{2 * batch}x16xf32>)" in attention

    bundle = compile_mlir(source, device=device)
    for weight in (weight for weight in layer.parameters() if weight.ndim == 2):
        weight.copy_(torch.from_numpy(round_trip(weight, scheme)))
    for length in [tokens] if tokens else [1, 45]:
        x, *tables = layer.make_inputs(batch, length)
        actual = bundle.call("main", x, *tables)
        error = relative_l2(actual - x.numpy(), layer(x, *tables) - x)
        assert error < (INT8 if activations == "int8" else EXACT)


def softmax(g, s, *, over="j", shift="max", exp="exp", start=0.0):
    if shift:
        s = g("sub", s, g.reduce(shift, s, over, -INF))
    e = g(exp, s)
    return g("div", e, g.reduce("add", e, over, start))


def builtin_softmax(g, s, over="j"):
    output = g.empty(s.axes, "f32")
    text = f"""linalg.softmax dimension({s.axes.index(over)}) ins({g.typed(s)})
        outs({g.typed(output)}) -> {g.type(s.axes, "f32")}"""
    return g.emit(text, s.axes, "f32", softmax(g, s, over=over).over(s.axes))


def guarded(g, s, *, test=None, otherwise=0.0):
    blind = g.reduce("and", g("oeq", test or s, -INF), "j", True)
    return g("select", blind, otherwise, softmax(g, s))


def lag(g):
    return g("subi", g.index("j"), g.index("t"))


def causal(offset=0, fill=-INF):
    return lambda g, s: g("select", g("sle", lag(g), offset), s, fill)


def window(g, s):
    return g("select", g("or", g("sgt", lag(g), 0), g("sle", lag(g), -3)), -INF, s)


def given(fill, axes="tj", added=False):
    """A mask that is an argument, and hides every key from one query."""

    def hide(g, s):
        data = g.random(axes) > -0.3
        data[..., 1, :] = False
        mask = g.argument(axes, "i1", data)
        if added:
            return g("add", s, g("select", mask, 0.0, fill))
        return g("select", mask, s, fill)

    return hide


TRIANGLE = np.tri(6, dtype=bool)
HOLED = TRIANGLE ^ (np.arange(36).reshape(6, 6) == 25)


def table(visible, fill=-INF, shown=0.0):
    return lambda g, s: g("add", s, g.constant("tj", np.where(visible, shown, fill)))


def attention(hide=None, weigh=softmax, layout=("htd", "hjd", "hje", "hte"), **sizes):
    g = Graph(**{"b": 2, "h": 2, "g": 3, "t": 6, "j": 6, "d": 8, "e": 8} | sizes)
    q, k, v = (g.argument(axes) for axes in layout[:3])
    scores = g("mul", g.contract(q, k, layout[3].replace("e", "") + "j"), 0.5)
    weights = weigh(g, hide(g, scores) if hide else scores)
    return g.finish(g.contract(weights, v, layout[3]))


def repeated(order):
    """Six query heads over two KV heads, which are repeated in this order."""
    g = Graph(h=2, g=3, n=6, t=5, j=7, d=8, e=8)
    k, v = (
        g.reshape(g.copy(g.argument(f"hj{x}"), f"{order}j{x}"), f"nj{x}", [[0, 1], [2], [3]])
        for x in "de"
    )
    return g.finish(g.contract(softmax(g, g.contract(g.argument("ntd"), k, "ntj")), v, "nte"))


def sum_of_other(g, s):
    return g("div", g("exp", s), g.reduce("add", g("exp", g("abs", s)), "j", 0.0))


def transposed_sum(g, s):
    """Each query's weights are divided by the sum of the query at its key's position."""
    sums = g.reduce("add", g("exp", s), "j", 0.0)
    sums.axes = "hj"
    return g("div", g("exp", s), sums)


def norm(axes="td", over="d", weight="d", *, square=None, count=None, epsilon=1e-2, **options):
    g = Graph(options.get("dynamic", ""), b=2, t=8, d=8)
    x = g.argument(axes)
    squares = square(g, x) if square else g("mul", x, x)
    total = g.reduce("add", squares, over, options.get("start", 0.0))
    mean = g("div", total, count or 8.0)
    normalize = options.get("normalize", lambda g, x, m: g("mul", x, g("rsqrt", m)))
    y = normalize(g, x, g("add", mean, epsilon))
    return g.finish(g("mul", g("add", g.argument(weight), 1.0), y) if weight else y)


def random_attention(seed):
    """Any order of axes, any lengths, and any band of keys."""
    rng = np.random.default_rng(seed)
    layout = ["".join(rng.permutation(list(axes))) for axes in ("hgtd", "hjd", "hje", "hgte")]
    tokens, keys, high, width = map(int, rng.integers([1, 2, -2, 1], [6, 8, 4, 7]))

    def hide(g, s):
        fill = [-INF, LOWEST][seed % 2]
        return g(
            "select", g("and", g("sle", lag(g), high), g("sgt", lag(g), high - width)), s, fill
        )

    return attention(hide, layout=layout, t=tokens, j=keys), "attention"


# Each case, and a pattern that the op it becomes must match.
MASKED = r"attention.* mask\("
RAISED = {
    "plain": (attention(), r"attention[^{]*{scale = 5.0"),
    "unshifted": (attention(weigh=lambda g, s: softmax(g, s, shift=None)), "attention"),
    "builtin": (attention(causal(), builtin_softmax), r"\) {causal, scale"),
    "one_head": (attention(layout=("td", "dj", "je", "et")), "attention.*6x1x8"),
    "grouped": (attention(causal(), layout=("bthgd", "bjhd", "bhej", "bhtge")), "6x4x8.*6x12x8"),
    "consecutive": (repeated("hg"), "7x2x8.*5x6x8"),
    "interleaved": (repeated("gh"), "7x2x8.*5x6x8"),
    "decode": (attention(t=1), "attention.*1x2x8"),
    "later_queries": (attention(causal(3), j=9), r"xf32>\) {causal, scale"),
    "first_queries": (attention(causal(), j=9), r"mask\(.*\) {scale"),
    "one_ahead": (attention(causal(1)), r"mask\(.*\) {scale"),
    "one_behind": (attention(causal(-1)), MASKED),
    "unequal_lengths": (attention(causal(), dynamic="tj", j=9), r"mask\(.*\) {scale"),
    "window": (attention(window), r"xf32>\) {causal.*window = 3"),
    "capped": (
        attention(lambda g, s: causal(0, -1e9)(g, g("mul", g("tanh", g("div", s, 2.0)), 2.0))),
        "{causal, scale = 5.0.*soft_cap = 2.0",
    ),
    "added_table": (attention(table(TRIANGLE, LOWEST)), r"xf32>\) {causal, scale[^,]*}"),
    "table_with_hole": (attention(table(HOLED)), MASKED + ".*causal"),
    "bit_table": (
        attention(lambda g, s: g("select", g.constant("tj", ~TRIANGLE, "i1"), -INF, s)),
        r"xf32>\) {causal",
    ),
    "compared_table": (
        attention(lambda g, s: g("select", g("oeq", g.constant("tj", TRIANGLE), 0.0), -INF, s)),
        r"xf32>\) {causal",
    ),
    "blind_is_nan": (attention(given(-INF)), MASKED),
    "blind_is_zero": (attention(given(-INF, added=True), guarded), MASKED),
    "blind_is_mean": (attention(given(-1e9)), MASKED),
    "blind_is_absorbed": (attention(given(LOWEST, added=True)), MASKED),
    "two_masks": (attention(lambda g, s: causal(0, -1e9)(g, given(-1e9)(g, s))), MASKED),
    **{f"random{seed}": random_attention(seed) for seed in range(4)},
    "norm": (norm(), "rms_norm"),
    "norm_unweighted": (norm(weight=None, square=lambda g, x: g("pow", x, 2.0)), "rms_norm"),
    "norm_divided": (norm(normalize=lambda g, x, m: g("div", x, g("sqrt", m))), "rms_norm"),
    "norm_of_columns": (norm("bdt"), "rms_norm"),
    "norm_dynamic": (norm("btd", dynamic="bt"), "rms_norm"),
    "norm_row_weight": (norm(weight="t"), "rms_norm"),
}
NEAR_MISSES = {
    "over_queries": attention(weigh=lambda g, s: softmax(g, s, over="t")),
    "builtin_over_queries": attention(weigh=lambda g, s: builtin_softmax(g, s, "t")),
    "base_two": attention(weigh=lambda g, s: softmax(g, s, exp="exp2")),
    "softmax_plus_one": attention(weigh=lambda g, s: softmax(g, s, shift=None, start=1.0)),
    "sum_of_other": attention(weigh=sum_of_other),
    "transposed_sum": attention(weigh=transposed_sum),
    "masked_afterwards": attention(weigh=lambda g, s: causal(0, 0.0)(g, softmax(g, s))),
    "guard_gives_one": attention(given(-INF), lambda g, s: guarded(g, s, otherwise=1.0)),
    "guard_of_other": attention(weigh=lambda g, s: guarded(g, s, test=given(-INF)(g, s))),
    "weak_mask": attention(causal(0, -2.0)),
    "weak_table": attention(table(TRIANGLE, -2.0)),
    "table_with_bias": attention(table(TRIANGLE, shown=np.arange(6.0))),
    "bias": attention(lambda g, s: g("add", s, g.argument("tj"))),
    "mask_for_each_head": attention(given(-1e9, "htj")),
    "mask_under_cap": attention(lambda g, s: g("tanh", causal()(g, s))),
    "mask_turned_over": attention(lambda g, s: g("mul", causal(0, -1e9)(g, s), -1.0)),
    "mask_scaled_away": attention(lambda g, s: g("mul", causal(0, -1e9)(g, s), 1e-9)),
    "unequal_fills": attention(lambda g, s: causal(0, -1e9)(g, given(-2e9)(g, s))),
    "blind_underflows": attention(given(-1e9), lambda g, s: softmax(g, s, shift=None)),
    "wider_values": attention(e=12),
    "dynamic_heads": attention(dynamic="h"),
    "norm_unbiased": norm(count=7.0),
    "norm_of_magnitudes": norm(square=lambda g, x: g("abs", x)),
    "norm_of_fourth_powers": norm(square=lambda g, x: g("pow", x, 4.0)),
    "norm_of_two": norm(square=lambda g, x: g("mul", g("abs", x), g("exp", x))),
    "norm_of_other": norm(normalize=lambda g, x, m: g("mul", g.argument("td"), g("rsqrt", m))),
    "norm_from_one": norm(start=1.0),
    "norm_negative_epsilon": norm(epsilon=-1e-2),
    "norm_epsilon_outside": norm(
        epsilon=0.0, normalize=lambda g, x, m: g("div", x, g("add", g("sqrt", m), 0.1))
    ),
    "norm_times_root": norm(normalize=lambda g, x, m: g("mul", x, g("sqrt", m))),
}
GRAPHS = {name: graph for name, (graph, _) in RAISED.items()} | NEAR_MISSES


@pytest.fixture(scope="module")
def raised():
    return harness.tool("llm-opt", RAISE, stdin=module(GRAPHS))


@pytest.fixture(scope="module")
def bundle(raised, tmp_path_factory):
    texts = functions(raised.stdout)
    kept = {name: graph for name, graph in GRAPHS.items() if "llm." in texts[name]}
    return harness.compile_mlir(
        module(kept), tmp_path_factory.mktemp("raised") / "b", passes=[RAISE]
    )


@pytest.mark.parametrize("name", RAISED)
def test_raised_with_the_same_result(name, raised, bundle):
    graph, pattern = RAISED[name]
    text = functions(raised.stdout)[name]
    assert re.search(pattern, text)
    assert "math." not in text
    np.testing.assert_allclose(bundle.call(name, *graph.inputs), graph.expected, 0, 1e-5)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_is_left_alone(name, raised):
    assert "llm." not in functions(raised.stdout)[name]


def test_fused_bodies(compile_mlir):
    """IREE's form: each sum and its producers are one generic, with the constants inside."""
    names = ["later_queries", "window", "capped", "blind_is_zero", "grouped", "norm"]
    fuse = ["--canonicalize", "--linalg-fuse-elementwise-ops", "--canonicalize", "--cse"]
    source = module({name: GRAPHS[name] for name in names})
    source = harness.tool("llm-opt", *fuse, RAISE, stdin=source).stdout
    bundle = compile_mlir(source)
    for name in names:
        graph, pattern = RAISED[name]
        assert re.search(pattern, functions(source)[name])
        np.testing.assert_allclose(bundle.call(name, *graph.inputs), graph.expected, 0, 1e-5)


def test_remarks_say_why(raised):
    for reason in ["not dot products", "differs between heads", "differ in size", "not all static"]:
        assert re.search(f"remark: this attention is not raised: .*{reason}", raised.stderr)


def test_sizes_are_still_checked(bundle):
    q, k, v = RAISED["unequal_lengths"][0].inputs
    with pytest.raises(AssertionError, match="differ in size"):
        bundle.call("unequal_lengths", q, k, v[:, 1:])
