"""Turns the name of a model into a local folder, downloading it if need be."""

import re
from pathlib import Path
from typing import Any

from llm_dialect.support import Error, read_object

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_MLC_CONFIG = "mlc-chat-config.json"
_MLC_INDEXES = ["tensor-cache.json", "ndarray-cache.json"]
_SMALL_FILES = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    _INDEX,
    _MLC_CONFIG,
    *_MLC_INDEXES,
]


def locate(model: str, *, weights: bool = True) -> Path:
    """A local folder wins over a model of the same name on the hub."""
    folder = Path(model)
    if not folder.exists():
        if not _HUB_NAME.fullmatch(model):
            raise Error(f"{model}: no such folder")
        folder = _download(model, weights)
    if not is_checkpoint(folder):
        raise Error(
            f"{model} is not a checkpoint: "
            f"expected a folder that holds config.json or {_MLC_CONFIG}"
        )
    return folder.resolve()


def is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / _MLC_CONFIG).is_file()


def weight_files(folder: Path) -> list[str]:
    """The names of the files that hold the checkpoint's tensors."""
    if (folder / _MLC_CONFIG).exists():
        for index in filter(Path.exists, map(folder.joinpath, _MLC_INDEXES)):
            records = read_object(index).get("records")
            if not isinstance(records, list) or not all(isinstance(r, dict) for r in records):
                raise Error(f"{index} has no list of shards as 'records'")
            return _inside_folder(index, [record.get("dataPath") for record in records])
    index = folder / _INDEX
    if (folder / _WEIGHTS).exists() or not index.exists():
        return [_WEIGHTS]
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict):
        raise Error(f"{index} has no 'weight_map' object")
    return _inside_folder(index, list(shards.values()))


def _inside_folder(index: Path, names: list[Any]) -> list[str]:
    for name in names:
        if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
            raise Error(f"{index} names {name!r}, which is not a file inside its folder")
    return sorted(set(names))


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        # This step would draw its bars even when everything is already there.
        with disable_progress_bars():
            folder = Path(snapshot_download(name, allow_patterns=_SMALL_FILES))
        for file in weight_files(folder) if weights else []:
            hf_hub_download(name, file, revision=folder.name)
    except Error:
        raise
    except errors.GatedRepoError as error:
        raise Error(f"{name} is gated: accept its terms on the hub and set HF_TOKEN") from error
    except errors.RepositoryNotFoundError as error:
        raise Error(f"{name} is neither a folder nor a model that the hub lets you read") from error
    except errors.RemoteEntryNotFoundError as error:
        raise Error(
            f"{name} has no {file} on the hub; only safetensors and MLC-LLM's shards are read"
        ) from error
    except Exception as error:  # The hub's client and its transports share no base class.
        raise Error(f"{name} is not a folder, and downloading it failed: {error}") from error
    return folder
