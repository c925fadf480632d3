"""Describes a compiled bundle and generates tokens with it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from llm_dialect import native
from llm_dialect.checkpoint import is_checkpoint
from llm_dialect.support import Error, read_object

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Sampling:
    """How to generate. `None` leaves the choice to the runtime."""

    max_tokens: int | None = None
    temperature: float = 0
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    threads: int | None = None
    gpu: str | None = None


def is_bundle(folder: Path) -> bool:
    # A checkpoint may have a manifest.json of its own.
    return (folder / "manifest.json").is_file() and not is_checkpoint(folder)


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._file = folder / "manifest.json"
        self.manifest = read_object(self._file)
        if (version := self.manifest.get("format_version")) != FORMAT_VERSION:
            raise Error(f"{self._file} has format version {version}; expected {FORMAT_VERSION}")

    @contextmanager
    def generate(
        self, prompt: Sequence[int], sampling: Sampling, *, stop: int | None, vocab_limit: int
    ) -> Iterator[Iterator[int]]:
        """Gives the ids that follow `prompt`, all below `vocab_limit`, as they are sampled."""
        if "model" not in self.manifest:
            raise Error(f"{self.folder} holds no language model; call its functions with llm-run")
        with self._reading():
            vocab_limit = min(vocab_limit, self.manifest["model"]["vocab_size"])
        if stop is not None and stop >= vocab_limit:
            stop = None
        options = asdict(sampling) | {"stop": stop, "vocab_limit": vocab_limit}
        flags = [f"--{k.replace('_', '-')}={v}" for k, v in options.items() if v is not None]
        args = [str(self.folder), "--generate", "--tokens-file", "-", *flags]
        with native.stream("llm-run", *args, stdin=",".join(map(str, prompt))) as lines:
            yield map(int, lines)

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
