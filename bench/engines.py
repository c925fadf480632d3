"""The engines under comparison. Each gives tokens a second for a piece of work."""

import ctypes
import json
import logging
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
import numpy as np

from llm_dialect import native
from llm_dialect.support import Error
from measure import Floats, Usage, Work, execute
from shapes import Shape

# LLVM's names for vector instructions, and llama.cpp's.
VECTOR_FEATURES = {
    "avx": "AVX",
    "avx2": "AVX2",
    "f16c": "F16C",
    "fma": "FMA",
    "avx512f": "AVX512",
    "avx512vnni": "AVX512_VNNI",
    "neon": "NEON",
    "dotprod": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}


class Ours:
    def __init__(self, shape: Shape, model: Path, bundle: Path, threads: int) -> None:
        self._shape, self._bundle, self._threads = shape, bundle, threads
        llmc = [sys.executable, "-m", "llm_dialect"]
        scheme = ["--quantization=q4_0"] if model.is_dir() else []
        self.compiling = execute(*llmc, "compile", model, *scheme, "-o", bundle)
        # The most that any run has used beyond its weights and the cache that it filled.
        self.extra_bytes = -sys.maxsize

    def logits(self, tokens: Sequence[int], decode_from: int) -> Floats:
        """The logits of the last token of prefill and of each decode step."""
        file = self._bundle.with_name("logits.npy")
        ids = ",".join(map(str, tokens))
        self._run("--tokens", ids, "--decode-from", decode_from, "--logits", file)
        logits: Floats = np.load(file)
        return logits[decode_from - 1 :]

    def speed(self, work: Work) -> float:
        prefill, decode = (work.tokens, 0) if work.prefill else (0, work.tokens)
        flags = ["--prefill", prefill, "--decode", decode, "--depth", work.depth]
        usage = self._run("--benchmark", *flags, "--json")
        weights = (self._bundle / "weights.safetensors").stat().st_size
        cache = self._shape.cache_bytes(work.depth + work.tokens)
        self.extra_bytes = max(self.extra_bytes, usage.peak_bytes - weights - cache)
        key = "prefill_tokens_per_s" if work.prefill else "decode_tokens_per_s"
        return float(json.loads(usage.output)[key])

    def _run(self, *args: object) -> Usage:
        return execute(native.find("llm-run"), self._bundle, "--threads", self._threads, *args)


def start_llama_cpp() -> str:
    """Describes llama.cpp's build, and refuses one that would flatter us."""
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    llama_cpp.llama_backend_init()
    info = llama_cpp.llama_print_system_info().decode().strip(" |")
    used = re.findall(r"(\w+) = 1", info)
    features = native.describe_host()["features"]
    missing = [
        name for key, name in VECTOR_FEATURES.items() if key in features and name not in used
    ]
    if missing:
        raise Error(f"llama.cpp was built without this CPU's {', '.join(missing)}: {info}")
    return f"llama-cpp-python {llama_cpp.__version__}, {info}"


def quantize_q4_k_m(source: Path) -> Path:
    """The Q4_K_M file beside `source`, which llama.cpp writes from it unless it is there."""
    file = source.with_name("q4_k_m.gguf")
    if not file.exists():
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
        settings.allow_requantize = True
        partial = file.with_suffix(".partial")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(settings)):
            raise Error(f"llama.cpp cannot quantize {source}")
        partial.rename(file)
    return file


class LlamaCpp:
    """llama.cpp through its C interface, with its default batch sizes and f16 cache."""

    def __init__(self, shape: Shape, file: Path, threads: int, length: int, flash: bool) -> None:
        self._vocabulary = shape.vocabulary
        self._model = llama_cpp.llama_model_load_from_file(
            bytes(file), llama_cpp.llama_model_default_params()
        )
        if not self._model:
            raise Error(f"llama.cpp cannot load {file}")
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = length
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self._context = llama_cpp.llama_init_from_model(self._model, settings)
        if not self._context:
            raise Error(f"llama.cpp cannot make a context of {length} tokens")
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._batch = llama_cpp.llama_n_batch(self._context)
        self._cached = 0

    def close(self) -> None:
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)

    def logits(self, tokens: Sequence[int], decode_from: int) -> Floats:
        """As `Ours.logits`."""
        self._rewind(0)
        rows = []
        for step in [tokens[:decode_from], *([token] for token in tokens[decode_from:])]:
            self._feed(step)
            last = llama_cpp.llama_get_logits_ith(self._context, -1)
            rows.append(np.ctypeslib.as_array(last, [self._vocabulary]).copy())
        return np.stack(rows)

    def speed(self, work: Work) -> float:
        tokens = np.random.default_rng(0).integers(self._vocabulary, size=work.depth + work.tokens)
        self._rewind(work.depth)
        self._feed(tokens[self._cached : work.depth].tolist())
        timed = tokens[work.depth :].tolist()
        start = time.perf_counter()
        for step in [timed] if work.prefill else [[token] for token in timed]:
            self._feed(step)
        return work.tokens / (time.perf_counter() - start)

    def _rewind(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1)
        self._cached = min(self._cached, length)

    def _feed(self, tokens: Sequence[int]) -> None:
        for begin in range(0, len(tokens), self._batch):
            part = tokens[begin : begin + self._batch]
            ids = (ctypes.c_int32 * len(part))(*part)
            batch = llama_cpp.llama_batch_get_one(ids, len(part))
            if status := llama_cpp.llama_decode(self._context, batch):
                raise Error(f"llama_decode failed with {status}")
        llama_cpp.llama_synchronize(self._context)
        self._cached += len(tokens)


class LlamaBench:
    """The llama-bench of llama.cpp or of a fork. It gives no logits to check."""

    def __init__(self, program: Path, file: Path, threads: int) -> None:
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
        self._flags = re.findall(r"(?<!\S)-\w+", usage.stdout)
        self._command = [program, "-m", file, "-t", threads, "-fa", 1, "-r", 1, "-o", "json"]
        if "-rtr" in self._flags:
            self._command += ["-rtr", 1]

    def speed(self, work: Work) -> float:
        flags: list[object]
        if work.prefill:
            flags = ["-p", work.tokens, "-n", 0]
        elif not work.depth:
            flags = ["-p", 0, "-n", work.tokens]
        elif "-gp" in self._flags:
            flags = ["-p", 0, "-n", 0, "-gp", f"{work.depth},{work.tokens}"]
        else:
            flags = ["-p", 0, "-n", work.tokens, "-d", work.depth]
        (result,) = json.loads(execute(*self._command, *flags).output)
        return float(result["avg_ts"])
