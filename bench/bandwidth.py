"""Prints how fast FP8 decode reads its weights, beside the read bandwidth of this machine.

FP8 logits must agree with those of bf16 before anything is timed. The two measurements then take
turns, and each figure is a median. The weights are the bundle's bytes, less an untied embedding.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

import numpy as np

from llm_dialect import native
from llm_dialect.support import Error, note
from measure import Floats, check_close, execute
from shapes import SHAPES, prepare

# By scheme, what rounding the weights to so few bits may change.
TOLERANCES = {"e4m3_e4m3_f16": 0.1, "e5m2_e5m2_f16": 0.2}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run bandwidth",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--shape", choices=SHAPES, default="1B", help="the model")
    add("--scheme", choices=TOLERANCES, default="e4m3_e4m3_f16", help="its weights")
    add("--decode", type=int, default=64, metavar="N", help="decode steps to time")
    add("--prefill", type=int, default=512, metavar="N", help="a prompt's length, also timed")
    add("--threads", type=int, default=2, metavar="N", help="for both measurements")
    add("--rounds", type=int, default=5, metavar="N", help="timings behind each median")
    work = Path(__file__).parents[1] / ".cache" / "bench"
    add("--work", type=Path, default=work, metavar="DIR", help="keeps the weights between runs")
    args = parser.parse_args()
    if min(args.decode, args.prefill, args.threads, args.rounds) < 1:
        parser.error("counts must be positive")
    return args


def compile_and_decode(checkpoint: Path, scheme: str, bundle: Path) -> Floats:
    llmc = [sys.executable, "-m", "llm_dialect"]
    execute(*llmc, "compile", checkpoint, "--quantization", scheme, "-o", bundle)
    file = bundle.with_name("logits.npy")
    tokens = ["--tokens", "1,2,3,4,5,6,7,8", "--decode-from", 4]
    execute(native.find("llm-run"), bundle, *tokens, "--logits", file)
    logits: Floats = np.load(file)
    return logits


def main() -> None:
    args = parse_arguments()
    shape, folder = SHAPES[args.shape], args.work.resolve() / args.shape
    checkpoint, _ = prepare(shape, folder)
    bundle = folder / "fp8-bundle"
    note("Compiling and checking")
    expected = compile_and_decode(checkpoint, "q0bf16", bundle)
    actual = compile_and_decode(checkpoint, args.scheme, bundle)
    difference = check_close("the logits", actual, expected, TOLERANCES[args.scheme])
    weights = json.loads((bundle / "manifest.json").read_text())["weights"]
    size = sum(w["bytes"] for w in weights if shape.tied or "embed_tokens" not in w["name"])

    def time(prefill: int, decode: int) -> float:
        flags = ["--prefill", prefill, "--decode", decode, "--threads", args.threads, "--json"]
        result = json.loads(execute(native.find("llm-run"), bundle, "--benchmark", *flags).output)
        return float(result["prefill_tokens_per_s" if prefill else "decode_tokens_per_s"])

    note("Timing")
    probe = [native.find("llm-read-bandwidth"), args.threads]
    rounds = [(float(execute(*probe).output), time(0, args.decode)) for _ in range(args.rounds)]
    bandwidth, decode = map(median, zip(*rounds, strict=True))
    prefill = time(args.prefill, 0)
    macs = prefill / args.prefill * shape.prefill_macs(args.prefill)

    print(f"{args.shape} in {args.scheme}, {native.describe_host()['cpu']}, {args.threads} threads")
    print(f"Logits differ from bf16's by {difference:.3f}")
    print(f"Read bandwidth: {bandwidth / 1e9:.1f} GB/s")
    print(
        f"Decode: {decode:.1f} tokens/s of {size / 1e6:.0f} MB, {decode * size / 1e9:.1f} GB/s, "
        f"{decode * size / bandwidth:.0%} of the bandwidth"
    )
    print(f"Prefill of {args.prefill}: {prefill:.1f} tokens/s, {macs / 1e9:.0f} GMAC/s")


if __name__ == "__main__":
    try:
        main()
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
