"""Fuzzes each reader of files for LLM_DIALECT_FUZZ_SECONDS, under ASan and UBSan."""

import os
import re

import pytest

import gguf_files
import tensor_files
from fuzz_seeds import SEEDS
from harness import BIN, tool

# libFuzzer goes on for up to a second more.
SECONDS = int(os.environ.get("LLM_DIALECT_FUZZ_SECONDS", "1"))
# A process inherits its peak memory from the one that starts it, so only allocations are limited.
LIMITS = ["-max_len=4096", "-timeout=30", "-malloc_limit_mb=64", "-rss_limit_mb=0"]


def write_inputs(folder, inputs):
    folder.mkdir()
    for index, content in enumerate(inputs):
        (folder / str(index)).write_bytes(content)
    return sorted(folder.iterdir())


def fuzz(file, *args):
    assert (BIN / "llm-fuzz").exists(), "run `ninja -C build llm-fuzz` first"
    flags = [f"--file={file}", f"-artifact_prefix={file.parent}/", *LIMITS]
    return tool("llm-fuzz", *flags, *args, timeout=SECONDS + 120)


@pytest.mark.parametrize("name", SEEDS)
def test_reader(name, tmp_path):
    file, corpus = tmp_path / name, tmp_path / "corpus"
    seeds = write_inputs(corpus, SEEDS[name](tmp_path))
    # A seed that is refused would leave most of its reader unreached.
    assert fuzz(file, "--print-refusals", *seeds).stdout == ""
    flags = [f"-max_total_time={SECONDS}", "-seed=1", "-verbosity=0", "-print_funcs=0"]
    log = fuzz(file, *flags, "-print_final_stats=1", corpus).stderr
    runs = int(re.search(r"number_of_executed_units: (\d+)", log)[1])
    print(f"{name}: {runs} executions")
    assert runs > len(seeds)


def test_what_only_a_sanitizer_sees(tmp_path):
    """The double 2^63 must not be cast to an integer."""
    header = {"a": {"dtype": "F32", "shape": [1], "data_offsets": [2.0**63, 4]}}
    split = gguf_files.write(tmp_path / "split", "llama", {"split.count": 2.0**63}, {})
    (bad,) = write_inputs(tmp_path / "inputs", [tensor_files.pack(header)])
    assert "data_offsets" in fuzz(tmp_path / "model.safetensors", "--print-refusals", bad).stdout
    assert fuzz(tmp_path / "model.gguf", "--print-refusals", split).stdout == ""
