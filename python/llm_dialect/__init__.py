"""Builds and compiles the llm dialect, and runs functions and language models.

docs/python.md is the manual. The command is `llmc`.
"""

import importlib
from typing import TYPE_CHECKING

from llm_dialect import native

if TYPE_CHECKING:
    from llm_dialect.builder import Builder as Builder
    from llm_dialect.builder import Value as Value
    from llm_dialect.bundle import Bundle as Bundle
    from llm_dialect.compiler import Options as Options
    from llm_dialect.function import Function as Function
    from llm_dialect.ir import CompileError as CompileError
    from llm_dialect.ir import CompileWarning as CompileWarning
    from llm_dialect.ir import Diagnostic as Diagnostic
    from llm_dialect.ir import Module as Module
    from llm_dialect.model import Model as Model
    from llm_dialect.model import Sequence as Sequence
    from llm_dialect.model import load as load
    from llm_dialect.support import CacheFullError as CacheFullError
    from llm_dialect.support import Error as Error
else:
    # Names load at their first use, so that running a model never loads MLIR and LLVM.
    _HOMES = {
        "Builder": "builder",
        "Bundle": "bundle",
        "CacheFullError": "support",
        "CompileError": "ir",
        "CompileWarning": "ir",
        "Diagnostic": "ir",
        "Error": "support",
        "Function": "function",
        "Model": "model",
        "Module": "ir",
        "Options": "compiler",
        "Sequence": "model",
        "Value": "builder",
        "load": "model",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name in ("_compiler", "_runtime"):
            return native.import_extension(name)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__path__ += native.extension_folders()
