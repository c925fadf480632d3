"""Parses, prints, transforms and compiles modules."""

import os
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llm_dialect import _compiler, checkpoint
from llm_dialect.bundle import Bundle
from llm_dialect.compiler import Options, emit_bundle
from llm_dialect.pickled import importable
from llm_dialect.support import Error, StrPath, require_count


@dataclass(frozen=True)
class Diagnostic:
    """A message of the compiler. A note belongs to the diagnostic before it."""

    severity: Literal["error", "warning", "note", "remark"]
    location: str
    """`file:line:column`, the name of a layer, or empty."""
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.location, self.severity, self.message]))


class CompileError(Error):
    """The IR, a pipeline or a checkpoint was refused."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class CompileWarning(UserWarning):
    """A diagnostic with the severity `warning`."""


class Context:
    """The MLIR context of one parsed or built module, and of all that are made from it."""

    def __init__(self) -> None:
        self.native = _compiler.Context()
        self._lock = threading.RLock()

    @contextmanager
    def working(self) -> Iterator[list[Diagnostic]]:
        """Surrounds native calls. Gives a list, which holds their diagnostics afterwards."""
        diagnostics: list[Diagnostic] = []
        with self._lock:
            try:
                try:
                    yield diagnostics
                finally:
                    diagnostics += (Diagnostic(*d) for d in self.native.take_diagnostics())
            except Error:
                if not diagnostics:
                    raise
                raise CompileError(diagnostics) from None
        for diagnostic in diagnostics:
            if diagnostic.severity == "warning":
                warnings.warn(str(diagnostic), CompileWarning, stacklevel=4)


class Module:
    """A verified `builtin.module`. It never changes: passes give a new one."""

    def __init__(
        self, context: Context, native: _compiler.Module, diagnostics: list[Diagnostic]
    ) -> None:
        self._context = context
        self._native = native
        self.diagnostics = diagnostics
        """The warnings and remarks of the step that made this module."""

    @staticmethod
    def parse(source: str | bytes, name: str = "<string>") -> "Module":
        """Parses text or bytecode. Locations call it `name`."""
        context = Context()
        data = source.encode() if isinstance(source, str) else source
        with context.working() as diagnostics:
            return Module(context, context.native.parse(data, os.fsencode(name)), diagnostics)

    @staticmethod
    def read(file: StrPath) -> "Module":
        """Parses a file of text or bytecode."""
        return Module.parse(Path(file).read_bytes(), os.fspath(file))

    @staticmethod
    def import_model(
        model: StrPath, *, max_seq_len: int | None = None, weights: bool = True
    ) -> "Module":
        """Describes a checkpoint, given by its path or its name on the Hugging Face hub."""
        length = require_count("max_seq_len", max_seq_len)
        path = checkpoint.locate(os.fspath(model), weights=weights)
        context = Context()
        with ExitStack() as stack:
            source = stack.enter_context(importable(path)) if weights else path
            with context.working() as diagnostics:
                native = context.native.import_model(os.fsencode(source), length, weights)
            # Every module that is made from this one names the files of `source` too.
            weakref.finalize(context, stack.pop_all().close)
        return Module(context, native, diagnostics)

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, *, locations: bool = False) -> str:
        with self._context.working():
            return self._native.text(locations)

    def to_bytecode(self) -> bytes:
        with self._context.working():
            return self._native.bytecode()

    def run(self, pipeline: str) -> "Module":
        """The result of passes such as `"llm-quantize-weights{scheme=q8_0},canonicalize"`."""
        with self._context.working() as diagnostics:
            return Module(self._context, self._native.run(pipeline), diagnostics)

    def compile(self, folder: StrPath | None = None, options: Options | None = None) -> Bundle:
        """Lowers this module and emits it. Without options, that is for the CPU of its target."""
        if options is None:
            return self.run("llm-lower-to-cpu").emit(folder)
        if options.max_seq_len is not None:
            raise Error("max_seq_len cannot change a module; give it to Module.import_model")
        detect, quantize, lower = options.passes()
        quantizes = any(
            [options.quantization, options.quantize_layers, options.activations, options.kv_dtype]
        )
        lowered = self.run(",".join([detect, quantize, lower] if quantizes else [detect, lower]))
        return lowered.emit(folder, weights=not options.no_weights)

    def emit(self, folder: StrPath | None = None, *, weights: bool = True) -> Bundle:
        """Writes a lowered module as a bundle. Without a folder it lasts as long as the result."""
        # LLVM's code generator cannot be interrupted, takes over the signal handlers and exits on
        # a fatal error, so it gets a process of its own.
        if folder is not None:
            emit_bundle(self.to_bytecode(), Path(folder), weights=weights)
            return Bundle(folder)
        temporary = Path(tempfile.mkdtemp(prefix="llm-dialect-"))
        try:
            bundle = self.emit(temporary / "bundle", weights=weights)
        except BaseException:
            shutil.rmtree(temporary)
            raise
        weakref.finalize(bundle, shutil.rmtree, temporary, ignore_errors=True)
        return bundle
