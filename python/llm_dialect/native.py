"""Finds and runs the native tools."""

import functools
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from llm_dialect.support import Error, note

# How MLIR starts a diagnostic whose location is the name of a model or a layer.
_NAMED_LOCATION = re.compile(r'^<unknown>:0: (\w+): loc\("(.*?)"\): ', re.MULTILINE)


def find(tool: str) -> Path:
    folder = os.environ.get("LLM_DIALECT_BIN") or Path(__file__).parents[2] / "build" / "bin"
    file = Path(folder, tool).absolute()
    if not file.is_file():
        raise Error(
            f"cannot find {file}; build it with scripts/quickstart, "
            "or set LLM_DIALECT_BIN to the folder that holds it"
        )
    return file


@contextmanager
def stream(tool: str, *args: str, stdin: str = "") -> Iterator[Iterator[str]]:
    """Gives the lines of a tool's output as they come. Read them all, or raise to stop the tool."""
    # With only one pipe, neither process can block on another that is full.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(stdin.encode())
        source.seek(0)
        with subprocess.Popen(
            [find(tool), *args],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=errors,
            encoding="utf-8",
        ) as process:
            assert process.stdout is not None
            try:
                yield process.stdout
            except BaseException:
                process.terminate()
                process.wait()
                raise
        errors.seek(0)
        messages = _NAMED_LOCATION.sub(r"\1: \2: ", errors.read().decode(errors="replace").strip())
    if process.returncode < 0:
        raise Error(f"{tool} was stopped: {signal.strsignal(-process.returncode)}\n{messages}")
    if process.returncode:
        cause = messages.removeprefix(f"{tool}: ").removeprefix("error: ")
        raise Error(cause or f"{tool} exited with {process.returncode}")
    if messages:
        note(messages)


def run(tool: str, *args: str, stdin: str = "") -> str:
    """Runs a tool to its end and returns its output."""
    with stream(tool, *args, stdin=stdin) as lines:
        return "".join(lines)


@functools.cache
def describe_host() -> dict[str, Any]:
    """This machine's CPU, and the targets, devices and schemes that the compiler knows."""
    host: dict[str, Any] = json.loads(run("llm-translate", "--describe-host"))
    return host


def find_gpus() -> dict[str, Any]:
    """This machine's GPUs, and for each kind that has none, the reason."""
    found: dict[str, Any] = json.loads(run("llm-run", "--list-devices"))
    return found
