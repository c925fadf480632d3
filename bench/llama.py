"""llama.cpp through its C interface: the engine and the quantizer."""

import ctypes
import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from llm_dialect import native
from llm_dialect.support import Error
from measure import Floats, Work, writing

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
# Of the tokens before a decode.
COMPUTED = 128


def start() -> str:
    """Describes llama.cpp's build, and refuses one that would flatter us."""
    # The package prints llama.cpp's warnings at its own level of errors.
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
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


def quantize(source: Path, file: Path, kind: str, threads: int, *, pure: bool = False) -> float:
    """Gives the seconds that it took. Unless `pure`, some matrices get more bits than `kind`."""
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    settings.nthread, settings.pure = threads, pure
    with writing(file) as partial:
        begin = time.perf_counter()
        if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(settings)):
            raise Error(f"llama.cpp cannot quantize {source}")
        return time.perf_counter() - begin


class LlamaCpp:
    """A model with llama.cpp's default batch sizes and f16 cache.

    It has a context with flash attention and one without. Each keeps its cache between calls.
    """

    def __init__(self, file: Path, vocabulary: int, threads: int, length: int) -> None:
        self._vocabulary, self._threads, self._length = vocabulary, threads, length
        self._contexts: dict[bool, Any] = {}
        self._model = llama_cpp.llama_model_load_from_file(
            bytes(file), llama_cpp.llama_model_default_params()
        )
        if not self._model:
            raise Error(f"llama.cpp cannot load {file}")

    def close(self) -> None:
        for context in self._contexts.values():
            llama_cpp.llama_free(context)
        llama_cpp.llama_model_free(self._model)

    def logits(self, tokens: Sequence[int], decode_from: int, flash: bool) -> Floats:
        """As `Ours.logits`."""
        context = self._context(flash)
        _rewind(context, 0)
        rows = []
        for step in [tokens[:decode_from], *([token] for token in tokens[decode_from:])]:
            _feed(context, step)
            last = llama_cpp.llama_get_logits_ith(context, -1)
            rows.append(np.ctypeslib.as_array(last, [self._vocabulary]).copy())
        return np.stack(rows)

    def speed(self, work: Work, flash: bool) -> float:
        context = self._context(flash)
        tokens = np.random.default_rng(0).integers(self._vocabulary, size=work.length).tolist()
        if _rewind(context, work.depth) < work.depth:
            _fill(context, tokens[: work.depth])
        timed = tokens[work.depth :]
        begin = time.perf_counter()
        for step in [timed] if work.prefill else [[token] for token in timed]:
            _feed(context, step)
        return work.tokens / (time.perf_counter() - begin)

    def _context(self, flash: bool) -> Any:
        if flash not in self._contexts:
            settings = llama_cpp.llama_context_default_params()
            settings.n_ctx = self._length
            # The second sequence is for `_fill`.
            settings.n_seq_max, settings.kv_unified = 2, True
            settings.n_threads = settings.n_threads_batch = self._threads
            settings.flash_attn_type = (
                llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
                if flash
                else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
            )
            if not (context := llama_cpp.llama_init_from_model(self._model, settings)):
                raise Error(f"llama.cpp cannot make a context of {self._length} tokens")
            self._contexts[flash] = context
        return self._contexts[flash]


def _rewind(context: Any, length: int) -> int:
    """Keeps at most `length` tokens, and gives their number."""
    memory = llama_cpp.llama_get_memory(context)
    llama_cpp.llama_memory_seq_rm(memory, 0, length, -1)
    return int(llama_cpp.llama_memory_seq_pos_max(memory, 0)) + 1


def _fill(context: Any, tokens: Sequence[int]) -> None:
    """As `llm-run --depth`, computes the first tokens and copies them, which takes no minutes."""
    _rewind(context, 0)
    _feed(context, tokens[:COMPUTED])
    size = llama_cpp.llama_state_seq_get_size(context, 0)
    state = (ctypes.c_uint8 * size)()
    llama_cpp.llama_state_seq_get_data(context, state, size, 0)
    memory = llama_cpp.llama_get_memory(context)
    for position in range(COMPUTED, len(tokens) - COMPUTED + 1, COMPUTED):
        if not llama_cpp.llama_state_seq_set_data(context, state, size, 1):
            raise Error("llama.cpp cannot copy its cache")
        llama_cpp.llama_memory_seq_add(memory, 1, -1, -1, position)
        llama_cpp.llama_memory_seq_cp(memory, 1, 0, -1, -1)
        llama_cpp.llama_memory_seq_rm(memory, 1, -1, -1)
    # The next call turns the copied keys to their positions, so it should not be a timed one.
    _feed(context, tokens[_rewind(context, len(tokens) - 1) :])


def _feed(context: Any, tokens: Sequence[int]) -> None:
    most = llama_cpp.llama_n_batch(context)
    for begin in range(0, len(tokens), most):
        part = tokens[begin : begin + most]
        ids = (ctypes.c_int32 * len(part))(*part)
        if status := llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(part))):
            raise Error(f"llama_decode failed with {status}")
    llama_cpp.llama_synchronize(context)
