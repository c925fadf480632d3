"""Small valid files for llm-fuzz. Each function writes the files that its inputs refer to into
`folder`, and gives the inputs."""

import io
import json

import gguf
import ml_dtypes
import numpy as np

import gguf_files
import tensor_files
from harness import ROOT

FLOATS = {"a": np.ones((2, 3), np.float32), "b": np.ones((), ml_dtypes.bfloat16)}
GPTQ = {"m.qweight": np.ones((3, 3), np.int32), "m.g_idx": np.arange(24, dtype=np.int32) % 2}


def safetensors(folder):
    odd = {"dtype": "Q8_0", "shape": [1, 32], "data_offsets": [0, 34]}
    return [
        *(tensor_files.save(folder / "seed", tensors).read_bytes() for tensors in (FLOATS, GPTQ)),
        tensor_files.pack({"__metadata__": {"format": "pt"}, "q": odd}, bytes(34)),
    ]


def shard_index(folder):
    tensor_files.save(folder / "1", FLOATS)
    tensor_files.save(folder / "2", GPTQ)
    shards = dict.fromkeys(FLOATS, "1") | dict.fromkeys(GPTQ, "./2")
    return [json.dumps({"metadata": {"total_size": 158}, "weight_map": shards}).encode()]


def mlc(folder):
    def shard(file, *tensors):
        (folder / file).write_bytes(bytes(range(64)))
        keys = ["name", "shape", "dtype", "format", "nbytes", "byteOffset"]
        records = [dict(zip(keys, tensor, strict=True)) for tensor in tensors]
        return {"dataPath": file, "nbytes": 64, "records": records}

    first = shard(
        "1", ("a", [3, 2], "uint32", "raw", 24, 0), ("b", [4], "float32", "f32-to-bf16", 8, 32)
    )
    second = shard("2", ("c", [64], "float8_e4m3fn", "raw", 64, 0))
    return [json.dumps({"records": shards}).encode() for shards in ([first, second], [second])]


def gguf_file(folder):
    def write(metadata, tensors):
        return gguf_files.write(folder / "seed", "llama", metadata, tensors).read_bytes()

    def one_block(kind):
        return {"w": (np.ones((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)}

    metadata = {"general.alignment": 32, "split.count": 1, "f": 0.5, "b": True, "s": ["x", "é"]}
    return [
        write(metadata, {"a": FLOATS["a"], "b": np.ones(3, np.float16)}),
        *(write({}, one_block(kind)) for kind in gguf_files.FLOAT_FIELDS),
    ]


def manifest(_):
    def function(name, inputs, outputs):
        def types(pairs):
            return [{"dtype": dtype, "shape": shape} for dtype, shape in pairs]

        return {"name": name, "symbol": name, "inputs": types(inputs), "outputs": types(outputs)}

    frozen = ROOT / "test" / "python" / "frozen" / "0.1"
    cpu, vulkan = (
        json.loads((frozen / f"{kind}-bundle" / "manifest.json").read_text())
        for kind in ("cpu", "vulkan")
    )
    ids, cache, logits = ("i32", [-1]), ("f16", [-1, 2]), ("f32", [-1, 8])
    sampler = [logits, ("i64", [-1]), ("i32", []), ("f32", []), ("i32", []), ("i64", [])]
    sizes = {"vocab_size": 8, "max_seq_len": 9, "page_size": 4, "short_context": 2}
    model = cpu | {
        "functions": [
            function("f", [ids, ids, ids, ("i32", [-1, -1]), ids, cache, ids], [logits, cache]),
            function("llm.sample", sampler, [ids]),
        ],
        "model": {"function": "f", "end_tokens": [1], "recurrent": False, **sizes},
        "sites": [{"kernel": "k", "ops": "o", "location": "l", "bytes": 1, "window": 2}],
    }
    kernel = vulkan["device"]["programs"][0][0] | {"cubin": {"file": "kernels/k", "crc32": 0}}
    device = {"kind": "cuda", "architecture": "sm_90a", "programs": [[kernel, kernel]]}
    cuda = vulkan | {"device": vulkan["device"] | device}
    return [json.dumps(m, separators=(",", ":")).encode() for m in (cpu, vulkan, model, cuda)]


def bundle_weights(_):
    header = {"a": {"data_offsets": [0, 64]}, "b": {"dtype": "U8", "data_offsets": [64, 192]}}
    return [tensor_files.pack(json.dumps(header).encode().ljust(120), bytes(192))]


def npy(_):
    def write(array, version):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, array, version)
        return stream.getvalue()

    return [
        write(np.ones((2, 3), np.float32), (1, 0)),
        write(np.ones((2, 1, 3), ">i8", order="F"), (2, 0)),
        write(np.ones((), ml_dtypes.bfloat16), (3, 0)),
        write(np.ones((0, 2), np.uint8), (1, 0)),
    ]


# By the name of the file, which chooses the reader.
SEEDS = {
    "model.safetensors": safetensors,
    "model.safetensors.index.json": shard_index,
    "tensor-cache.json": mlc,
    "model.gguf": gguf_file,
    "manifest.json": manifest,
    "weights.safetensors": bundle_weights,
    "array.npy": npy,
}
