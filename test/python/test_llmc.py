"""The llmc command, its bundle cache and its failures."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

import checkpoints
import harness
import tokenizer_files
from harness import llmc
from oracles import SCHEMES

# The tokenizer has fewer tokens than the embedding has rows.
TOKENS = 258
CONFIG = checkpoints.llama(
    vocab_size=320, num_hidden_layers=1, max_position_embeddings=1 << 16, eos_token_id=1
)
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_DIALECT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = checkpoints.save(CONFIG, tmp_path_factory.mktemp("model"))
    return tokenizer_files.save(folder, chat_template=tokenizer_files.TEMPLATE)


@pytest.fixture
def model(original, tmp_path):
    """A checkpoint that the test may change, under a name that a shell or MLIR would misread."""
    return shutil.copytree(original, tmp_path / 'my "modèle" $(x) \\ {y}')


@pytest.fixture(scope="module")
def bundle(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled") / "bundle"
    assert llmc("compile", original, "--quantization", "q0f32", "-o", folder).stdout == ""
    return folder


def refusal(*args, status=1, **options):
    result = llmc(*args, status=status, **options)
    assert result.stdout == ""
    for noise in ("Traceback", "Stack dump", "<unknown>"):
        assert noise not in result.stderr
    return result.stderr


def answer(model, *args, **options):
    return llmc("run", model, "--prompt", "hello", "--max-tokens", 24, *args, **options)


def compiled(result):
    return "Compiling" in result.stderr


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("raw", [False, True])
def test_run_prints_what_transformers_generates(raw, original, bundle):
    tokenizer = transformers.AutoTokenizer.from_pretrained(original)
    messages = [{"role": "user", "content": "hello"}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    prompt = tokenizer.encode("hello") if raw else chat
    ids = checkpoints.load(original).generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=24,
        suppress_tokens=list(range(TOKENS, CONFIG.vocab_size)),
    )
    text = tokenizer.decode(ids[0, len(prompt) :], skip_special_tokens=True)
    # Streaming holds back a last character that is not whole, and the harness reads \r as \n.
    expected = (text.rstrip("\ufffd") + "\n").replace("\r\n", "\n").replace("\r", "\n")
    assert len(expected) > 8
    assert answer(bundle, *["--raw"] * raw).stdout == expected


def test_a_model_without_a_template_runs_raw(bundle, tmp_path):
    plain = tokenizer_files.save(shutil.copytree(bundle, tmp_path / "plain"))
    assert answer(plain).stdout == answer(bundle, "--raw").stdout != answer(bundle).stdout


def test_sharded_model_in_the_hub_cache(bundle, tmp_path):
    """The hub's client keeps a model as symbolic links to files outside its folder."""
    repository, revision = tmp_path / "hub" / "models--test--tiny", "a" * 40
    blobs = checkpoints.save(CONFIG, repository / "blobs", shard_size="200KB")
    tokenizer_files.save(blobs, chat_template=tokenizer_files.TEMPLATE)
    snapshot = repository / "snapshots" / revision
    snapshot.mkdir(parents=True)
    for blob in blobs.iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    env = {"HF_HUB_CACHE": str(repository.parent)}
    assert answer("test/tiny", "--quantization=q0f32", env=env).stdout == answer(bundle).stdout

    index = snapshot / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "../other.safetensors"}}))
    assert "../other.safetensors" in refusal("inspect", "test/tiny", env=env)


def test_sampling_options(bundle):
    def sample(*args):
        return answer(bundle, "--temperature", 1, *args).stdout

    greedy = answer(bundle).stdout
    assert sample("--seed", 1) == sample("--seed", 1) != sample("--seed", 2) != greedy
    assert sample("--top-k", 1) == sample("--top-p", 1e-6) == greedy


def test_inspect(bundle, original):
    manifest = json.loads(llmc("inspect", bundle, "--json").stdout)
    assert manifest["model"]["vocab_size"] == CONFIG.vocab_size
    text = llmc("inspect", bundle).stdout
    assert "q0f32" in text
    assert f"{checkpoints.load(original).num_parameters():,} values" in text


def test_targets():
    host = json.loads(llmc("targets", "--json").stdout)
    assert set(host["schemes"]) >= {"q4", *SCHEMES}
    assert {"cpu", "vulkan", "vulkan:baseline"} <= set(host["devices"])
    assert host["triple"] in llmc("targets").stdout


def test_no_weights_needs_only_the_configuration(model, tmp_path):
    (model / "model.safetensors").unlink()
    out = tmp_path / "out"
    llmc("compile", model, "--no-weights", "--max-seq-len", 96, "-o", out)
    assert harness.Bundle(out).manifest["model"]["max_seq_len"] == 96
    assert not (out / "weights.safetensors").exists()
    flags = ["--random-weights", "--benchmark", "--prefill", 8, "--decode", 2, "--json"]
    assert json.loads(harness.tool("llm-run", out, *flags).stdout)["decode_tokens_per_s"] > 0


def test_failed_compile_keeps_the_bundle(model, bundle, tmp_path):
    out = shutil.copytree(bundle, tmp_path / "bundles" / "out")
    os.truncate(model / "model.safetensors", 20_000)
    assert "model.safetensors" in refusal("compile", model, "-o", out)
    assert contents(out) == contents(bundle)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.write_text(LFS_POINTER), "is a Git LFS pointer"),
        (lambda file: os.truncate(file, 0), "is empty"),
        (lambda file: os.truncate(file, file.stat().st_size - 1), "is cut off"),
        (lambda file: file.unlink(), "is missing"),
    ],
    ids=["pointer", "empty", "cut", "missing"],
)
def test_damaged_shard(damage, cause, tmp_path):
    model = checkpoints.save(CONFIG, tmp_path / "model", shard_size="200KB")
    shard = max(model.glob("*.safetensors"))
    damage(shard)
    assert f"{shard}': the file {cause}" in refusal("compile", model, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["tokenizer.json", "manifest.json", "weights.safetensors"])
def test_lfs_pointer_in_a_bundle(name, bundle, tmp_path):
    clone = shutil.copytree(bundle, tmp_path / "clone")
    (clone / name).write_text(LFS_POINTER)
    assert re.search(f"{name}.* is a Git LFS pointer", refusal("run", clone, "--prompt=a"))


def test_a_pipe_is_not_waited_for(model):
    (model / "model.safetensors").unlink()
    os.mkfifo(model / "model.safetensors.index.json")
    assert "index.json is not a regular file" in refusal("inspect", model)


def test_compile_does_not_replace_another_folder(model):
    before = contents(model)
    assert "bundle" in refusal("compile", model, "-o", model)
    assert contents(model) == before


def test_cache_follows_the_checkpoint(model, cache, tmp_path):
    first, again = answer(model), answer(model)
    assert (compiled(first), compiled(again)) == (True, False)
    assert first.stdout == again.stdout

    # Other values, in the same file with the same size and time.
    weights = model / "model.safetensors"
    before = weights.stat()
    other = checkpoints.save(CONFIG, tmp_path / "other", seed=1)
    weights.write_bytes((other / weights.name).read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights.stat().st_size == before.st_size
    assert answer(model).stdout != first.stdout

    (model / "generation_config.json").unlink()
    assert compiled(answer(model))
    assert len(list(cache.glob("*/*/manifest.json"))) == 1


def test_cache_follows_the_options(model):
    for scheme, fresh in [("q4_0", True), ("q8_0", True), ("q4_0", False)]:
        result = llmc("inspect", model, "--quantization", scheme, "--json")
        assert json.loads(result.stdout)["model"]["quantization"] == scheme
        assert compiled(result) == fresh


def test_cache_follows_the_compiler_and_the_cpu(model, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("llm-opt", "llm-translate"):
        (tools / name).write_text(
            f'#!/bin/sh\n[ "$1" = --describe-host ] && exec echo "$HOST"\n'
            f'exec "$REAL/{name}" "$@"\n'
        )
        (tools / name).chmod(0o755)
    host = json.loads(harness.tool("llm-translate", "--describe-host").stdout)

    def compiles(host):
        env = {"LLM_DIALECT_BIN": str(tools), "REAL": str(harness.BIN), "HOST": json.dumps(host)}
        return compiled(llmc("inspect", model, env=env))

    assert compiles(host)
    assert not compiles(host)
    (tools / "llm-opt").touch()
    assert compiles(host)
    assert compiles(host | {"cpu": "another"})


def test_concurrent_runs_compile_once(model, bundle, cache):
    def answer_in(scheme):
        return answer(model, f"--quantization={scheme}")

    with ThreadPoolExecutor() as pool:
        other, *same = pool.map(answer_in, ["q8_0", "q0f32", "q0f32", "q0f32"])
    assert compiled(other)
    assert sum(map(compiled, same)) == 1
    assert {result.stdout for result in same} == {answer(bundle).stdout}
    assert answer_in("q8_0").stdout == other.stdout
    assert len(list(cache.glob("*/*/manifest.json"))) == 2


def test_a_killed_compile_does_not_spoil_the_cache(model, bundle, cache):
    command = [*harness.LLMC, "inspect", model, "--quantization=q0f32"]
    env = os.environ | harness.LLMC_ENV
    with subprocess.Popen(command, env=env, start_new_session=True) as process:
        while not list(cache.glob("*/.*.llm-partial-*")):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert answer(model, "--quantization=q0f32").stdout == answer(bundle).stdout
    assert not list(cache.glob("*/.*"))


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_interruption_is_quiet_and_stops_the_runtime(cause, bundle, tmp_path):
    endless = tokenizer_files.save(shutil.copytree(bundle, tmp_path / "endless"), eos_token=None)
    manifest = harness.Bundle(endless).manifest
    manifest["model"]["end_tokens"] = []
    (endless / "manifest.json").write_text(json.dumps(manifest))
    flags = ["--prompt=a", "--max-tokens=60000", "--temperature=1", "--seed=0"]
    with subprocess.Popen(
        [*harness.LLMC, "run", endless, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | harness.LLMC_ENV,
        start_new_session=True,
        # A test run in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        assert process.stdout.read(1)
        if cause == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(cause)
        assert process.wait(timeout=60) == 128 + cause
        assert process.stderr.read() == b""
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--device", "abacus"),
        ("--device", "vulkan:+wings"),
        ("--kv-dtype", "int4"),
        ("--quantization", "q5"),
        ("--target", "toaster"),
        ("--cpu", "pentium9"),
        ("--cpu", "native device=cpu"),
    ],
)
def test_bad_compile_option(option, value, original, tmp_path):
    assert value in refusal("compile", original, option, value, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "flag", ["--max-tokens=0", "--temperature=nan", "--top-p=2", "--top-k=-1", "--threads=x"]
)
def test_bad_sampling_option(flag):
    option = flag.split("=")[0]
    assert f"argument {option}" in refusal("run", "model", "--prompt=a", flag, status=2)


def test_bad_model(model, tmp_path):
    def message(name, **options):
        return refusal("run", name, "--prompt=a", **options)

    assert "no such folder" in message(tmp_path / "absent")
    assert "config.json" in message(tmp_path)
    assert "nobody/nothing is not a folder" in message("nobody/nothing")
    assert "LLM_DIALECT_BIN" in message(model, env={"LLM_DIALECT_BIN": str(tmp_path)})
    (model / "tokenizer.json").unlink()
    assert "no tokenizer.json" in message(model)


def test_bad_request(bundle, original):
    assert "already compiled" in refusal("run", bundle, "--prompt=a", "--quantization=q8_0")
    assert "empty" in refusal("run", bundle, "--prompt=", "--raw")
    assert "UTF-8" in refusal("run", bundle, "--prompt=\udcff", status=2)
    assert "37" in refusal("run", original, "--prompt", "a" * 50, "--max-seq-len=37")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ('{"format_version": 9}', "version 9"),
        ('{"format_version": 1}', "target"),
    ],
)
def test_bad_manifest(text, message, tmp_path):
    (tmp_path / "manifest.json").write_text(text)
    assert message in refusal("inspect", tmp_path)
