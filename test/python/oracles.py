"""Reference arithmetic that shares no code with the compiler."""

import gguf
import ml_dtypes
import numpy as np

FLOAT_SCHEMES = {"q0f32": np.float32, "q0f16": np.float16, "q0bf16": ml_dtypes.bfloat16}
GGUF_SCHEMES = {"q4_0": gguf.GGMLQuantizationType.Q4_0, "q8_0": gguf.GGMLQuantizationType.Q8_0}
# Group size, largest magnitude of a code, and the type that the quantizer computes in.
MLC_SCHEMES = {
    "q4f16_0": (32, 7, np.float16),
    "q4f16_1": (32, 7, np.float16),
    "q4f32_1": (32, 7, np.float32),
    "q3f16_0": (40, 3, np.float16),
    "q3f16_1": (40, 3, np.float16),
}
FP8_SCHEMES = {"e4m3_e4m3_f16": ml_dtypes.float8_e4m3fn, "e5m2_e5m2_f16": ml_dtypes.float8_e5m2}
# The bits of a code and the group size, under the rule `search`.
SEARCH_SCHEMES = {
    f"q{bits}g{group}": (bits, group) for bits in (3, 4, 5) for group in range(32, 257, 32)
}
INTEGER_SCHEMES = [*GGUF_SCHEMES, *MLC_SCHEMES]
SCHEMES = [*FLOAT_SCHEMES, *INTEGER_SCHEMES, *FP8_SCHEMES]


def relative_l2(actual, expected):
    """The norm of the difference over the norm of `expected`. NaN fails any `<` check."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def round_trip(weight, scheme):
    """The f32 values of `weight` after quantizing it in groups along its last axis."""
    weight = np.asarray(weight, np.float32)
    if scheme in FLOAT_SCHEMES:
        return weight.astype(FLOAT_SCHEMES[scheme]).astype(np.float32)
    if scheme in FP8_SCHEMES:
        codes, scale = quantize_fp8(weight, scheme)
        return codes.astype(np.float32) * scale
    if scheme in SEARCH_SCHEMES:
        values = np.multiply(*quantize_search(weight, *SEARCH_SCHEMES[scheme]))
    elif scheme in GGUF_SCHEMES:
        kind = GGUF_SCHEMES[scheme]
        values = gguf.dequantize(gguf.quantize(_groups(weight, 32), kind), kind)
    else:
        codes, scale = quantize_mlc(weight, scheme)
        values = (codes - MLC_SCHEMES[scheme][1]).astype(np.float32) * scale.astype(np.float32)
    return np.ascontiguousarray(values.reshape(*weight.shape[:-1], -1)[..., : weight.shape[-1]])


def quantize_mlc(weight, scheme):
    """The codes, as floats, and the scale of each group."""
    size, limit, dtype = MLC_SCHEMES[scheme]
    groups, limit = _groups(weight, size).astype(dtype), dtype(limit)
    scale = np.abs(groups).max(axis=-1, keepdims=True) / limit
    ratio = np.divide(groups, scale, out=np.zeros_like(groups), where=scale != 0)
    return np.clip(np.rint(ratio + limit), 0, 2 * limit), scale


def quantize_fp8(weight, scheme):
    """The 8-bit floats of an f32 matrix, and its one scale."""
    scale = np.float32(1)
    if scheme == "e4m3_e4m3_f16":
        scale = max(np.abs(weight).max() / np.float32(448), np.float32(1 / (448 * 512)))
    return saturate(weight / scale, FP8_SCHEMES[scheme]), scale


def saturate(values, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(values, -largest, largest).astype(dtype)


def _groups(weight, size):
    padding = [(0, 0)] * (weight.ndim - 1) + [(0, -weight.shape[-1] % size)]
    return np.pad(weight, padding).reshape(-1, size)


def search_levels(bits):
    if bits == 4:
        return np.float32([-22, -18, -14, -11, -8, -6, -4, -2, 0, 2, 4, 6, 8, 11, 14, 18])
    return np.arange(-(2 ** (bits - 1)), 2 ** (bits - 1), dtype=np.float32)


def quantize_search(weight, bits, size):
    """The rule `search`: levels as [groups, subgroups, 32], and what each is multiplied by.

    Choices between near equals follow from f32's rounding, so sums go in the compiler's order.
    """
    levels = search_levels(bits)
    zero = len(levels) // 2

    def add_up(terms):
        return np.cumsum(terms, axis=-1)[..., -1:]

    def find_peak(x, axis):
        return np.take_along_axis(x, np.abs(x).argmax(axis, keepdims=True), axis)

    def invert(x):
        inverse = 1 / x
        return np.where(np.isfinite(inverse), inverse, 0)

    def find_ideal(x):
        halves = (np.abs(x) * (1 / 226)).reshape(*x.shape[:2], 8, 2, 2).swapaxes(2, 3)
        bound = add_up(halves.reshape(*x.shape[:2], 2, 16)).max(axis=2)
        peak = find_peak(x, 2)
        step = np.maximum(np.abs(peak) * (-1 / float(levels[0])), bound * (1 + 2**-7))
        return np.where(peak > 0, -step, step), bound

    def find_nearest(x):
        if bits == 4:
            x = x * (1 / 4) + x.clip(-8, 8) * (1 / 6) + x.clip(-14, 14) * (1 / 12)
        return levels[np.rint(x.clip(-zero, zero - 1)).astype(int) + zero]

    with np.errstate(divide="ignore", over="ignore"):
        groups = _groups(np.asarray(weight, np.float32), size).reshape(-1, size // 32, 32)
        scale = find_peak(find_ideal(groups)[0], 1) / -16
        scale = scale.astype(ml_dtypes.bfloat16).astype(np.float32)
        x = groups * invert(scale)
        ideal, bound = find_ideal(x)
        importance = x * x + add_up(x * x) / 32
        sign = np.where(ideal < 0, np.float32(-1), np.float32(1))
        best, least = np.zeros_like(ideal), np.full_like(ideal, np.inf)
        for turn, distance in [(1, d) for d in range(-3, 4)] + [(-1, d) for d in range(-1, 4)]:
            factor = np.maximum(np.rint(np.abs(ideal)) + distance, 1) * sign * turn
            factor = factor.clip(-16, 15)
            ratios = x * (1 / factor)
            error = add_up((find_nearest(ratios) - ratios) ** 2 * importance) * factor**2
            is_better = (error < least) & (np.abs(factor) >= bound)
            best, least = np.where(is_better, factor, best), np.where(is_better, error, least)
        return find_nearest(x * invert(best)), scale * best
