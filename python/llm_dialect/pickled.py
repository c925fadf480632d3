"""Rewrites a checkpoint that PyTorch pickled as one that the importer reads."""

import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from llm_dialect.checkpoint import INDEX, is_pickled, weight_files
from llm_dialect.support import Error, check_content, note

if TYPE_CHECKING:
    from torch import Tensor

# In earlier versions a file can run code in spite of `weights_only` (CVE-2025-32434).
_SAFE_TORCH = "2.6"


@contextmanager
def importable(checkpoint: Path) -> Iterator[Path]:
    """`checkpoint`, or for as long as the context lasts a copy of it with safetensors weights."""
    if not is_pickled(checkpoint):
        yield checkpoint
        return
    with tempfile.TemporaryDirectory(prefix="llmc-") as name:
        copy = Path(name).resolve()
        # Shards keep their names, so that messages about them name the user's files.
        weight_map: dict[str, str] = {}
        for shard in weight_files(checkpoint):
            note(f"Reading {shard}")
            weight_map |= dict.fromkeys(_convert(checkpoint / shard, copy / shard), shard)
        (copy / INDEX).write_text(json.dumps({"weight_map": weight_map}))
        for file in checkpoint.iterdir():
            if not (copy / file.name).exists():
                (copy / file.name).symlink_to(file.absolute())
        try:
            yield copy
        except Error as error:
            message = str(error).replace(str(copy / INDEX), str(checkpoint))
            raise Error(message.replace(str(copy), str(checkpoint))) from error


def _convert(source: Path, target: Path) -> list[str]:
    """Gives the names of the tensors."""
    from safetensors import SafetensorError, TensorSpec, serialize_file

    tensors = {name: tensor.contiguous() for name, tensor in _load(source).items()}
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Unlike `safetensors.torch`, this takes tensors that share memory, and needs no NumPy.
        specs = {
            name: TensorSpec(
                dtype=str(tensor.dtype).removeprefix("torch."),
                shape=tensor.shape,
                data_ptr=tensor.data_ptr(),
                data_len=tensor.nbytes,
            )
            for name, tensor in tensors.items()
        }
        serialize_file(specs, target)
    except SafetensorError as error:
        raise Error(f"{source} cannot be rewritten in {target.parent}: {error}") from error
    return list(tensors)


def _load(file: Path) -> dict[str, "Tensor"]:
    try:
        import torch
    except ImportError as error:
        raise Error(f"{file} can be read only with PyTorch: pip install torch") from error
    if torch.__version__ < _SAFE_TORCH:  # It compares as a version.
        raise Error(
            f"{file} can be read safely only with PyTorch {_SAFE_TORCH} or later, "
            f"but this is {torch.__version__}"
        )

    _check_archive(file)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # A damaged pickle can raise anything.
        # PyTorch wraps the cause in advice to turn `weights_only` off.
        cause = str(error.__context__ or error).partition(". ")[0] or type(error).__name__
        raise Error(f"{file} is damaged, or holds more than weights: {cause}") from error
    if not isinstance(content, dict):
        raise Error(f"{file} holds a {type(content).__name__}; expected tensors by name")

    tensors = {str(k): v for k, v in content.items() if isinstance(v, torch.Tensor)}
    for name, tensor in tensors.items():
        is_dense = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
        if not is_dense or tensor.nbytes > tensor.untyped_storage().nbytes():
            raise Error(f"{file}: tensor '{name}' does not store each of its values")
    return tensors


def _check_archive(file: Path) -> None:
    check_content(file)
    if not file.stat().st_size:
        raise Error(f"{file} is empty")
    if not zipfile.is_zipfile(file):
        raise Error(
            f"{file} is cut off, or in the format from before PyTorch 1.6, "
            "which cannot be read safely"
        )
