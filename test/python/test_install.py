"""The installed tree serves another project, after it is moved and with the checkout unknown."""

import re
import shutil
import sys

import pytest

from harness import BIN, ROOT, run

BUILD = BIN.parent


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


def configure(source, prefix):
    """With the compilers and flags of this build, which may be a sanitizer's."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    settings = re.findall(r"^CMAKE_(?:C_COMPILER|CXX_COMPILER|CXX_FLAGS):.*", cache, re.MULTILINE)
    settings += [f"CMAKE_PREFIX_PATH={prefix}", f"Python3_EXECUTABLE={sys.executable}"]
    build = source / "build"
    run(["cmake", "-G", "Ninja", "-S", source, "-B", build, *(f"-D{s}" for s in settings)])
    return build


def test_nothing_leads_back_to_the_checkout(prefix):
    (plugin,) = prefix.glob("lib*/LLMDialectPlugin.so")
    tools = [prefix / "bin" / f"llm-{name}" for name in ("lsp-server", "opt", "run", "translate")]
    texts = [file.read_text() for file in prefix.glob("lib*/cmake/LLMDialect/*")]
    texts += [run(["ldd", file]).stdout for file in (plugin, *tools)]
    for text in texts:
        assert f"{ROOT}/" not in text
        assert "=> not found" not in text


def test_downstream_example(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples" / "downstream", tmp_path / "source")
    build = configure(source, prefix)
    report = run(["ninja", "-C", build, "check-downstream"], timeout=600).stdout
    assert re.search(r"Passed *: 2 \(100", report)


def test_the_emitter_and_the_runtime_link(prefix, tmp_path):
    (tmp_path / "main.c").write_text(
        '#include "llm/runtime.h"\nint main(void) { return llmDTypeGetBytes(LLM_F16) != 2; }'
    )
    shutil.copy(ROOT / "test" / "CAPI" / "Inputs" / "capi-compile.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.21)
        project(Linked LANGUAGES C CXX)
        find_package(LLMDialect REQUIRED CONFIG)
        add_executable(running main.c)
        target_link_libraries(running LLMDialect::LLMRuntime)
        add_executable(compiling capi-compile.c)
        target_link_libraries(compiling LLMDialect::LLMCAPIBundle)"""
    )
    build = configure(tmp_path, prefix)
    run(["ninja", "-C", build], timeout=600)
    run([build / "running"])
    assert "LLVM" not in run(["ldd", build / "running"]).stdout
    assert "not found" not in run(["ldd", build / "compiling"]).stdout
