"""Describes and loads a compiled bundle."""

import math
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_dialect.checkpoint import is_checkpoint
from llm_dialect.support import Error, StrPath, read_object, require_count

if TYPE_CHECKING:
    from llm_dialect import _runtime
    from llm_dialect.function import Function

FORMAT_VERSIONS = (1, 2)
_CACHE_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "i8": 1}


def is_bundle(folder: Path) -> bool:
    # A checkpoint may have a manifest.json of its own.
    return (folder / "manifest.json").is_file() and not is_checkpoint(folder)


class Bundle:
    """A compiled folder. Its code and weights load when they are first needed."""

    def __init__(
        self, folder: StrPath, *, threads: int | None = None, gpu: str | None = None
    ) -> None:
        self.folder = Path(folder).absolute()
        self._threads = require_count("threads", threads)
        self._gpu = gpu or ""
        self._context: _runtime.Context | None = None
        self._lock = threading.RLock()
        self._functions: dict[str, Function] = {}
        self._file = Path(folder, "manifest.json")
        self.manifest = read_object(self._file)
        if (version := self.manifest.get("format_version")) not in FORMAT_VERSIONS:
            raise Error(
                f"{self._file} has format version {version}, "
                f"and this release reads up to version {FORMAT_VERSIONS[-1]}"
            )

    def __iter__(self) -> Iterator[str]:
        """The names of the functions."""
        with self._reading():
            return iter([entry["name"] for entry in self.manifest["functions"]])

    def __getitem__(self, name: str) -> "Function":
        """The function of that name. All of a bundle's share its threads, and take turns."""
        if function := self._functions.get(name):
            return function
        from llm_dialect.function import Function

        with self._lock, self._reading():
            self._context = self._context or self.load()
            entries = {entry["name"]: entry for entry in self.manifest["functions"]}
            if name not in entries:
                names = ", ".join(entries) or "none"
                raise Error(f"{self.folder} has no function '{name}'; it has {names}")
            self._functions[name] = Function(self._context, self._lock, entries[name])
        return self._functions[name]

    def load(self) -> "_runtime.Context":
        """Loads the code and weights anew, with threads to run them."""
        from llm_dialect import _runtime

        context = _runtime.Context(os.fsencode(self.folder), self._threads, self._gpu)
        if read_object(self.folder / self._file.name) != self.manifest:
            raise Error(f"{self.folder} was compiled again after it was opened; open it anew")
        return context

    def describe(self) -> dict[str, object]:
        """The manifest's main facts, under labels for people."""
        with self._reading():
            facts: dict[str, object] = {"Bundle": self.folder}
            if model := self.manifest.get("model"):
                facts |= {
                    "Architecture": model["architecture"],
                    "Vocabulary": model["vocab_size"],
                    "Longest sequence": model["max_seq_len"],
                    "Quantization": model.get("quantization", "none"),
                    "Activations": model.get("activations", "f32"),
                }
            target, weights = self.manifest["target"], self.manifest["weights"]
            values = sum(math.prod(weight["shape"]) for weight in weights)
            size = sum(weight["bytes"] for weight in weights)
            absent = "" if self.manifest["weights_file"] else " (not included)"
            facts |= {
                "Target": f"{target['triple']} ({target['cpu']})",
                "CPU features": target["features"],
                "CPU variants": [variant["name"] for variant in target.get("variants", [])],
                **_device_facts(self.manifest["device"]),
                "Weights": f"{values:,} values in {size / 1e6:.1f} MB{absent}",
                "Bits a weight": _bits_a_weight(weights),
                "Memory needed": _memory(size, self.manifest),
                "Emulated": "; ".join(self.manifest.get("emulated", ["not recorded"])) or "nothing",
            }
            if not model:
                facts |= {f"@{f['name']}": _signature(f) for f in self.manifest["functions"]}
            return facts

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise Error(f"{self._file} lacks the key {error}") from error
        except (TypeError, AttributeError, ZeroDivisionError) as error:
            raise Error(f"{self._file} has a value of the wrong type: {error}") from error


def _bits_a_weight(weights: list[dict[str, Any]]) -> str:
    """The average with scales and padding, and then each format's, the most used first."""
    bits: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for weight in weights:
        kind = weight.get("scheme", weight["dtype"])
        bits[kind] += 8 * weight["bytes"]
        values[kind] += math.prod(weight["shape"])
    parts = [f"{kind} {bits[kind] / count:.2f}" for kind, count in values.most_common() if count]
    return f"{bits.total() / values.total():.2f} ({', '.join(parts)})" if parts else "no weights"


def cache_page_bytes(manifest: dict[str, Any]) -> Counter[str]:
    """What one page takes in all of a model's caches, by element type."""
    inputs = {f["name"]: f["inputs"] for f in manifest["functions"]}[manifest["model"]["function"]]
    sizes: Counter[str] = Counter()
    for cache in inputs:
        if cache["mutable"]:
            sizes[cache["dtype"]] += math.prod(cache["shape"][1:]) * _CACHE_BYTES[cache["dtype"]]
    return sizes


def _memory(weight_bytes: int, manifest: dict[str, Any]) -> str:
    if not (model := manifest.get("model")):
        return f"{weight_bytes / 1e6:.1f} MB, and each call's tensors"
    page = sum(cache_page_bytes(manifest).values())
    size, longest = model["page_size"], model["max_seq_len"]
    total = weight_bytes + page * math.ceil(longest / size)
    return (
        f"{total / 1e6:.1f} MB for {longest:,} tokens: "
        f"the weights, and {page // size:,} bytes of cache a token"
    )


def _device_facts(device: dict[str, Any]) -> dict[str, object]:
    if device["kind"] == "cpu":
        return {"Device": "cpu"}
    limits = [f"{key}={value}" for key, value in device["needs"].items() if key != "features"]
    programs = device["programs"]
    matrices = sum(any(kernel["matrix"] for kernel in program) for program in programs)
    return {
        "Device": device["name"],
        "Device features": device["needs"]["features"] or "none",
        "Device limits": limits,
        "Programs": f"{len(programs)}, of which {matrices} can use cooperative matrices",
    }


def _signature(function: dict[str, Any]) -> str:
    def types(buffers: list[dict[str, Any]]) -> str:
        return ", ".join(f"{b['dtype']}{b['shape']}".replace("-1", "?") for b in buffers)

    return f"({types(function['inputs'])}) -> ({types(function['outputs'])})"
