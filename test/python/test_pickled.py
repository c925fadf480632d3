"""llmc on checkpoints that PyTorch pickled, whole, damaged and with code in them."""

import gc
import json
import os
import shutil
import sys
import tempfile
from unittest.mock import Mock

import huggingface_hub
import pytest
import safetensors.torch
import torch

import checkpoints
from harness import BIN
from llm_dialect import Module
from llm_dialect.checkpoint import locate
from llm_dialect.compiler import Options, compile_checkpoint
from llm_dialect.support import Error

CONFIG = checkpoints.llama(num_hidden_layers=1, tie_word_embeddings=True)
PICKLE = "pytorch_model.bin"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return checkpoints.save(CONFIG, tmp_path_factory.mktemp("model"), dtype=torch.bfloat16)


@pytest.fixture
def folder(original, tmp_path, monkeypatch):
    """A checkpoint without weights."""
    monkeypatch.setenv("LLM_DIALECT_BIN", str(BIN))
    ignore = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(original, tmp_path / "model", ignore=ignore)


@pytest.fixture
def tensors(original):
    """With what published files have: shared memory, odd strides and entries to ignore."""
    tensors = safetensors.torch.load_file(original / "model.safetensors")
    down = "model.layers.0.mlp.down_proj.weight"
    return tensors | {
        "lm_head.weight": tensors["model.embed_tokens.weight"],
        down: tensors[down].T.contiguous().T,
        "mask": torch.ones(3, dtype=torch.bool),
        "scalar": torch.tensor(1.0),
        "nothing": torch.ones(0),
        "step": 7,
    }


def compile_weights(folder, bundle):
    compile_checkpoint(locate(str(folder)), bundle, Options())
    return (bundle / "weights.safetensors").read_bytes()


def refusal(folder):
    with pytest.raises(Error) as caught:
        compile_weights(folder, folder.with_name("bundle"))
    return str(caught.value)


def test_same_bundle_as_from_safetensors(original, folder, tensors, tmp_path):
    expected = compile_weights(original, tmp_path / "bundle")
    shards = {name: f"part-{number % 2}.bin" for number, name in enumerate(tensors)}
    for shard in set(shards.values()):
        part = {name: tensors[name] for name in tensors if shards[name] == shard}
        torch.save(part, folder / shard)
    (folder / f"{PICKLE}.index.json").write_text(json.dumps({"weight_map": shards}))
    assert compile_weights(folder, tmp_path / "bundle") == expected

    (folder / "part-1.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"part-1\.bin"):
        compile_weights(folder, tmp_path / "bundle")
    torch.save(tensors, folder / PICKLE)
    assert compile_weights(folder, tmp_path / "bundle") == expected
    assert (tmp_path / "bundle" / "generation_config.json").is_file()


def test_python_api_keeps_its_copy_as_long_as_any_module(
    original, folder, tensors, tmp_path, monkeypatch
):
    expected = compile_weights(original, tmp_path / "expected")
    torch.save(tensors, folder / PICKLE)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    module = Module.import_model(folder).run("canonicalize")
    gc.collect()
    module.compile(tmp_path / "bundle", Options(quantize_layers=["*.mlp.*=q4"]))
    assert (tmp_path / "bundle" / "weights.safetensors").read_bytes() == expected
    assert list(tmp_path.glob("llmc-*"))
    del module
    gc.collect()
    assert not list(tmp_path.glob("llmc-*"))


@pytest.mark.parametrize(
    ("published", "fetched"),
    [({PICKLE, "model.safetensors"}, "model.safetensors"), ({PICKLE}, PICKLE), (set(), None)],
)
def test_pickles_come_from_the_hub_only_as_a_last_resort(published, fetched, folder, monkeypatch):
    def download(_, file, **options):
        if file not in published:
            raise huggingface_hub.errors.RemoteEntryNotFoundError(file, response=Mock(headers={}))
        (folder / file).touch()

    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **options: folder)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    if not fetched:
        with pytest.raises(Error, match=f"no model.safetensors or {PICKLE} on the hub"):
            locate("test/tiny")
        return
    locate("test/tiny")
    assert {file for file in published if (folder / file).exists()} == {fetched}


def test_code_is_not_run(folder, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Code()}, folder / PICKLE)
    message = refusal(folder)
    assert f"{PICKLE} is damaged, or holds more than weights" in message
    assert "mkdir" in message
    assert not (tmp_path / "ran").exists()


def test_damaged_file(folder, tensors):
    file = folder / PICKLE
    torch.save(tensors, file)
    for content, message in [
        (file.read_bytes()[:9000], "is cut off"),
        (file.read_bytes().replace(b"data.pkl", b"data.txt"), "is damaged"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    ]:
        file.write_bytes(content)
        assert f"{file} {message}" in refusal(folder)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.ones(1).expand(1 << 40), "does not store each of its values"),
        (torch.ones(128, device="meta"), "does not store each of its values"),
        (torch.ones(5), "has shape [5]"),
    ],
    ids=["expanded", "meta", "short"],
)
def test_bad_tensor_is_reported_in_the_user_s_file(tensor, message, folder, tensors):
    torch.save(tensors | {"model.norm.weight": tensor}, folder / PICKLE)
    error = refusal(folder)
    assert str(folder / PICKLE) in error
    assert f"tensor 'model.norm.weight' {message}" in error


def test_pytorch_must_be_there_and_safe(folder, tensors, monkeypatch):
    torch.save(tensors, folder / PICKLE)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1"))
    assert "only with PyTorch 2.6 or later" in refusal(folder)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in refusal(folder)
