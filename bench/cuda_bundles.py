"""Compiles the weightless bundles that cuda_table.py times."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from cuda_rows import ATTENTION_COPIES, DECODE_COPIES, PAGE, PREFILL_COPIES, Sizes
from gpu import step_bytes
from llm_dialect import native
from llm_dialect.compiler import Options, compile_checkpoint
from llm_dialect.support import read_object
from shapes import SHAPES, Shape, write_config

MODELS = {"q4": "q4", "fp8": "e4m3_e4m3_f16"}
BUNDLES = ["matmul", "attention", *MODELS]
SMALL = Shape(128, 256, 1, 2, 1, 256, tied=False)
PLACES = {"table": "tensor<?x?xi32>", "sequences": "tensor<?xi32>", "positions": "tensor<?xi32>"}
ROUNDED = "llm.product_type = f16"


def function(name: str, arguments: dict[str, str], lines: list[str], results: list[str]) -> str:
    """`lines` define the results, as %y0 and up."""
    inputs = ", ".join(f"%{argument}: {type_}" for argument, type_ in arguments.items())
    values, types = ", ".join(f"%y{i}" for i in range(len(results))), ", ".join(results)
    body = "\n  ".join([*lines, f"return {values} : {types}"])
    return f"func.func @{name}({inputs}) -> ({types}) {{\n  {body}\n}}\n"


def matmul_source(n: int, k: int) -> str:
    x, y, plain = (f"tensor<{shape}xf16>" for shape in (f"?x{k}", f"?x{n}", f"{n}x{k}"))
    matrix = f"!llm.quantized<{n}x{k}, q4_0>"

    def weight(i: int) -> list[str]:
        return [
            f'%w{i} = llm.weight "/absent.safetensors" "{n}x{k}.{i}" : {plain}',
            f"%q{i} = llm.quantize %w{i} : {plain} -> {matrix}",
        ]

    def products(name: str, copies: int) -> str:
        # Products of one input would become one kernel.
        lines = []
        for i in range(copies):
            product = f"llm.quantized_matmul %x{i}, %q{i} {{{ROUNDED}}} : {x}, {matrix} -> {y}"
            lines += [*weight(i), f"%y{i} = {product}"]
        return function(f"{name}_{n}x{k}", {f"x{i}": x for i in range(copies)}, lines, [y] * copies)

    values = [*weight(0), f"%y0 = llm.dequantize %q0 : {matrix} -> {plain}"]
    return (
        products("decode", DECODE_COPIES)
        + products("prefill", PREFILL_COPIES)
        + function(f"weight_{n}x{k}", {}, values, [plain])
    )


def attention_source(sizes: Sizes) -> str:
    query, keys = (f"tensor<?x{h}x{sizes.head_size}xf16>" for h in (sizes.heads, sizes.kv_heads))
    cache = f"!llm.kv_cache<{sizes.kv_heads}x{sizes.head_size}xf16, page_size = {PAGE}>"
    places, types = "[%table, %sequences, %positions]", ", ".join([cache, *PLACES.values()])
    fill = [
        "%c1 = arith.constant 1 : index",
        f"%pages = tensor.dim %table, %c1 : {PLACES['table']}",
        f"%empty = llm.kv_create %pages : {cache}",
        f"%y0 = llm.kv_append %empty{places}, %k, %v : {types}, {keys}",
    ]
    arguments, lines = dict(PLACES), []
    for i in range(ATTENTION_COPIES):
        arguments |= {f"q{i}": query, f"c{i}": cache}
        operands = f"%q{i} cache(%c{i}{places} : {types})"
        lines.append(f"%y{i} = llm.attention {operands} {{causal, {ROUNDED}}} : {query}")
    return function("fill", {**PLACES, "k": keys, "v": keys}, fill, [cache]) + function(
        "attend", arguments, lines, [query] * ATTENTION_COPIES
    )


def compile_source(source: str, bundle: Path, options: Options) -> None:
    pipeline = f"--pass-pipeline=builtin.module({','.join(options.passes())})"
    lowered = native.run("llm-opt", pipeline, stdin=source)
    emit = ["--emit-bundle", "-", "--no-weights", "-o", str(bundle.absolute())]
    native.run("llm-translate", *emit, stdin=lowered)


def compile_model(shape: Shape, sizes: Sizes, bundle: Path, options: Options) -> None:
    with tempfile.TemporaryDirectory() as checkpoint:
        write_config(shape, Path(checkpoint))
        compile_checkpoint(Path(checkpoint), bundle, options)
    read = step_bytes(shape, read_object(bundle / "manifest.json"), sizes.steps // 2)
    work = {"step_bytes": read, "prefill_flops": 2 * shape.prefill_macs(sizes.prefill)}
    bundle.with_suffix(".json").write_text(json.dumps(work))


def compile_bundles(folder: Path, options: Options, names: Iterable[str], small: bool) -> None:
    shape = SMALL if small else SHAPES["8B"]
    hidden, ffn = shape.hidden, shape.ffn
    matrices = [
        (hidden + 2 * shape.kv_width, hidden),
        (hidden, hidden),
        (ffn, hidden),
        (hidden, ffn),
    ]
    sizes = Sizes(matrices, shape.heads, shape.kv_heads, hidden // shape.heads)
    if small:
        sizes = replace(sizes, matrices=matrices[3:], prefill=20, context=70, causal=40, steps=4)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sizes.json").write_text(json.dumps(asdict(sizes)))

    options = replace(options, no_weights=True)
    for name in names:
        if name in MODELS:
            compile_model(shape, sizes, folder / name, replace(options, quantization=MODELS[name]))
            continue
        if name == "matmul":
            source = "".join(matmul_source(n, k) for n, k in sizes.matrices)
        else:
            source = attention_source(sizes)
        compile_source(source, folder / name, options)
