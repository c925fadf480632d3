"""Settings for `ninja check-llm`. lit defines `config` before it runs this file."""

import os
import shlex
from pathlib import Path

import lit.formats

build = Path(config.build_dir)
tests = Path(__file__).parent

config.name = "llm-dialect"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "python", "runtime"]
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)

for name, value in {
    "%{examples}": tests.parent / "examples",
    "%{plugin}": build / "lib" / "LLMDialectPlugin.so",
}.items():
    config.substitutions.append((name, shlex.quote(str(value))))
