"""Drives the native tools from their command lines, as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("LLM_DIALECT_BIN", ROOT / "build" / "bin")).resolve()
PATHS = ["tuned", "linalg"]
LLMC = [sys.executable, "-m", "llm_dialect"]
LLMC_ENV = {"PYTHONPATH": str(ROOT / "python"), "LLM_DIALECT_BIN": str(BIN)}


def run(command, *, status=0, stdin=None, env=None):
    """Runs `command` and checks its exit status. `env` adds to the environment."""
    command = [str(word) for word in command]
    result = subprocess.run(
        command,
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=120,
        check=False,
    )
    assert result.returncode == status, (
        f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr[:4000]}"
    )
    return result


def tool(name, *args, **options):
    """Runs a native tool. Takes the options of `run`."""
    return run([BIN / name, *args], **options)


def llmc(*args, env=None, **options):
    """Runs this checkout's llmc. Takes the options of `run`."""
    return run([*LLMC, *args], env=LLMC_ENV | (env or {}), **options)


def compile_mlir(source, bundle, *, path="tuned", cpu=None, passes=()):
    """Compiles MLIR text into the folder `bundle`, running the llm-opt flags `passes` first."""
    assert path in PATHS
    flags = [f"--llm-detect-target=cpu={cpu}" if cpu else "--llm-detect-target", *passes]
    if path == "linalg":
        flags.append("--convert-llm-to-linalg")
    lowered = tool("llm-opt", *flags, "--llm-lower-to-cpu", stdin=source).stdout
    tool("llm-translate", "--emit-bundle", "-", "-o", bundle, stdin=lowered)
    return Bundle(bundle)


def compile_model(folder, bundle, scheme, *, activations=None, kv_dtype=None, **options):
    """Compiles a checkpoint. Takes `path` and `cpu` as `compile_mlir` does."""
    settings = {"scheme": scheme, "activations": activations, "kv-dtype": kv_dtype}
    words = " ".join(f"{key}={value}" for key, value in settings.items() if value)
    source = tool("llm-translate", "--import-model", folder, "-o", "-").stdout
    return compile_mlir(source, bundle, passes=[f"--llm-quantize-weights={words}"], **options)


class Bundle:
    """A compiled bundle. Its inputs and outputs pass through files beside it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())

    def call(self, function, *inputs, threads=None):
        """Calls `function` and returns its one result, or a tuple of several."""
        (signature,) = (f for f in self.manifest["functions"] if f["name"] == function)
        args = ["--function", function]
        for index, array in enumerate(map(np.asarray, inputs)):
            file = self._file(f"input{index}")
            bits = array.view(np.uint16) if array.dtype == ml_dtypes.bfloat16 else array
            np.save(file, bits.copy(order="C"))
            args += ["--input", file]
        files = [self._file(f"output{index}") for index in range(len(signature["outputs"]))]
        for file in files:
            args += ["--output", file]
        self._run(args, threads)
        results = tuple(
            np.load(file).view(ml_dtypes.bfloat16) if output["dtype"] == "bf16" else np.load(file)
            for file, output in zip(files, signature["outputs"], strict=True)
        )
        return results[0] if len(results) == 1 else results

    def logits(self, tokens, *, decode_from=None, threads=None):
        """The model's logits after each token, of shape [tokens, vocabulary]."""
        file = self._file("logits")
        args = ["--tokens", ",".join(map(str, tokens)), "--logits", file]
        if decode_from is not None:
            args += ["--decode-from", decode_from]
        self._run(args, threads)
        return np.load(file)

    def _file(self, name):
        return self.folder.with_name(f"{self.folder.name}.{name}.npy")

    def _run(self, args, threads):
        tool("llm-run", self.folder, *args, *(["--threads", threads] if threads else []))
