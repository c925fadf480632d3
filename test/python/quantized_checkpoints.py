"""Rewrites a float checkpoint as other tools would after quantizing it.

Each writer also saves the values that it leaves as a float checkpoint, for transformers to run.
"""

import hashlib
import json

import ml_dtypes
import numpy as np
import safetensors.numpy

import oracles
import tensor_files

FUSED = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}
OLD_DTYPES = {"float8_e4m3fn": "e4m3_float8", "float8_e5m2": "e5m2_float8"}
SHARD_TENSORS = 7


def _read(folder):
    config = json.loads((folder / "config.json").read_text())
    return config, safetensors.numpy.load_file(folder / "model.safetensors")


def _write(folder, config, tensors):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    tensor_files.save(folder / "model.safetensors", tensors)
    return folder


def save_fp8(source, root, settings, *, scale_shape, scale_type, dtype, suffix, keep=()):
    """`scale_shape(rows)` is that of a stored scale, or a block as a list.

    Parts named in `keep` stay floats. Gives the checkpoint and its float twin.
    """
    config, floats = _read(source)
    stored = dict(floats)
    for number, (name, weight) in enumerate(floats.items()):
        part = name.removesuffix(".weight")
        if weight.ndim == 1 or part.endswith(("embed_tokens", *keep)):
            continue
        rows, columns = weight.shape
        shape = scale_shape(rows)
        height, width = (
            shape if isinstance(shape, list) else (1 if rows in shape else rows, columns)
        )
        padded = np.pad(np.abs(weight), [(0, -rows % height), (0, -columns % width)])
        peaks = padded.reshape(-1, height, padded.shape[1] // width, width).max(axis=(1, 3))
        # No two scales are alike, and none is the one that quantizing again would choose.
        slack = np.random.default_rng(number).uniform(1.1, 9, peaks.shape)
        scales = (peaks * slack / float(ml_dtypes.finfo(dtype).max)).astype(scale_type)
        spread = np.kron(scales.astype(np.float32), np.ones((height, width), np.float32))
        stored[name] = oracles.saturate(weight / spread[:rows, :columns], dtype)
        stored[f"{part}.{suffix}"] = scales if isinstance(shape, list) else scales.reshape(shape)
        stored[f"{part}.input_scale"] = np.array(np.nan, np.float32)
        floats[name] = stored[name].astype(np.float32) * spread[:rows, :columns]
    return (
        _write(root / "quantized", config | {"quantization_config": settings}, stored),
        _write(root / "twin", config, floats),
    )


def _as_stored(array):
    return array.astype(ml_dtypes.bfloat16) if array.dtype == np.float32 else array


def _quantize_as_mlc(part, weight, scheme):
    """The tensors of one part, by suffix, and its values."""
    is_table = part.endswith("embed_tokens")
    if weight.ndim == 2 and scheme in oracles.MLC_SCHEMES:
        size, limit, _ = oracles.MLC_SCHEMES[scheme]
        codes, scales = oracles.quantize_mlc(weight, scheme)
        values = (codes - limit).astype(np.float32) * _as_stored(scales).astype(np.float32)
        codes, scales, values = (x.reshape(len(weight), -1) for x in (codes, scales, values))
        codes[:, weight.shape[1] :] = 0
        tensors = {"q_weight": tensor_files.pack_words(codes, size), "q_scale": scales}
        if scheme.endswith("_0") and not is_table:
            tensors = {suffix: tensor.T for suffix, tensor in tensors.items()}
        return tensors, values[:, : weight.shape[1]]
    if weight.ndim == 2 and scheme in oracles.FP8_SCHEMES and not is_table and part != "lm_head":
        codes, scale = oracles.quantize_fp8(weight, scheme)
        tensors, scale = {"q_weight": codes}, np.array([scale])
        if scheme.startswith("e4m3"):
            tensors |= {"q_scale": scale, "q_calibration_scale": np.full(1, np.nan, np.float32)}
        return tensors, codes.astype(np.float32) * _as_stored(scale).astype(np.float32)
    dtype = np.float32 if "f32" in scheme else oracles.FLOAT_SCHEMES.get(scheme, np.float16)
    return {"weight": weight.astype(dtype)}, _as_stored(weight.astype(dtype)).astype(np.float32)


def _write_shards(folder, tensors, old):
    shards, names = [], list(tensors)
    for first in range(0, len(names), SHARD_TENSORS):
        data, records = b"", []
        for name in names[first : first + SHARD_TENSORS]:
            dtype, content = tensors[name].dtype.name, _as_stored(tensors[name]).tobytes()
            records.append(
                {
                    "name": name,
                    "shape": tensors[name].shape,
                    "dtype": OLD_DTYPES.get(dtype, dtype) if old else dtype,
                    "format": "f32-to-bf16",
                    "nbytes": len(content),
                    "byteOffset": len(data),
                }
            )
            data += content
        file = f"params_shard_{len(shards)}.bin"
        (folder / file).write_bytes(data)
        facts = {"nbytes": len(data), "md5sum": hashlib.md5(data).hexdigest()}
        shards.append({"dataPath": file, "format": "raw-shard", "records": records} | facts)
    index = folder / ("ndarray-cache.json" if old else "tensor-cache.json")
    index.write_text(json.dumps({"metadata": {"ParamSize": len(names)}, "records": shards}))


def save_mlc(source, root, scheme, *, old=False):
    """An MLC-LLM folder, with the names of 2024 if `old`, and its float twin."""
    config, floats = _read(source)
    parts = {name.removesuffix(".weight"): [name] for name in floats}
    for part in list(parts):
        prefix, _, last = part.rpartition(".")
        for fused, members in FUSED.items():
            if last == members[0]:
                parts[f"{prefix}.{fused}"] = [parts.pop(f"{prefix}.{m}")[0] for m in members]

    stored = {}
    for part, names in parts.items():
        tensors, values = _quantize_as_mlc(part, np.concatenate([floats[n] for n in names]), scheme)
        stored |= {f"{part}.{suffix}": tensor for suffix, tensor in tensors.items()}
        ends = np.cumsum([len(floats[name]) for name in names])
        floats |= zip(names, np.split(values, ends[:-1]), strict=True)

    rope = dict(config["rope_parameters"])
    keys = ["hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers"]
    keys += ["rms_norm_eps", "vocab_size", "tie_word_embeddings", "num_key_value_heads", "head_dim"]
    settings = {
        "model_type": "llama",
        "quantization": scheme,
        "model_config": {key: config[key] for key in keys}
        | {
            "position_embedding_base": int(rope.pop("rope_theta")),
            "rope_scaling": None if rope["rope_type"] == "default" else rope,
            "context_window_size": config["max_position_embeddings"],
            "tensor_parallel_shards": 1,
        },
        "sliding_window_size": -1,
        "conv_template": "llama-2" if old else {"name": "llama-3_1", "stop_token_ids": [7]},
        "eos_token_id": config["eos_token_id"],
    }
    folder = root / "quantized"
    folder.mkdir(parents=True)
    (folder / "mlc-chat-config.json").write_text(json.dumps(settings))
    _write_shards(folder, stored, old)
    return folder, _write(root / "twin", config, floats)
