"""Settings for `ninja check-downstream`, which passes the parameters."""

import os
import shlex

import lit.formats

params = lit_config.params
config.name = "downstream"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(params["build"], "test")
config.environment["PATH"] = os.pathsep.join(
    [params["build"], params["llm_tools"], params["llvm_tools"], os.environ["PATH"]]
)
config.substitutions.append(("%{python}", shlex.quote(params["python"])))
