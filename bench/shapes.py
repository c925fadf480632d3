"""Models of well-known shapes with random weights, as a checkpoint and as the same in GGUF."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from llm_dialect.support import note

CONTEXT = 32768
EPSILON = 1e-5
ROPE_BASE = 1e5
Q4_0 = gguf.GGMLQuantizationType.Q4_0


@dataclass(frozen=True)
class Shape:
    hidden: int
    ffn: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    tied: bool

    @property
    def kv_width(self) -> int:
        return self.hidden // self.heads * self.kv_heads

    def prefill_macs(self, tokens: int) -> int:
        """The multiply-adds of the matmuls and of causal attention, with one token's logits."""
        matmuls = self.hidden * (2 * self.hidden + 2 * self.kv_width + 3 * self.ffn)
        attention = self.hidden * (tokens + 1)
        return tokens * self.layers * (matmuls + attention) + self.hidden * self.vocabulary

    def cache_bytes(self, tokens: int) -> int:
        """Keys and values in f16."""
        return tokens * self.layers * 2 * self.kv_width * 2


SHAPES = {
    "135M": Shape(576, 1536, 30, 9, 3, 49152, tied=True),
    "1B": Shape(2048, 8192, 16, 32, 8, 128256, tied=True),
    "7B": Shape(4096, 11008, 32, 32, 32, 32000, tied=False),
    "8B": Shape(4096, 14336, 32, 32, 8, 128256, tied=False),
}


def prepare(shape: Shape, folder: Path) -> tuple[Path, Path]:
    """The checkpoint and the GGUF file, which are written only if `folder` lacks them."""
    checkpoint, gguf_file = folder / "checkpoint", folder / "q4_0.gguf"
    if not (checkpoint.exists() and gguf_file.exists()):
        note(f"Writing random weights into {folder}")
        gguf_file.unlink(missing_ok=True)
        shutil.rmtree(checkpoint, ignore_errors=True)
        partial = gguf_file.with_suffix(".partial")
        _write(shape, checkpoint, partial)
        partial.rename(gguf_file)
    return checkpoint, gguf_file


def write_config(shape: Shape, checkpoint: Path) -> None:
    """All that compiling with --no-weights needs."""
    (checkpoint / "config.json").write_text(json.dumps(_config(shape)))


def _write(shape: Shape, checkpoint: Path, gguf_file: Path) -> None:
    checkpoint.mkdir(parents=True)
    writer = _gguf_writer(shape, gguf_file)
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    rng = np.random.default_rng(0)
    files: dict[str, str] = {}
    for number, sizes in enumerate(_shards(shape)):
        shard = {}
        for layer, size in sizes.items():
            weight = shard[f"{layer}.weight"] = _random(rng, layer, size)
            values, name = weight.astype(np.float32), f"{gguf_names.get_name(layer)}.weight"
            if layer.endswith(("q_proj", "k_proj")):
                values = _interleave_halves(values, shape.hidden // shape.heads)
            if values.ndim == 1:
                writer.add_tensor(name, values)
            else:
                writer.add_tensor(name, gguf.quantize(values, Q4_0), raw_dtype=Q4_0)
        file = f"model-{number:05}.safetensors"
        safetensors.numpy.save_file(shard, checkpoint / file)
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {}, "weight_map": files}
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    write_config(shape, checkpoint)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _shards(shape: Shape) -> Iterator[dict[str, tuple[int, ...]]]:
    hidden, table = shape.hidden, (shape.vocabulary, shape.hidden)
    yield {"model.embed_tokens": table, "model.norm": (hidden,)}
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (shape.kv_width, hidden),
        "self_attn.v_proj": (shape.kv_width, hidden),
        "self_attn.o_proj": (hidden, hidden),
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
        "vocab_size": shape.vocabulary,
        "tie_word_embeddings": shape.tied,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_theta": ROPE_BASE,
        "torch_dtype": "bfloat16",
    }


def _gguf_writer(shape: Shape, file: Path) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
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
