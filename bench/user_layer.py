"""A hand-written matmul and activation, which should run as fast as an imported model."""

import json
from pathlib import Path
from string import Template

import numpy as np
from safetensors import safe_open

from llm_dialect import native
from llm_dialect.support import read_object
from measure import check_close
from reference import round_q4_0
from shapes import INDEX

TENSOR = "model.layers.0.mlp.up_proj.weight"
# Enough work for a steady time.
TIMED_MACS = 1e11


class UserLayer:
    def __init__(self, checkpoint: Path, folder: Path, tokens: int, threads: int) -> None:
        index = read_object(checkpoint / INDEX)
        file = checkpoint / index["weight_map"][TENSOR]
        with safe_open(file, "numpy") as shard:
            weight = shard.get_tensor(TENSOR).astype(np.float32)
        n, k = weight.shape
        self._macs = tokens * n * k

        template = Template(Path(__file__).with_name("user_layer.mlir.in").read_text())
        escaped = "".join(f"\\{byte:02X}" for byte in bytes(file))
        source = template.substitute(n=n, k=k, file=escaped, tensor=TENSOR)
        lowered = native.run("llm-opt", "--llm-lower-to-cpu", stdin=source)
        bundle, x_file, y_file = (str(folder / name) for name in ("layer", "x.npy", "y.npy"))
        native.run("llm-translate", "--emit-bundle", "-", "-o", bundle, stdin=lowered)

        x = np.random.default_rng(0).standard_normal((tokens, k), np.float32)
        np.save(x_file, x)
        self._args = [bundle, "--function=layer", f"--threads={threads}"]
        self._args += ["--input", x_file, "--output", y_file]
        native.run("llm-run", *self._args)
        v = x @ round_q4_0(weight).T
        expected = np.maximum(v, 1) * v / np.sqrt(1 + v * v)
        check_close("the hand-written layer and NumPy", np.load(y_file), expected, 2e-2)

    def macs_per_second(self) -> float:
        repeat = min(max(3, round(TIMED_MACS / self._macs)), 1000)
        result = json.loads(native.run("llm-run", *self._args, f"--repeat={repeat}"))
        return float(self._macs / result["seconds"])
