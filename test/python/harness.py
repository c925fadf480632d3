"""Drives the native tools from their command lines, as a user does."""

import copy
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("LLM_DIALECT_BIN", ROOT / "build" / "bin")).resolve()
PATHS = ["tuned", "linalg"]
# The element types of manifests.
DTYPES = {
    **{f"f{width}": np.dtype(f"float{width}") for width in (16, 32, 64)},
    **{f"i{width}": np.dtype(f"int{width}") for width in (8, 16, 32, 64)},
    "i1": np.bool,
    "i4": ml_dtypes.int4,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
LLMC = [sys.executable, "-m", "llm_dialect"]
LLMC_ENV = {"PYTHONPATH": str(ROOT / "python"), "LLM_DIALECT_BIN": str(BIN)}
PIPELINES = {
    "cpu": "cpu",
    "cuda": "nvvm",
    "nvidia/nvidia-h100": "nvvm",
    "vulkan": "spirv",
    "metal": "spirv",
    "opencl": "opencl",
}
CACHE = ROOT / ".cache"
SUBGROUP_SIZES = [4, 8, 16]


def gpu_env(subgroups=8, validate=True):
    """The environment in which lavapipe, with subgroups of that size, is the only Vulkan device,
    and PoCL the only OpenCL device.

    The validation layers print to standard output, and `run` fails on what they print.
    """
    assert subgroups in SUBGROUP_SIZES
    prefix = Path(os.environ.get("LLM_DIALECT_VULKAN", CACHE / "vulkan"))
    drivers = list(prefix.glob("share/vulkan/icd.d/lvp_icd.*.json"))
    assert drivers, f"{prefix} has no lavapipe; run scripts/check, or set LLM_DIALECT_VULKAN"
    return {
        "LLM_DIALECT_GPU": "",
        "OCL_ICD_VENDORS": "pocl.icd",
        "POCL_CACHE_DIR": str(CACHE / "pocl"),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "VK_ICD_FILENAMES": str(drivers[0]),
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",
        "LP_NATIVE_VECTOR_WIDTH": str(32 * subgroups),
        # Mesa's keys do not tell the vector widths apart.
        "MESA_SHADER_CACHE_DIR": str(CACHE / f"mesa{subgroups}"),
        "VK_LAYER_PATH": str(prefix / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation" if validate else "",
        "VK_LAYER_REPORT_FLAGS": "error,warn",
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
        "VK_LAYER_CHECK_SHADERS_CACHING": "0",
    }


def cuda_env():
    """The environment in which the test double is the CUDA driver."""
    return {"LLM_DIALECT_GPU": "", "LD_LIBRARY_PATH": str(BIN.parent / "test" / "cuda")}


def run(command, *, status=0, stdin=None, env=None, timeout=120):
    """Runs `command` and checks its exit status. `env` adds to the environment."""
    command = [str(word) for word in command]
    result = subprocess.run(
        command,
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=timeout,
        check=False,
    )
    assert result.returncode == status, (
        f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr[:4000]}"
    )
    assert not re.search(r"^Validation \w+", result.stdout, re.MULTILINE), result.stdout[:4000]
    # A misuse of the CUDA driver in a destructor, or a leak, changes no exit status.
    assert status or "fake libcuda:" not in result.stderr, result.stderr[:4000]
    return result


def tool(name, *args, **options):
    """Runs a native tool. Takes the options of `run`."""
    return run([BIN / name, *args], **options)


def llmc(*args, env=None, **options):
    """Runs this checkout's llmc. Takes the options of `run`."""
    return run([*LLMC, *args], env=LLMC_ENV | (env or {}), **options)


def lower_mlir(source, *, path="tuned", target="host", cpu=None, device="cpu", passes=()):
    """Lowers MLIR text, running the llm-opt flags `passes` first."""
    assert path in PATHS
    machines = f"target={target} device={device}" + (f" cpu={cpu}" if cpu else "")
    flags = [f"--llm-detect-target={machines}", *passes]
    if path == "linalg":
        flags.append("--convert-llm-to-linalg")
    pipeline = f"--llm-lower-to-{PIPELINES[device.partition(':')[0]]}"
    return tool("llm-opt", *flags, pipeline, stdin=source).stdout


def emit_bundle(lowered, bundle, *, cubins=False):
    env = {} if cubins else {"LLM_DIALECT_PTXAS": ""}
    tool("llm-translate", "--emit-bundle", "-", "-o", bundle, stdin=lowered, env=env)
    return Bundle(bundle)


def compile_mlir(source, bundle, **options):
    """Compiles MLIR text into the folder `bundle`. Takes the options of `lower_mlir`."""
    return emit_bundle(lower_mlir(source, **options), bundle)


def quantize_flag(scheme, *, activations=None, kv_dtype=None):
    settings = {"scheme": scheme, "activations": activations, "kv-dtype": kv_dtype}
    words = " ".join(f"{key}={value}" for key, value in settings.items() if value)
    return f"--llm-quantize-weights={words}"


def compile_model(folder, bundle, scheme, *, activations=None, kv_dtype=None, **options):
    """Compiles a checkpoint. Takes the options of `compile_mlir` too."""
    flag = quantize_flag(scheme, activations=activations, kv_dtype=kv_dtype)
    source = tool("llm-translate", "--import-model", folder, "-o", "-").stdout
    return compile_mlir(source, bundle, passes=[flag], **options)


def as_npy(array):
    """A type that .npy files lack travels as unsigned integers of its width."""
    array = np.asarray(array)
    is_foreign = array.dtype.type.__module__ == "ml_dtypes"
    return (array.view(f"u{array.itemsize}") if is_foreign else array).copy(order="C")


class Bundle:
    """A compiled bundle. Its inputs and outputs pass through files beside it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.kind = self.manifest["device"]["kind"]
        self.on_gpu = self.kind != "cpu"
        self.env = {"cpu": dict, "cuda": cuda_env}.get(self.kind, gpu_env)()
        self.flags = []
        self.report = None
        """What `--device-report` said of the last run on a GPU."""

    def using(self, *flags, **options):
        """This bundle, run with more flags of llm-run and with the options of `gpu_env`."""
        bundle = copy.copy(self)
        bundle.flags = [*self.flags, *flags]
        if options and self.kind not in ("cpu", "cuda"):
            bundle.env = gpu_env(**options)
        return bundle

    def call(self, function, *inputs, threads=None):
        """Calls `function` and returns its one result, or a tuple of several."""
        (signature,) = (f for f in self.manifest["functions"] if f["name"] == function)
        args = ["--function", function]
        for index, array in enumerate(inputs):
            file = self._file(f"input{index}")
            np.save(file, as_npy(array))
            args += ["--input", file]
        files = [self._file(f"output{index}") for index in range(len(signature["outputs"]))]
        for file in files:
            args += ["--output", file]
        self._run(args, threads)
        results = tuple(
            np.load(file).view(DTYPES[output["dtype"]])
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

    def run(self, *args, status=0):
        """Runs llm-run on this bundle."""
        report = self.folder.with_name(f"{self.folder.name}.report.json")
        flags = [*self.flags, *(["--device-report", report] if self.on_gpu else [])]
        result = tool("llm-run", self.folder, *args, *flags, env=self.env, status=status)
        if self.on_gpu and status == 0:
            self.report = json.loads(report.read_text())
        return result

    def _file(self, name):
        return self.folder.with_name(f"{self.folder.name}.{name}.npy")

    def _run(self, args, threads):
        self.run(*args, *(["--threads", threads] if threads else []))
