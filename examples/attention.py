"""The layer of attention.mlir in NumPy.

Without arguments, writes the layer's inputs as .npy files. Given an output, checks it.
"""

import sys

import numpy as np
from numpy.typing import NDArray

TOKENS, HEADS, SIZE = 20, 2, 32
rng = np.random.default_rng(0)
x = rng.standard_normal((TOKENS, HEADS * SIZE), np.float32)
weight = rng.standard_normal((HEADS * SIZE, HEADS * SIZE), np.float32) / 8
positions = np.arange(TOKENS, dtype=np.int32)


def write_inputs() -> None:
    np.save("x", x)
    np.save("weight", weight)
    # One sequence, whose two pages of 16 positions are the cache's pages 3 and 5.
    np.save("table", np.array([[3, 5]], np.int32))
    np.save("sequences", np.zeros(TOKENS, np.int32))
    np.save("positions", positions)


def compute() -> NDArray[np.float64]:
    groups = weight.reshape(-1, 32)
    scales = np.take_along_axis(groups, np.abs(groups).argmax(axis=1)[:, None], axis=1) / -8
    codes = np.minimum(np.trunc(groups / scales + 8.5), 15)
    q4_0 = ((codes - 8) * scales.astype(np.float16)).reshape(weight.shape)
    values = (x @ q4_0.T).reshape(TOKENS, HEADS, SIZE)

    first, second = np.split(values, 2, axis=2)
    angles = positions[:, None, None] * 1e4 ** (-np.arange(0, SIZE, 2) / SIZE)
    turned = (first + 1j * second) * np.exp(1j * angles)
    keys = np.concatenate([turned.real, turned.imag], axis=2)

    scores = np.tril(np.exp(np.einsum("thd,jhd->htj", keys, keys) / np.sqrt(SIZE)))
    return np.asarray(np.einsum("htj,jhd->thd", scores / scores.sum(2, keepdims=True), values))


if len(sys.argv) == 1:
    write_inputs()
else:
    np.testing.assert_allclose(np.load(sys.argv[1]), compute(), atol=1e-4)
    print(f"{sys.argv[1]} matches NumPy")
