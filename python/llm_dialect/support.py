"""Errors, messages and the reading of small files."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

MAX_TEXT_BYTES = 256 << 20

StrPath = str | os.PathLike[str]


class Error(Exception):
    """A failure whose message is all that the user needs."""


class CacheFullError(Error):
    """The tokens do not fit a model's cache or its longest sequence. No sequence has changed."""


def require_count(name: str, value: int | None, *, minimum: int = 1) -> int:
    """A checked argument for the C APIs, to which 0 means the default."""
    if value is not None and not minimum <= value < 2**31:
        raise Error(f"{name} must be from {minimum} to 2^31 - 1, not {value}")
    return value or 0


def note(message: str) -> None:
    """Tells the user of progress. Standard output is for results alone."""
    print(message, file=sys.stderr, flush=True)


def cache_folder() -> Path:
    if folder := os.environ.get("LLM_DIALECT_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llm-dialect")


def check_content(file: Path) -> None:
    """Refuses what stands in the place of a file but has none of its content."""
    # Reading a pipe or a device may never end.
    if not stat.S_ISREG(file.stat().st_mode):
        raise Error(f"{file} is not a regular file")
    with file.open("rb") as stream:
        if stream.read(64).startswith(b"version https://git-lfs"):
            raise Error(f"{file} is a Git LFS pointer; run `git lfs pull`")


def _check_small_file(file: Path) -> None:
    check_content(file)
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise Error(f"{file} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")


def read_bytes(file: Path) -> bytes:
    _check_small_file(file)
    return file.read_bytes()


def read_text(file: Path) -> str:
    _check_small_file(file)
    with _open_text(file) as stream:
        return stream.read()


def read_pieces(file: Path) -> Iterator[str]:
    """A text of any size."""
    check_content(file)
    with _open_text(file) as stream:
        yield from iter(lambda: stream.read(1 << 16), "")


@contextmanager
def _open_text(file: Path) -> Iterator[TextIO]:
    """Skips a byte order mark, and gives \\n for every line end."""
    try:
        with file.open(encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise Error(f"{file} is not UTF-8 text: {error}") from error


def read_object(file: Path) -> dict[str, Any]:
    """Reads a file that holds one JSON object."""
    if not (text := read_text(file)):
        raise Error(f"{file} is empty")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"{file} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise Error(f"{file} does not hold a JSON object")
    return value
