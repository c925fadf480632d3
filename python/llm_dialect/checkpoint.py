"""Turns the name of a model into a local folder or GGUF file, downloading it if need be."""

import glob
import re
from pathlib import Path
from typing import Any

from llm_dialect.support import Error, read_object

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
_PICKLE = "pytorch_model.bin"
_PICKLE_INDEX = "pytorch_model.bin.index.json"
_MLC_CONFIG = "mlc-chat-config.json"
_MLC_INDEXES = ["tensor-cache.json", "ndarray-cache.json"]
_SMALL_FILES = [
    "added_tokens.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "quant_config.json",
    "quantize_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    INDEX,
    _PICKLE_INDEX,
    _MLC_CONFIG,
    *_MLC_INDEXES,
]


def locate(model: str, *, weights: bool = True) -> Path:
    """A local folder wins over a model of the same name on the hub."""
    folder = Path(model)
    if folder.is_file():
        # A link keeps its name, by which the other files of a split model are found.
        return folder.absolute()
    if not folder.exists():
        if folder.suffix == ".gguf":
            raise Error(f"{model}: no such file")
        if not _HUB_NAME.fullmatch(model):
            raise Error(f"{model}: no such folder")
        folder = _download(model, weights)
    if not is_checkpoint(folder):
        raise Error(
            f"{model} is not a checkpoint: "
            f"expected a folder that holds config.json or {_MLC_CONFIG}, or a GGUF file"
        )
    return folder.resolve()


def is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / _MLC_CONFIG).is_file()


def is_pickled(folder: Path) -> bool:
    """Whether the only weights of `folder` are in PyTorch's own format."""

    def has(*names: str) -> bool:
        return any((folder / name).exists() for name in names)

    return has(_PICKLE, _PICKLE_INDEX) and not has(_WEIGHTS, INDEX, *_MLC_INDEXES)


def weight_files(folder: Path, *, pickled: bool | None = None) -> list[str]:
    """The names of the files that hold the checkpoint's tensors, by default in its own format."""
    if (folder / _MLC_CONFIG).exists():
        for index in filter(Path.exists, map(folder.joinpath, _MLC_INDEXES)):
            records = read_object(index).get("records")
            if not isinstance(records, list) or not all(isinstance(r, dict) for r in records):
                raise Error(f"{index} has no list of shards as 'records'")
            return _inside_folder(index, [record.get("dataPath") for record in records])
    if pickled is None:
        pickled = is_pickled(folder)
    single, index = (_PICKLE, folder / _PICKLE_INDEX) if pickled else (_WEIGHTS, folder / INDEX)
    if (folder / single).exists() or not index.exists():
        return [single]
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict):
        raise Error(f"{index} has no 'weight_map' object")
    return _inside_folder(index, list(shards.values()))


def all_files(checkpoint: Path) -> set[Path]:
    """Everything that compiling a folder or a GGUF file may read."""
    if checkpoint.is_dir():
        return {*checkpoint.iterdir(), *map(checkpoint.joinpath, weight_files(checkpoint))}
    stem = re.sub(r"\d{5}-of-\d{5}\.gguf$", "", checkpoint.name)
    return {checkpoint, *checkpoint.parent.glob(f"{glob.escape(stem)}?????-of-?????.gguf")}


def _inside_folder(index: Path, names: list[Any]) -> list[str]:
    for name in names:
        if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
            raise Error(f"{index} names {name!r}, which is not a file inside its folder")
    return sorted(set(names))


def _has_pickles(folder: Path) -> bool:
    return is_pickled(folder) and all((folder / name).exists() for name in weight_files(folder))


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def fetch(files: list[str]) -> str | None:
        """Gives the first file that the hub lacks."""
        for file in files:
            try:
                hf_hub_download(name, file, revision=folder.name)
            except errors.RemoteEntryNotFoundError:
                return file
        return None

    try:
        # This step would draw its bars even when everything is already there.
        with disable_progress_bars():
            folder = Path(snapshot_download(name, allow_patterns=_SMALL_FILES))
        # Pickles are the last resort. Once they are here, they also serve without the hub.
        missing = fetch(weight_files(folder, pickled=_has_pickles(folder))) if weights else None
        if missing == _WEIGHTS:
            missing = fetch(weight_files(folder, pickled=True))
    except Error:
        raise
    except errors.GatedRepoError as error:
        raise Error(f"{name} is gated: accept its terms on the hub and set HF_TOKEN") from error
    except errors.RepositoryNotFoundError as error:
        raise Error(f"{name} is neither a folder nor a model that the hub lets you read") from error
    except Exception as error:  # The hub's client and its transports share no base class.
        raise Error(f"{name} is not a folder, and downloading it failed: {error}") from error
    if missing:
        lacks = f"{_WEIGHTS} or {_PICKLE}" if missing == _PICKLE else missing
        raise Error(f"{name} has no {lacks} on the hub")
    return folder
