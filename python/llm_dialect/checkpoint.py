"""Turns the name of a model into a local folder, downloading it if need be."""

import re
from pathlib import Path

from llm_dialect.support import Error, read_object

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SMALL_FILES = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    _INDEX,
]


def locate(model: str, *, weights: bool = True) -> Path:
    """A local folder wins over a model of the same name on the hub."""
    folder = Path(model)
    if not folder.exists():
        if not _HUB_NAME.fullmatch(model):
            raise Error(f"{model}: no such folder")
        folder = _download(model, weights)
    if not (folder / "config.json").is_file():
        raise Error(f"{model} is not a checkpoint: expected a folder that holds config.json")
    return folder.resolve()


def weight_files(folder: Path) -> list[str]:
    """The names of the checkpoint's safetensors files."""
    index = folder / _INDEX
    if (folder / _WEIGHTS).exists() or not index.exists():
        return [_WEIGHTS]
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict):
        raise Error(f"{index} has no 'weight_map' object")
    for name in shards.values():
        if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
            raise Error(f"{index} names {name!r}, which is not a file inside its folder")
    return sorted(set(shards.values()))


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
        raise Error(f"{name} has no {file} on the hub; only safetensors are read") from error
    except Exception as error:  # The hub's client and its transports share no base class.
        raise Error(f"{name} is not a folder, and downloading it failed: {error}") from error
    return folder
