"""Rewrites a float checkpoint as a GGUF file, with llama.cpp's names and conventions."""

import json
import shutil

import gguf
import numpy as np
import safetensors.numpy
from gguf import GGMLQuantizationType as Kind

# Where a block has the f16 that scales its codes, and any that shifts them.
FLOAT_FIELDS = {
    Kind.Q4_0: [0],
    Kind.Q4_1: [0, 2],
    Kind.Q5_0: [0],
    Kind.Q5_1: [0, 2],
    Kind.Q8_0: [0],
    Kind.Q2_K: [80, 82],
    Kind.Q3_K: [108],
    Kind.Q4_K: [0, 2],
    Kind.Q5_K: [0, 2],
    Kind.Q6_K: [208],
}
ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3", "gpt_neox": "gptneox"}


def random_blocks(rng, kind, rows, columns):
    """Every bit of the codes is random, and the values are about as large as trained ones."""
    size, length = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(256, size=(rows * columns // size, length), dtype=np.uint8)

    def dequantize_with(*numbers):
        for start, number in zip(FLOAT_FIELDS[kind], numbers, strict=False):
            blocks[:, start : start + 2].view(np.float16)[:, 0] = number
        return gguf.dequantize(blocks, kind)

    scaled, shifted = dequantize_with(1, 0), dequantize_with(0, 1)
    signs = rng.choice([-1, 1], len(blocks))
    scale = signs * rng.uniform(0.5, 1.5, len(blocks)) * columns**-0.5 / scaled.std()
    dequantize_with(scale, -scale * scaled.mean() / (shifted.mean() or 1))
    return blocks.reshape(rows, -1)


def write(file, architecture, metadata, tensors, **options):
    """`tensors` maps names to arrays, or to pairs of bytes and their kind."""
    writer = gguf.GGUFWriter(file, architecture, **options)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.get_type(value)
        is_size = kind == gguf.GGUFValueType.INT32
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if is_size else kind)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def _describe(config):
    """The metadata, without the architecture's name in front, and the tensors of the rope."""
    heads, hidden = config.num_attention_heads, config.hidden_size
    size = getattr(config, "head_dim", None) or hidden // heads
    rope = getattr(config, "rope_parameters", None) or {}
    local, rope = rope.get("sliding_attention", {}), rope.get("full_attention", rope)
    rotated = int(size * rope.get("partial_rotary_factor", 1))
    metadata = {
        "attention.key_length": size,
        "attention.value_length": size,
        "feed_forward_length": getattr(config, "intermediate_size", 4 * hidden),
        "rope.dimension_count": rotated,
        "rope.freq_base": float(rope.get("rope_theta", 1e4)),
        "rope.freq_base_swa": local.get("rope_theta"),
        "rope.scaling.original_context_length": rope.get("original_max_position_embeddings"),
    }
    for key, settings in {
        "block_count": ["num_hidden_layers"],
        "context_length": ["max_position_embeddings"],
        "embedding_length": ["hidden_size"],
        "attention.head_count": ["num_attention_heads"],
        "attention.head_count_kv": ["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": ["rms_norm_eps"],
        "attention.layer_norm_epsilon": ["layer_norm_eps", "layer_norm_epsilon"],
        "attention.sliding_window": ["sliding_window"],
        "attn_logit_softcapping": ["attn_logit_softcapping"],
        "final_logit_softcapping": ["final_logit_softcapping"],
        "use_parallel_residual": ["use_parallel_residual"],
    }.items():
        metadata[key] = next((getattr(config, s) for s in settings if hasattr(config, s)), None)

    tensors, kind = {}, rope.get("rope_type")
    if kind in ("linear", "yarn"):
        metadata |= {"rope.scaling.type": kind, "rope.scaling.factor": rope["factor"]}
    elif kind == "llama3":
        frequencies = rope["rope_theta"] ** -(np.arange(0, rotated, 2) / rotated)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        tensors["rope_freqs.weight"] = np.float32(1 / (kept + (1 - kept) / rope["factor"]))
    elif kind == "longrope":
        metadata["rope.scaling.attn_factor"] = rope["attention_factor"]
        for length in ("short", "long"):
            tensors[f"rope_factors_{length}.weight"] = np.float32(rope[f"{length}_factor"])
    return {key: value for key, value in metadata.items() if value is not None}, tensors


def _arrange(architecture, config, name, array):
    """A view of `array` whose rows, read in order, are those that llama.cpp stores."""
    rest = array.shape[1:]
    if architecture == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
        return array.reshape(-1, 2, config.head_dim // 2, *rest).swapaxes(1, 2)
    if "query_key_value" in name:
        return array.reshape(config.num_attention_heads, 3, -1, *rest).swapaxes(0, 1)
    return array.T if ".c_" in name else array


def convert(source, config, root, kinds, *, metadata=None, tensors=None, **options):
    """Gives the matrices the `kinds` in turn, with random values if those are quantized.

    `metadata` and `tensors` add to the file's, or remove one with None. Returns the file and a
    float checkpoint of the same values.
    """
    architecture = ARCHITECTURES.get(config.model_type, config.model_type)
    (number,) = (key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    floats = safetensors.numpy.load_file(source / "model.safetensors")
    own, stored = _describe(config)
    rng, matrices = np.random.default_rng(0), 0
    for name, array in floats.items():
        view = _arrange(architecture, config, name, array)
        key = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if array.ndim == 1 or ".wpe." in name:
            stored[key] = view.reshape(array.shape) + architecture.startswith("gemma")
            continue
        kind, matrices = kinds[matrices % len(kinds)], matrices + 1
        matrix = view.reshape(-1, view.shape[-1])
        is_coded = kind in FLOAT_FIELDS
        data = random_blocks(rng, kind, *matrix.shape) if is_coded else gguf.quantize(matrix, kind)
        stored[key] = (data.copy(), kind)
        view[...] = gguf.dequantize(data, kind).reshape(view.shape)

    twin = shutil.copytree(source, root / "twin")
    safetensors.numpy.save_file(floats, twin / "model.safetensors", {"format": "pt"})
    own = {f"{architecture}.{key}": value for key, value in own.items()}
    own |= {"tokenizer.ggml.model": "no_vocab", f"{architecture}.vocab_size": config.vocab_size}
    content = [
        {key: value for key, value in (base | (edits or {})).items() if value is not None}
        for base, edits in ((own, metadata), (stored, tensors))
    ]
    return write(root / "model.gguf", architecture, *content, **options), twin


def describe_byte_tokenizer(folder, pre):
    """The metadata of a checkpoint's tokenizer, which merges bytes as GPT-2's does."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    config = json.loads((folder / "tokenizer_config.json").read_text())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get),
        "tokenizer.ggml.token_type": [3 if i in special else 1 for i in range(len(ids))],
        "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in merges],
        "tokenizer.ggml.bos_token_id": ids[config["bos_token"]],
        "tokenizer.ggml.eos_token_id": ids[config["eos_token"]],
        "tokenizer.chat_template": config["chat_template"],
    }
