"""PyTorch's kernels for the ops of the CUDA table, timed as `llm-run --time-kernels` times ours."""

import statistics
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from cuda_rows import GROUP, Attention, Matmul, Op

Work = Callable[[], object]


def time_graph(copies: list[Work], rounds: int) -> float:
    """The median seconds of one of `copies`, which all run as one CUDA graph."""
    # Libraries choose their kernels and get their workspace at a first call.
    copies[0]()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # While they all live, no two outputs share memory.
        outputs = [work() for work in copies]
    create_event: Callable[..., Any] = torch.cuda.Event
    events = [create_event(enable_timing=True) for _ in range(rounds + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    milliseconds: float = statistics.median(a.elapsed_time(b) for a, b in pairwise(events))
    return milliseconds / 1e3 / len(outputs)


def random(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def int4_product(op: Matmul) -> Work:
    codes = torch.randint(256, (op.n, op.k // 2), dtype=torch.uint8, device="cuda")
    weight = torch._convert_weight_to_int4pack(codes, 8)
    scales_and_zeros = random(op.k // GROUP, op.n, 2, dtype=torch.bfloat16) / 100
    x = random(op.tokens, op.k, dtype=torch.bfloat16)
    return partial(torch._weight_int4pack_mm, x, weight, GROUP, scales_and_zeros)


def f16_product(op: Matmul) -> Work:
    return partial(torch.matmul, random(op.tokens, op.k), (random(op.n, op.k) / 50).T)


def causal_attention(op: Attention) -> Work:
    sizes = op.sizes
    heads = sizes.heads, sizes.kv_heads, sizes.kv_heads
    q, k, v = (random(1, count, op.keys, sizes.head_size) for count in heads)
    attend = torch.nn.functional.scaled_dot_product_attention
    return partial(attend, q, k, v, is_causal=True, enable_gqa=True)


def time_peer(op: Op, rounds: int) -> tuple[float, str]:
    """The seconds of the fastest peer, and its name."""
    if isinstance(op, Matmul):
        make, name = (int4_product, "int4pack_mm") if op.decodes else (f16_product, "f16 matmul")
        return time_graph([make(op) for _ in range(op.copies)], rounds), name
    assert isinstance(op, Attention)
    copies = [causal_attention(op) for _ in range(op.copies)]
    times, refusals = [], []
    for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION:
        name = backend.name.lower().removesuffix("_attention")
        try:
            with sdpa_kernel(backend):
                times.append((time_graph(copies, rounds), name))
        except RuntimeError as error:
            refusals.append(f"{name} did not run: {str(error).splitlines()[0]}")
    if not times:
        raise RuntimeError("; ".join(refusals))
    seconds, name = min(times)
    return seconds, "; ".join([name, *refusals])


def read_bandwidth(rounds: int) -> float:
    """The bytes a second of a large sum."""
    values = random(1 << 29, dtype=torch.float32)
    return values.nbytes / time_graph([values.sum], rounds)
