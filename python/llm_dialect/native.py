"""Finds the native tools and extension modules, and runs the tools."""

import functools
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from llm_dialect.support import Error, note

# How MLIR starts a diagnostic whose location is the name of a model or a layer.
_NAMED_LOCATION = re.compile(r'^<unknown>:0: (\w+): loc\("(.*?)"\): ', re.MULTILINE)

_PACKAGE = Path(__file__).parent
# A wheel has the tools inside the package, and a checkout in its build folder.
_OWN_TOOLS = _PACKAGE / "bin" if (_PACKAGE / "bin").is_dir() else _PACKAGE.parents[1] / "build/bin"


def extension_folders() -> list[str]:
    """Where builds put the extension modules, for a package that does not hold them."""
    tools = filter(None, [os.environ.get("LLM_DIALECT_BIN"), _OWN_TOOLS])
    folders = (Path(folder).absolute().parent / "python" / _PACKAGE.name for folder in tools)
    return [str(folder) for folder in folders if folder.is_dir()]


def import_extension(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.{name}")
    except ImportError as error:
        raise Error(
            f"cannot load a native part of llm_dialect: {error}; run scripts/quickstart, or build "
            "the CMake target llm-python with a Python_EXECUTABLE that has nanobind"
        ) from error


def launch() -> int:
    """The commands that pip installs under the tools' names."""
    tool = _OWN_TOOLS / Path(sys.argv[0]).name
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(tool, [str(tool), *sys.argv[1:]])
    except OSError as error:
        note(f"{tool.name}: error: cannot run {tool}: {error.strerror}")
        return 1


def find(tool: str) -> Path:
    folder = os.environ.get("LLM_DIALECT_BIN") or _OWN_TOOLS
    file = Path(folder, tool).absolute()
    if not file.is_file():
        raise Error(
            f"cannot find {file}; build it with scripts/quickstart, "
            "or set LLM_DIALECT_BIN to the folder that holds it"
        )
    return file


@contextmanager
def stream(tool: str, *args: str, stdin: str | bytes = "") -> Iterator[IO[bytes]]:
    """Gives a tool's output as it comes. Read it all, or raise to stop the tool."""
    # With only one pipe, neither process can block on another that is full.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(stdin.encode() if isinstance(stdin, str) else stdin)
        source.seek(0)
        with subprocess.Popen(
            [find(tool), *args],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=errors,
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
    with stream(tool, *args, stdin=stdin) as output:
        return output.read().decode()


@functools.cache
def describe_host() -> dict[str, Any]:
    """This machine's CPU, and the targets, devices and schemes that the compiler knows."""
    host: dict[str, Any] = json.loads(run("llm-translate", "--describe-host"))
    return host


@functools.cache
def describe_version() -> str:
    """That of the shared LLVM, which can change under the tools."""
    return run("llm-opt", "--version")


def find_gpus() -> dict[str, Any]:
    """This machine's GPUs, and for each kind that has none, the reason."""
    found: dict[str, Any] = json.loads(run("llm-run", "--list-devices"))
    return found
