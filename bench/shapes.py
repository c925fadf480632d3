"""Models of well-known shapes with random weights, as a checkpoint and as the same in GGUF."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from llm_dialect.support import note
from measure import Floats, writing

CONTEXT = 32768
EPSILON = 1e-5
ROPE_BASE = 1e5
INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Shape:
    hidden: int
    ffn: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    tied: bool
    # Only where the heads do not add up to the hidden size.
    head_dim: int | None = None

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def query_width(self) -> int:
        return self.head_size * self.heads

    @property
    def kv_width(self) -> int:
        return self.head_size * self.kv_heads

    def prefill_macs(self, tokens: int) -> int:
        """The multiply-adds of the matmuls and of causal attention, with one token's logits."""
        matmuls = self.hidden * (2 * self.query_width + 2 * self.kv_width + 3 * self.ffn)
        attention = self.query_width * (tokens + 1)
        return tokens * self.layers * (matmuls + attention) + self.hidden * self.vocabulary

    def cache_bytes(self, tokens: int) -> int:
        """Keys and values in f16."""
        return tokens * self.layers * 2 * self.kv_width * 2


SHAPES = {
    "tiny": Shape(256, 512, 2, 4, 2, 1024, tied=True),
    "135M": Shape(576, 1536, 30, 9, 3, 49152, tied=True),
    "1B": Shape(2048, 8192, 16, 32, 8, 128256, tied=True),
    "7B": Shape(4096, 11008, 32, 32, 32, 32000, tied=False),
    "8B": Shape(4096, 14336, 32, 32, 8, 128256, tied=False),
}


def prepare(shape: Shape, folder: Path) -> Path:
    """The checkpoint, which is written only if `folder` lacks it."""
    checkpoint = folder / "checkpoint"
    if not (checkpoint / INDEX).exists():
        note(f"Writing random weights into {checkpoint}")
        checkpoint.mkdir(parents=True, exist_ok=True)
        write_config(shape, checkpoint)
        rng = np.random.default_rng(0)
        files: dict[str, str] = {}
        for number, sizes in enumerate(_shards(shape)):
            shard = {f"{layer}.weight": _random(rng, layer, size) for layer, size in sizes.items()}
            file = f"model-{number:05}.safetensors"
            safetensors.numpy.save_file(shard, checkpoint / file)
            files |= dict.fromkeys(shard, file)
        with writing(checkpoint / INDEX) as index:
            index.write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return checkpoint


def write_config(shape: Shape, checkpoint: Path, **changes: object) -> None:
    """All that compiling with --no-weights needs."""
    (checkpoint / "config.json").write_text(json.dumps(_config(shape) | changes))


def read_shards(checkpoint: Path) -> Iterator[dict[str, Floats]]:
    """The embedding with the last norm, then each layer, then any head."""
    for file in sorted(checkpoint.glob("model-*.safetensors")):
        shard = safetensors.numpy.load_file(file)
        yield {name.removesuffix(".weight"): shard[name].astype(np.float32) for name in shard}


def prepare_gguf(shape: Shape, folder: Path, kind: str) -> Path:
    """The checkpoint as GGUF, with every matrix in a type that the gguf package can write."""
    file = folder / f"{kind.lower()}.gguf"
    if file.exists():
        return file
    checkpoint, dtype = prepare(shape, folder), gguf.GGMLQuantizationType[kind]
    note(f"Writing {file}")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    with writing(file) as partial, closing(_gguf_writer(shape, partial, kind)) as writer:
        for shard in read_shards(checkpoint):
            for layer, weight in shard.items():
                name, turned = (
                    f"{names.get_name(layer)}.weight",
                    layer.endswith(("q_proj", "k_proj")),
                )
                values = _interleave_halves(weight, shape.head_size) if turned else weight
                if values.ndim == 1:
                    writer.add_tensor(name, values)
                else:
                    writer.add_tensor(name, gguf.quantize(values, dtype), raw_dtype=dtype)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    return file


def _shards(shape: Shape) -> Iterator[dict[str, tuple[int, ...]]]:
    hidden, table = shape.hidden, (shape.vocabulary, shape.hidden)
    yield {"model.embed_tokens": table, "model.norm": (hidden,)}
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (shape.query_width, hidden),
        "self_attn.k_proj": (shape.kv_width, hidden),
        "self_attn.v_proj": (shape.kv_width, hidden),
        "self_attn.o_proj": (hidden, shape.query_width),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (shape.ffn, hidden),
        "mlp.up_proj": (shape.ffn, hidden),
        "mlp.down_proj": (hidden, shape.ffn),
    }
    for number in range(shape.layers):
        yield {f"model.layers.{number}.{name}": size for name, size in layer.items()}
    if not shape.tied:
        yield {"lm_head": table}


def _random(rng: np.random.Generator, layer: str, size: tuple[int, ...]) -> NDArray[Any]:
    values: NDArray[Any] = rng.standard_normal(size, np.float32)
    if len(size) == 1:
        values = 1 + values / 10
    elif layer.endswith("embed_tokens"):
        values /= 2
    else:
        # Each layer adds only a little to the embedding, so rounding does not grow with depth and
        # two engines can be compared.
        values /= size[1] ** 0.5 * (4 if layer.endswith(("o_proj", "down_proj")) else 1)
    return values.astype(ml_dtypes.bfloat16)


def _interleave_halves(weight: NDArray[Any], head_size: int) -> NDArray[Any]:
    """GGUF's rope turns neighbouring outputs, and the checkpoint's the two halves of a head."""
    return (
        weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
    )


def _config(shape: Shape) -> dict[str, object]:
    return {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": shape.hidden,
        "intermediate_size": shape.ffn,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_size,
        "vocab_size": shape.vocabulary,
        "tie_word_embeddings": shape.tied,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_theta": ROPE_BASE,
        "torch_dtype": "bfloat16",
    }


def _gguf_writer(shape: Shape, file: Path, kind: str) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind}"])
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.ffn)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(CONTEXT)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_tokenizer_model("no_vocab")
    return writer
