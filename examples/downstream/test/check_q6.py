"""Runs @project of the given bundle, and compares it with 6-bit weights in NumPy."""

import subprocess
import sys

import numpy as np

bundle = sys.argv[1]
x_file, w_file, y_file = (f"{bundle}.{name}.npy" for name in "xwy")
rng = np.random.default_rng(0)
x, w = rng.standard_normal((5, 64), np.float32), rng.standard_normal((24, 64), np.float32)
np.save(x_file, x)
np.save(w_file, w)
files = ["--input", x_file, "--input", w_file, "--output", y_file]
subprocess.run(["llm-run", bundle, "--function", "project", *files], check=True)

groups = w.reshape(-1, 16)
scales = np.abs(groups).max(axis=1, keepdims=True) / 31
rounded = np.rint(groups / scales) * scales.astype(np.float16)
np.testing.assert_allclose(np.load(y_file), x @ rounded.reshape(w.shape).T, atol=1e-4)
