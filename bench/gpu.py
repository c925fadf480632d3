"""Times a model with random weights on a GPU, and prints a Markdown table.

A small model must first give the CPU's logits. Decode is also shown as a share of the bandwidth,
which is that of a large copy on the same GPU.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from llm_dialect import native
from llm_dialect.compiler import Options, compile_checkpoint
from llm_dialect.support import Error, note, read_object
from measure import check_close
from shapes import SHAPES, Shape, prepare, write_config

SMALL = Shape(512, 1024, 2, 4, 2, 2048, tied=False)
CHECKED_TOKENS, CHECKED_PREFILL = 80, 70
# The cache rounds to f16.
TOLERANCE = 1e-3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/vulkan",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--shape", choices=SHAPES, default="8B", help="the model")
    add("--quantization", default="q4", metavar="Q", help="a scheme from `llmc targets`")
    add("--device", default="vulkan", metavar="D", help="also vulkan:baseline or opencl")
    add("--gpu", metavar="G", help="an index from `llmc targets`, or a part of the GPU's name")
    add("--prefill", type=int, default=512, metavar="N", help="the prompt's length")
    add("--decode", type=int, default=64, metavar="N", help="decode steps to time")
    add("--depth", type=int, default=0, metavar="N", help="tokens before decoding")
    add("--rounds", type=int, default=5, metavar="N", help="timings behind each median")
    args = parser.parse_args()
    if min(args.prefill, args.decode, args.rounds) < 1 or args.depth < 0:
        parser.error("counts must be positive, and the depth not negative")
    if args.device == "cpu":
        parser.error("bench/run times the CPU")
    return args


def run(bundle: Path, args: argparse.Namespace, *flags: object) -> str:
    gpu = [f"--gpu={args.gpu}"] if args.gpu else []
    return native.run("llm-run", str(bundle), *gpu, *map(str, flags))


def check(folder: Path, options: Options, args: argparse.Namespace) -> float:
    """How far the small model's logits are from the CPU's. Leaves its bundles in `folder`."""
    checkpoint = prepare(SMALL, folder)
    tokens = np.random.default_rng(0).integers(SMALL.vocabulary, size=CHECKED_TOKENS)
    flags = ["--tokens", ",".join(map(str, tokens)), "--decode-from", CHECKED_PREFILL]
    logits = {}
    for name, how in {"cpu": replace(options, device="cpu"), "gpu": options}.items():
        compile_checkpoint(checkpoint, folder / name, how)
        run(folder / name, args, *flags, "--logits", folder / "logits.npy")
        logits[name] = np.load(folder / "logits.npy")
    return check_close("the GPU's and the CPU's logits", logits["gpu"], logits["cpu"], TOLERANCE)


def step_bytes(shape: Shape, manifest: dict[str, Any], depth: int) -> int:
    """What a decode step must read. Of an embedding that is not also the head, that is one row."""
    read = (w for w in manifest["weights"] if shape.tied or "embed_tokens" not in w["name"])
    return sum(int(weight["bytes"]) for weight in read) + shape.cache_bytes(depth)


def benchmark(folder: Path, args: argparse.Namespace) -> dict[str, str]:
    options = Options(quantization=args.quantization, device=args.device, activations="f32")
    difference = check(folder / "small", options, args)
    bandwidth = json.loads(run(folder / "small" / "gpu", args, "--bandwidth"))["bytes_per_s"]

    shape, bundle, report = SHAPES[args.shape], folder / "bundle", folder / "report.json"
    write_config(shape, folder)
    compile_checkpoint(folder, bundle, replace(options, no_weights=True))
    note(f"Timing {args.shape}")
    flags = ["--prefill", args.prefill, "--decode", args.decode, "--depth", args.depth]
    flags += ["--repeat", args.rounds, "--device-report", report]
    speeds = json.loads(run(bundle, args, "--random-weights", "--benchmark", "--json", *flags))
    device = read_object(report)
    decode = speeds["decode_tokens_per_s"]
    manifest = read_object(bundle / "manifest.json")
    rate = decode * step_bytes(shape, manifest, args.depth + args.decode // 2)
    return {
        "GPU": device["name"],
        "Model": f"{args.shape} {args.quantization} for {args.device}",
        "Small model against the CPU": f"{difference:.1e} relative L2",
        "Cooperative matrices": "yes" if any(k["matrix"] for k in device["kernels"]) else "no",
        f"Prefill {args.prefill}": f"{speeds['prefill_tokens_per_s']:.1f} tokens/s",
        f"Decode after {args.depth}": f"{decode:.1f} tokens/s, {rate / 1e9:.1f} GB/s",
        "Bandwidth": f"{bandwidth / 1e9:.1f} GB/s",
        "Decode's share of it": f"{rate / bandwidth:.0%}",
    }


def main() -> int:
    args = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as folder:
            rows = benchmark(Path(folder), args)
    except Error as error:
        note(f"bench/vulkan: error: {error}")
        return 1
    print("| | |\n|---|---|")
    for label, value in rows.items():
        print(f"| {label} | {value} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
