"""What this machine can read and multiply in a second, and the limits that follow for a bundle.

A limit counts only the products of matmuls and attention, and the bytes of weights and cache.
"""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from llm_dialect import native
from llm_dialect.bundle import cache_page_bytes
from llm_dialect.support import read_object
from measure import Work, execute
from shapes import Shape

# The CPU features that have a build of MultiplyAdds.cpp, the best first.
PROBES = ["avx512vnni", "avx512bw", "avxvnni", "avx2"]
# The keys of the ceilings. The first is in bytes a second, and the others in multiply-adds.
READ, F32, INT8, FOUR_BIT = CEILINGS = "read", "f32", "int8", "4-bit"


def measure_arithmetic(threads: int) -> dict[str, float]:
    """Empty on a CPU for which there is no probe."""
    for feature in PROBES:
        if feature in native.describe_host()["features"]:
            return dict(json.loads(_probe(f"llm-multiply-adds-{feature}", threads)))
    return {}


def measure_reading(threads: int, size: int) -> dict[str, float]:
    """Caches may hold a part of `size` bytes, as they do for a model of that size."""
    return {READ: float(_probe("llm-read-bandwidth", threads, size))}


def _probe(name: str, threads: int, *args: object) -> str:
    return execute(native.find(name), min(threads, len(os.sched_getaffinity(0))), *args).output


class Costs:
    """What a bundle has to read and multiply, from its manifest."""

    def __init__(self, bundle: Path, shape: Shape) -> None:
        manifest = read_object(bundle / "manifest.json")
        model, weights = manifest["model"], manifest["weights"]
        self.weight_bytes = weight_bytes(weights)

        matrices = [weight for weight in weights if "scheme" in weight]
        # A step reads only a row of an embedding that is not also the head, or of positions.
        *embeddings, head = (w for w in matrices if w["shape"][0] == shape.vocabulary)
        embeddings += [w for w in weights if len(w["shape"]) == 2 and "scheme" not in w]
        self._read_bytes = self.weight_bytes - weight_bytes(embeddings)
        layers = [w for w in matrices if w["shape"][0] != shape.vocabulary]
        self._layer_macs: int = sum(math.prod(w["shape"]) for w in layers)
        self._head_macs: int = math.prod(head["shape"])
        bits = 8 * weight_bytes(layers) / self._layer_macs
        self._matmul = F32 if model["activations"] != "int8" else FOUR_BIT if bits < 6 else INT8

        page = cache_page_bytes(manifest)
        self._attention = INT8 if any(dtype.startswith("i") for dtype in page) else F32
        attends = not model.get("recurrent")
        self.token_bytes = page.total() // int(model["page_size"]) * attends
        self._key_macs = 2 * shape.query_width * shape.layers * attends
        cache = "int8" if self._attention == INT8 else next(iter(page))
        self.settings = f"{model['quantization']}, {cache} cache"

    def step_bytes(self, work: Work) -> int:
        """What a whole prefill reads, or the middle step of a decode."""
        cached = work.tokens if work.prefill else work.depth + work.tokens // 2
        return self._read_bytes + work.sequences * cached * self.token_bytes

    def step_macs(self, work: Work) -> tuple[float, float]:
        """The multiply-adds of that step's matmuls, and those of its attention."""
        tokens = step_tokens(work)
        keys = work.depth + (work.tokens + 1) / 2
        matmul = tokens * self._layer_macs + work.sequences * self._head_macs
        return matmul, tokens * keys * self._key_macs

    def limit(self, work: Work, ceilings: Mapping[str, float]) -> float | None:
        """Tokens a second, if reading and arithmetic overlap and nothing else takes time."""
        if F32 not in ceilings:
            return None
        matmul, attention = self.step_macs(work)
        arithmetic = matmul / ceilings[self._matmul] + attention / ceilings[self._attention]
        return step_tokens(work) / max(arithmetic, self.step_bytes(work) / ceilings[READ])


def weight_bytes(weights: Iterable[Mapping[str, int]]) -> int:
    return sum(weight["bytes"] for weight in weights)


def step_tokens(work: Work) -> int:
    return work.tokens if work.prefill else work.sequences
