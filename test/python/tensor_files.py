"""Writes safetensors files from NumPy arrays, or from any header at all."""

import json
import struct

import numpy as np

DTYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int32": "I32", "int8": "I8"}
DTYPES |= {"float64": "F64", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


def pack(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def pack_words(codes, group):
    """Rows of integer codes as MLC-LLM stores them: four words to a group, lowest bits first."""
    count = group // 4
    fields = codes.astype(np.uint32).reshape(len(codes), -1, count)
    return (fields << (np.arange(count, dtype=np.uint32) * (32 // count))).sum(-1, np.uint32)


def save(path, tensors):
    header, data = {}, b""
    for name, array in tensors.items():
        header[name] = {
            "dtype": DTYPES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    path.write_bytes(pack(header, data))
    return path
