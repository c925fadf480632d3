"""The int8 cache, against NumPy's version of the rounding that the reference describes."""

import functools
import json
import re
from dataclasses import dataclass

import numpy as np
import pytest

import harness
from expected import close
from op_suite import Cache, Suite, attend, check, normal, numbered
from test_ops_attention import Paged
from test_ops_cache import Access
from tiny_models import INT8, assert_matches

WEIGHT_ROUNDING = 20
"""What rounding weights to 15 bits adds to f32's error in a sum, as a factor."""


def rotate(x):
    """By an orthogonal matrix, which is its own inverse."""
    size = x.shape[-1] & -x.shape[-1]
    index = np.arange(size)
    matrix = (-1.0) ** np.bitwise_count(index[:, None] & index) / np.sqrt(size)
    return (x.astype(np.float64).reshape(-1, size) @ matrix).reshape(x.shape)


def divide(x, scale):
    return np.divide(x, scale, out=np.zeros(x.shape), where=scale != 0), scale


def scale_rotated(x):
    """The codes of keys or queries before rounding, and their scales."""
    x = rotate(x)
    index = np.arange(x.shape[-1])
    groups = index // 64 * 2 + index // 2 % 2
    lengths = np.sqrt(x**2 @ (groups[:, None] == np.unique(groups)))
    peak, length = (np.abs(y).max(-1, keepdims=True) for y in (x, lengths))
    return divide(x, np.maximum(peak / 90, length / 178))


def scale_values(x):
    x = x.astype(np.float64)
    return divide(x, np.abs(x).max(-1, keepdims=True) / 127)


def round_keys(x):
    codes, scale = scale_rotated(x)
    return rotate(np.rint(codes) * scale)


def round_values(x):
    codes, scale = scale_values(x)
    return np.rint(codes) * scale


def without_ties(rng, shape, dtype, scale):
    """Random heads with an outlier, whose codes the order of a sum in f32 cannot change."""
    x = np.empty(shape, normal(rng, 0, dtype).dtype)
    redraw = np.ones(shape[:-1], bool)
    while redraw.any():
        x[redraw] = normal(rng, x[redraw].shape, dtype)
        x[redraw, 3] *= 4
        redraw = (np.abs(scale(x)[0] % 1 - 0.5) < 2e-4).any(-1)
    return x


class Int8Cache(Cache):
    def __init__(self, heads, size, page_size=32):
        super().__init__(heads, size, "i8", page_size)

    def random(self, rng, pages):
        return normal(rng, (2, pages, self.page_size, self.heads, self.size))

    def stored(self, content):
        return np.stack([round_keys(content[0]), round_values(content[1])])

    def pack(self, content):
        (keys, key_scales), (values, value_scales) = (
            scale(np.ascontiguousarray(half.swapaxes(1, 2)))
            for scale, half in zip((scale_rotated, scale_values), content, strict=True)
        )
        outer = keys.shape[:2]
        keys = (np.rint(keys) + 90).reshape(*outer, self.page_size, -1, 4).swapaxes(2, 3)
        values = np.rint(values).reshape(*outer, -1, 2, self.size // 16, 16)
        # The stored rotation is not normalized.
        key_scales = key_scales * np.sqrt(self.size & -self.size)
        halves = []
        for codes, scales in (keys, key_scales), (values.transpose(0, 1, 4, 2, 5, 3), value_scales):
            flat = np.nan_to_num(codes, nan=-1).astype(int).astype(np.int8).reshape(*outer, -1)
            halves.append(np.concatenate([flat, scales[..., 0].astype("<f4").view(np.int8)], -1))
        return np.stack(halves, axis=2)


@dataclass
class Int8Paged(Paged):
    def inputs(self, rng, tokens, keys):
        query, mask = super().inputs(rng, tokens, keys)
        return without_ties(rng, query.shape, self.dtype, scale_rotated), mask

    def round_query(self, query):
        return round_keys(query)

    def expect(self, values):
        (exact,) = super().expect(values)
        return [close(values, self.dtype, exact.magnitude * WEIGHT_ROUNDING)]


SHORT = ([(0, 37)], [(290, 293), (0, 1), (140, 141)])
SMALL = Int8Paged(1, Int8Cache(1, 64))
CASES = {"small": SMALL.source} | numbered(
    [
        Int8Paged(6, Int8Cache(2, 64)),
        Access(Int8Cache(3, 64)),
        Int8Paged(4, Int8Cache(1, 80, 64), "f16", window=45, masked=True, scale=-0.2, spans=SHORT),
        Int8Paged(7, Int8Cache(1, 16), window=100, spans=SHORT),
        Access(Int8Cache(2, 96, 128), "bf16"),
        Int8Paged(2, Int8Cache(2, 256), soft_cap=3.0, spans=SHORT),
    ]
)
SUITE = Suite(CASES, baseline_step=2, variants=["tuned", "linalg", "baseline"])


@SUITE.each(Int8Paged)
def test_attention(call, case, rng):
    check(call, case.trials(rng))


@SUITE.each(Access)
def test_append_and_read(call, case, rng):
    cache = case.cache
    content, places, rows = case.inputs(rng, [(29, 70), (0, 0), (0, 3)])
    keys = without_ties(rng, rows[0].shape, case.dtype, scale_rotated)
    values = without_ties(rng, rows[1].shape, case.dtype, scale_values)
    keys[1] = values[2] = 0
    new, *read = call(cache.pack(content), *places, keys, values, threads=2)

    expected = cache.pack(case.appended(content, places, np.stack([keys, values])))
    codes = cache.page_size * cache.size
    np.testing.assert_array_equal(new[..., :codes], expected[..., :codes])
    np.testing.assert_allclose(*(x[..., codes:].view("<f4") for x in (new, expected)), rtol=1e-6)
    close(round_keys(keys), case.dtype).check(read[0])
    close(round_values(values), case.dtype).check(read[1])


@pytest.mark.parametrize("tiles", ["1,1,32,64", "11,5,4096,2"])
def test_tile_sizes(tiles, compile_mlir, rng):
    case = Int8Paged(2, Int8Cache(1, 48), spans=[[(600, 607), (0, 2)]])
    passes = [f"--llm-select-tiles=attention={tiles}"]
    bundle = compile_mlir(f"func.func @f{case.source}", passes=passes)
    check(functools.partial(bundle.call, "f"), case.trials(rng))


def attend_to(call, query, keys, values):
    """One query, after all the keys."""
    pages = len(keys) // 32
    cache = SMALL.cache.pack(np.stack([keys, values]).reshape(2, pages, 32, 1, 64))
    places = [np.array(x, np.int32) for x in ([range(pages)], [0], [len(keys) - 1])]
    return call(query[None].astype(np.float32), cache, *places, np.ones((1, 1), bool))[0]


@SUITE.one("small")
@pytest.mark.parametrize("nonzero", [2, 16, 64])
def test_largest_sums_do_not_overflow(call, nonzero):
    """Keys along and against the query have the largest products, and equal weights too."""
    query = rotate(np.where(np.arange(64) < nonzero, 1.0, 0.0))[None]
    keys = np.repeat([query, -query], [2016, 32], axis=0)
    values = np.repeat([np.ones((1, 64)), -np.ones((1, 64))], [2016, 32], axis=0)
    expected = attend(round_keys(query), round_keys(keys), values)
    close(expected, magnitude=WEIGHT_ROUNDING).check(attend_to(call, query, keys, values))


@SUITE.one("small")
@pytest.mark.parametrize("operand", range(3))
def test_nan_reaches_the_result(call, operand, rng):
    operands = [normal(rng, (1, 64)), *normal(rng, (2, 32, 1, 64))]
    operands[operand].flat[5] = np.nan
    assert np.isnan(attend_to(call, *operands)).all()


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
@pytest.mark.parametrize("case", [SMALL, Access(SMALL.cache)])
def test_gpu_refuses(device, case):
    flags = [f"--llm-detect-target=device={device}", f"--llm-lower-to-{harness.PIPELINES[device]}"]
    result = harness.tool("llm-opt", *flags, stdin=f"func.func @f{case.source}", status=1)
    assert "has an int8 cache, which only a CPU supports" in result.stderr


def test_model(checkpoint, compile_model):
    folder = checkpoint("llama3-bf16-tied")
    assert_matches(compile_model(folder, "q0f32", kv_dtype="int8"), folder, "q0f32", INT8)


def quantize(folder, machine, options, status=0, **config):
    """Gives what llm-quantize-weights makes of a small model without weights."""
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **sizes, **config}))
    source = harness.tool("llm-translate", "--import-model", folder, "--no-weights", "-o", "-")
    flags = [f"--llm-detect-target={machine}"] * bool(machine)
    flags.append(f"--llm-quantize-weights={options}")
    return harness.tool("llm-opt", *flags, stdin=source.stdout, status=status)


AVX2 = "target=x86_64-linux-gnu cpu=haswell"


@pytest.mark.parametrize(
    ("machine", "options", "config", "dtype"),
    [
        (AVX2, "", {}, "i8"),
        (AVX2, "kv-dtype=f16", {}, "f16"),
        (AVX2, "scheme=q4_0", {}, "f16"),
        (AVX2, "", {"head_dim": 24}, "f16"),
        (AVX2, "", {"attention_bias": True}, "f16"),
        (AVX2, "", {"model_type": "gpt_neox"}, "f16"),
        (AVX2, "", {"model_type": "gpt2", "n_layer": 1}, "i8"),
        (f"{AVX2} device=vulkan", "", {}, "f16"),
        ("target=android", "", {}, "f16"),
        ("target=android", "kv-dtype=int8", {}, "i8"),
        ("", "", {}, "f16"),
    ],
)
def test_default(machine, options, config, dtype, tmp_path):
    text = quantize(tmp_path, machine, options, **config).stdout
    assert set(re.findall(r"kv_cache<\d+x\d+x(\w+)", text)) == {dtype}


def test_head_size_is_refused(tmp_path):
    result = quantize(tmp_path, AVX2, "kv-dtype=int8", status=1, head_dim=24)
    assert "an int8 cache needs a head size that is a multiple of 16, but has 24" in result.stderr
