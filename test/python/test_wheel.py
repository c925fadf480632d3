"""The wheel, installed in a new environment after its sources are gone."""

import json
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest

import checkpoints
import harness
import tokenizer_files

SYSTEM = re.compile(r"ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|util|z)\.so.*")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    root = tmp_path_factory.mktemp("wheel")
    checkout = root / "checkout"
    for folder in ("python", "scripts"):
        shutil.copytree(harness.ROOT / folder, checkout / folder)
    shutil.copy(harness.ROOT / "pyproject.toml", checkout)
    command = [checkout / "scripts" / "wheel", root / "dist", harness.BIN.parent]
    harness.run(command, env={"PYTHON": sys.executable}, timeout=900)
    shutil.rmtree(checkout)

    (wheel,) = (root / "dist").iterdir()
    venv.create(root / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", root / "env" / "bin" / "python"]
    harness.run([*pip, "install", "--no-compile", wheel], timeout=900)
    yield root / "env"
    shutil.rmtree(root)


@pytest.fixture
def run(environment, tmp_path):
    """Runs an installed command in an empty environment, and checks each library that it loads."""

    def run_installed(name, *args, **options):
        variables = [f"HOME={tmp_path}", "LD_DEBUG=libs", f"LD_DEBUG_OUTPUT={tmp_path}/loaded"]
        # The wheel's own libraries must win over these.
        variables.append("LD_LIBRARY_PATH=/usr/lib/llvm-22/lib")
        command = ["env", "-i", "-C", tmp_path, *variables, environment / "bin" / name, *args]
        return harness.run(command, **options).stdout

    yield run_installed
    logs = "".join(file.read_text() for file in tmp_path.glob("loaded.*"))
    libraries = {Path(path).resolve() for path in re.findall(r"calling init: (/.*)", logs)}
    inside = {file for file in libraries if file.is_relative_to(environment.parent.parent)}
    assert not any(file.is_relative_to(harness.ROOT) for file in libraries)
    assert {"libLLVM", "libMLIR"} <= {file.name.partition(".")[0] for file in inside}
    carried = {file.name.partition(".")[0] for file in environment.glob("**/llm_dialect/lib/*")}
    # Python's own modules may use the system's copy of a small library.
    outside = {file.name.partition(".")[0] for file in libraries - inside}
    assert outside & carried <= {"libffi", "liblzma"}


def test_llmc_and_the_api_generate_text(run, tmp_path):
    folder = checkpoints.save(checkpoints.llama(vocab_size=320), tmp_path / "model")
    tokenizer_files.save(folder, chat_template=tokenizer_files.TEMPLATE)
    args = ["run", folder, "--prompt=hello", "--max-tokens=24"]
    expected = harness.llmc(*args, env={"LLM_DIALECT_CACHE": str(tmp_path / "cache")}).stdout
    assert len(expected) > 8
    assert run("llmc", *args) == expected
    script = "import llm_dialect; print(llm_dialect.load('model').generate('hello', max_tokens=24))"
    assert run("python", "-c", script) == expected


def test_the_tools_and_the_compiler_work(run):
    source = "func.func @f(%x: f32) -> f32 { %y = math.sqrt %x : f32\nreturn %y : f32 }"
    lowered = run("llm-opt", "--llm-lower-to-cpu", stdin=source)
    run("llm-translate", "--emit-bundle", "-o", "bundle", stdin=lowered)
    assert "--function" in run("llm-run", "--help")
    assert "LSP" in run("llm-lsp-server", "--help")
    script = (
        "import sys, llm_dialect as llm; module = llm.Module.parse(sys.stdin.read());"
        "print([float(b['f'](9)) for b in (llm.Bundle('bundle'), module.compile())])"
    )
    assert json.loads(run("python", "-c", script, stdin=source)) == [3, 3]


def test_the_wheel_needs_only_standard_libraries(environment):
    (package,) = environment.glob("lib/*/site-packages/llm_dialect")
    assert (package / "py.typed").is_file()
    listing = harness.run(["ldd", *package.glob("bin/*"), *package.glob("*.so")]).stdout
    found = re.findall(r"(\S+) => (\S+)", listing)
    outside = {name for name, path in found if not Path(path).is_relative_to(package)}
    assert "libc.so.6" in outside
    assert all(map(SYSTEM.fullmatch, outside)), outside
