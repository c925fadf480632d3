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
    cache = (BUILD / "CMakeCache.txt").read_text()
    settings = re.findall(r"^CMAKE_(?:C_COMPILER|CXX_COMPILER|CXX_FLAGS):.*", cache, re.MULTILINE)
    settings += [f"CMAKE_PREFIX_PATH={prefix}", f"Python3_EXECUTABLE={sys.executable}"]
    build = tmp_path / "build"
    run(["cmake", "-G", "Ninja", "-S", source, "-B", build, *(f"-D{s}" for s in settings)])
    report = run(["ninja", "-C", build, "check-downstream"], timeout=600).stdout
    assert re.search(r"Passed *: 2 \(100", report)
