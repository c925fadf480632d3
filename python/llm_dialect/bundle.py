"""Describes and loads a compiled bundle."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_dialect.checkpoint import is_checkpoint
from llm_dialect.support import Error, StrPath, read_object, require_count

if TYPE_CHECKING:
    from llm_dialect import _runtime
    from llm_dialect.function import Function

FORMAT_VERSION = 1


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
        if (version := self.manifest.get("format_version")) != FORMAT_VERSION:
            raise Error(f"{self._file} has format version {version}; expected {FORMAT_VERSION}")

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
        except (TypeError, AttributeError) as error:
            raise Error(f"{self._file} has a value of the wrong type: {error}") from error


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
