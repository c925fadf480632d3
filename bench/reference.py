"""The logits of a random checkpoint in plain NumPy, which every engine must be near to be timed."""

from collections.abc import Callable, Iterator
from pathlib import Path

import gguf
import numpy as np

from measure import Floats, check_close, relative_l2, writing
from shapes import EPSILON, ROPE_BASE, Shape, prepare, read_shards

# The prompt fills more than a page. Logits are those of its last token and of each step after it.
CHECKED_TOKENS, CHECKED_PREFILL = 46, 41
# Errors grow with a model's depth, so tolerances are multiples of what rounding its weights to Q4_0
# does to it. The small one allows for 8 bits in weights, activations and cache.
SMALL_ERROR = 0.2
ERRORS = {
    "default": 1.25,
    "q4_k_m": 1.25,
    "q3_k_s": 2.5,
    "e4m3_e4m3_f16": 0.45,
    "e5m2_e5m2_f16": 0.9,
}


def checked_tokens(shape: Shape) -> list[int]:
    ids = np.random.default_rng(0).integers(shape.vocabulary, size=CHECKED_TOKENS)
    return [int(token) for token in ids]


def check_logits(shape: Shape, folder: Path, format: str, logits: Floats, whose: str) -> None:
    """`format` is ours or llama.cpp's."""
    exact, q4_0 = _logits(shape, folder, "exact"), _logits(shape, folder, "q4_0")
    format = format.lower()
    expected = _logits(shape, folder, format) if format in ROUNDINGS else exact
    tolerance = ERRORS.get(format, SMALL_ERROR) * relative_l2(q4_0, exact)
    check_close(f"the {folder.name} logits of NumPy and of {whose}", logits, expected, tolerance)


def round_q4_0(weight: Floats) -> Floats:
    kind = gguf.GGMLQuantizationType.Q4_0
    return gguf.dequantize(gguf.quantize(weight, kind), kind)


def _round_q3f16(weight: Floats) -> Floats:
    """MLC-LLM's arithmetic, which is all in f16."""
    rows, columns = weight.shape
    groups = np.pad(weight, [(0, 0), (0, -columns % 40)]).reshape(rows, -1, 40)
    scales = np.abs(groups).max(axis=-1, keepdims=True).astype(np.float16) / 3
    codes = np.rint((groups.astype(np.float16) / scales + 3).astype(np.float32))
    return np.asarray((codes - 3) * scales).reshape(rows, -1)[:, :columns]


# NumPy computes with the very weights of these formats.
ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "exact": np.asarray,
    "q4_0": round_q4_0,
    "q3f16_0": _round_q3f16,
}


def _logits(shape: Shape, folder: Path, rounding: str) -> Floats:
    """Computed only if `folder` lacks them."""
    file = folder / f"logits-{rounding}-{CHECKED_PREFILL}-{CHECKED_TOKENS}.npy"
    if not file.exists():
        shards = (
            {name: ROUNDINGS[rounding](w) if w.ndim == 2 else w for name, w in shard.items()}
            for shard in read_shards(prepare(shape, folder))
        )
        computed = _forward(shape, shards)
        with writing(file) as partial, partial.open("wb") as stream:
            np.save(stream, computed)
    logits: Floats = np.load(file)
    return logits


def _forward(shape: Shape, shards: Iterator[dict[str, Floats]]) -> Floats:
    first = next(shards)
    x = first["model.embed_tokens"][checked_tokens(shape)]
    for _ in range(shape.layers):
        w = {name.rpartition(".")[2]: weight for name, weight in next(shards).items()}
        h = _norm(x, w["input_layernorm"])
        x += _attend(shape, *(h @ w[f"{part}_proj"].T for part in "qkv")) @ w["o_proj"].T
        h = _norm(x, w["post_attention_layernorm"])
        gate = h @ w["gate_proj"].T
        x += (gate / (1 + np.exp(-gate)) * (h @ w["up_proj"].T)) @ w["down_proj"].T
    head = first["model.embed_tokens"] if shape.tied else next(shards)["lm_head"]
    return _norm(x[CHECKED_PREFILL - 1 :], first["model.norm"]) @ head.T


def _norm(x: Floats, weight: Floats) -> Floats:
    return np.asarray(x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + EPSILON) * weight)


def _attend(shape: Shape, *projections: Floats) -> Floats:
    size, group = shape.head_size, shape.heads // shape.kv_heads
    q, k, v = (each.reshape(CHECKED_TOKENS, -1, size).swapaxes(0, 1) for each in projections)
    # Rope turns the two halves of a head as the parts of complex numbers.
    angles = np.outer(np.arange(CHECKED_TOKENS), ROPE_BASE ** -(np.arange(0, size, 2) / size))
    q, k = ((z[..., : size // 2] + 1j * z[..., size // 2 :]) * np.exp(1j * angles) for z in (q, k))
    scores = (q @ k.conj().repeat(group, axis=0).swapaxes(1, 2)).real / size**0.5
    weights = np.tril(np.exp(scores))
    mixed = weights / weights.sum(axis=-1, keepdims=True) @ v.repeat(group, axis=0)
    return np.asarray(mixed.swapaxes(0, 1).reshape(CHECKED_TOKENS, -1), np.float32)
