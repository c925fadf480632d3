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
    if scheme in GGUF_SCHEMES:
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
