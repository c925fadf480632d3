"""Keeps compiled bundles between runs.

A slot is one checkpoint, compiled one way on one CPU by one installation. It holds a single
bundle, named after the state of the files that made it, so a stale bundle is never found and
is deleted when its successor is built.
"""

import fcntl
import hashlib
import json
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from llm_dialect import native
from llm_dialect.checkpoint import all_files
from llm_dialect.compiler import Options, compile_checkpoint
from llm_dialect.support import Error, cache_folder


def cached_bundle(checkpoint: Path, options: Options) -> Path:
    """The bundle of `checkpoint`, compiled now unless an up-to-date one exists."""
    tools = [native.find("llm-opt"), native.find("llm-translate")]
    slot = cache_folder() / _digest(checkpoint, asdict(options), native.describe_host(), tools)
    version = native.describe_version()

    def state() -> str:
        files = sorted({*all_files(checkpoint), *tools, *filter(None, [options.find_tuning()])})
        identities = [_identity(file) for file in files if file.is_file()]
        return _digest(version, options.passes(), identities)

    slot.mkdir(parents=True, exist_ok=True)
    with (slot / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        bundle = slot / state()
        if not (bundle / "manifest.json").is_file():
            for stale in filter(Path.is_dir, slot.iterdir()):
                shutil.rmtree(stale)
            compile_checkpoint(checkpoint, bundle, options)
            if state() != bundle.name:
                shutil.rmtree(bundle)
                raise Error(f"{checkpoint} or the compiler changed while compiling; try again")
    return bundle


def prefetch_key() -> None:
    """Asks the tools for their part of a bundle's key, while the caller does other work."""

    def ask(question: Callable[[], object]) -> None:
        # `cached_bundle` meets the same failure, and reports it.
        with suppress(Error, OSError):
            question()

    for question in (native.describe_host, native.describe_version):
        threading.Thread(target=ask, args=[question]).start()


def _identity(file: Path) -> tuple[object, ...]:
    # Hashing gigabytes would cost more than compiling them. Every write moves ctime, even one
    # that keeps the size and puts mtime back.
    status = file.stat()
    return file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]
