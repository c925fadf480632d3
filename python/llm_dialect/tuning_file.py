"""Finds and updates the file of measured tile sizes. The pass `llm-select-tiles` reads it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from llm_dialect.support import cache_folder, read_object

FORMAT_VERSION = 1

Entry = dict[str, Any]


def default() -> Path:
    return cache_folder() / "tuning.json"


def dumps(entries: list[Entry]) -> str:
    lines = sorted(f"\n  {json.dumps(entry, sort_keys=True)}" for entry in entries)
    return f'{{"format_version": {FORMAT_VERSION}, "entries": [{",".join(lines)}\n]}}\n'


def update(file: Path, op: Entry, tiles: list[int] | None) -> None:
    """Replaces the entry of `op`, or without `tiles` removes it, in a file known to be valid."""
    file = file.resolve()
    with _locked(file.parent):
        exists = file.exists()
        before = read_object(file)["entries"] if exists else []
        after = [entry for entry in before if entry | {"tiles": None} != op | {"tiles": None}]
        after += [op | {"tiles": tiles}] if tiles else []
        # Each change of the file makes the cached bundles stale.
        if exists and dumps(after) == dumps(before):
            return
        aside = file.with_name(f".{file.name}.partial")
        try:
            aside.write_text(dumps(after))
            aside.replace(file)
        finally:
            aside.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
