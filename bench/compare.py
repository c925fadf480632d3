"""Compares 4-bit models with llama.cpp on the same weights, and prints Markdown tables.

The engines' logits must agree before anything is timed. They then take turns, and each figure is a
median. llama.cpp runs with flash attention on and off, and the faster counts.
"""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from engines import LlamaBench, LlamaCpp, Ours, quantize_q4_k_m, start_llama_cpp
from llm_dialect import native
from llm_dialect.support import Error, note
from measure import Work, check_close
from shapes import CONTEXT, SHAPES, prepare
from user_layer import UserLayer

# Each engine rounds its activations to int8 in its own way.
TOLERANCE = 4e-2
CHECKED_TOKENS, CHECKED_PREFILL = 80, 70

Row = dict[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=["135M", "1B"], help="the models")
    about = "q4_k_m is written by llama.cpp's quantizer, and every engine reads that one file"
    add("--format", choices=["q4_0", "q4_k_m"], default="q4_0", help=about)
    add("--prefill", nargs="+", type=int, default=[512], metavar="N", help="prompt lengths")
    add("--decode", type=int, default=64, metavar="N", help="decode steps to time")
    add("--depth", nargs="+", type=int, default=[0], metavar="N", help="tokens before decoding")
    add("--threads", type=int, default=2, metavar="N", help="for every engine")
    add("--rounds", type=int, default=5, metavar="N", help="timings behind each median")
    add("--llama-bench", type=Path, metavar="PATH", help="also time this llama-bench program")
    work = Path(__file__).parents[1] / ".cache" / "bench"
    add("--work", type=Path, default=work, metavar="DIR", help="keeps the weights between runs")
    args = parser.parse_args()
    if min(*args.prefill, args.decode, args.threads, args.rounds) < 1 or min(args.depth) < 0:
        parser.error("counts must be positive, and depths not negative")
    if max(*args.prefill, max(args.depth) + args.decode) > CONTEXT:
        parser.error(f"the models take at most {CONTEXT} tokens")
    return args


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    samples = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: median(sample[name] for sample in samples) for name in timers}


def compare(name: str, args: argparse.Namespace) -> tuple[list[Row], Row]:
    """One shape's rows of the speed table, and its row of the other."""
    shape, folder = SHAPES[name], args.work.resolve() / name
    checkpoint, gguf_file = prepare(shape, folder)
    works = [Work(prefill=True, tokens=tokens) for tokens in args.prefill]
    works += [Work(prefill=False, tokens=args.decode, depth=depth) for depth in args.depth]
    length = max(CHECKED_TOKENS, *(work.depth + work.tokens for work in works))

    note(f"{name}: compiling and checking")
    if args.format == "q4_k_m":
        gguf_file = quantize_q4_k_m(gguf_file)
    model = gguf_file if args.format == "q4_k_m" else checkpoint
    ours = Ours(shape, model, folder / "bundle", args.threads)
    layer = UserLayer(checkpoint, folder, works[0].tokens, args.threads)
    tokens = np.random.default_rng(0).integers(shape.vocabulary, size=CHECKED_TOKENS).tolist()
    logits = ours.logits(tokens, CHECKED_PREFILL)
    with ExitStack() as stack:
        engines: dict[str, Ours | LlamaCpp | LlamaBench] = {"ours": ours}
        differences = []
        for label, flash in (("flash", True), ("plain", False)):
            peer = LlamaCpp(shape, gguf_file, args.threads, length, flash)
            engines[label] = stack.enter_context(closing(peer))
            expected = peer.logits(tokens, CHECKED_PREFILL)
            differences.append(check_close(f"the {name} logits", logits, expected, TOLERANCE))
        if args.llama_bench:
            engines["other"] = LlamaBench(args.llama_bench.absolute(), gguf_file, args.threads)

        results = []
        for work in works:
            timers: dict[str, Callable[[], float]] = {
                label: partial(engine.speed, work) for label, engine in engines.items()
            }
            if work is works[0]:
                timers["layer"] = layer.macs_per_second
            note(f"{name}: timing {work}")
            results.append(take_turns(timers, args.rounds))

    model_rate = results[0]["ours"] / works[0].tokens * shape.prefill_macs(works[0].tokens)
    layer_rate = results[0]["layer"]
    rows = [speed_row(f"{name} {work}", r) for work, r in zip(works, results, strict=True)]
    return rows, {
        "Shape": name,
        "Logits differ by": f"{max(differences):.3f}",
        "Compile": f"{ours.compiling.seconds:.1f} s",
        "Compile peak": f"{ours.compiling.peak_bytes / 1e6:.0f} MB",
        "Run, beyond weights and cache": f"{ours.extra_bytes / 1e6:.0f} MB",
        "Model GMAC/s": f"{model_rate / 1e9:.0f}",
        "Hand-written layer GMAC/s": f"{layer_rate / 1e9:.0f} ({layer_rate / model_rate:.0%})",
    }


def speed_row(label: str, speeds: Mapping[str, float]) -> Row:
    row = {
        "Tokens a second": label,
        "llm-dialect": f"{speeds['ours']:.1f}",
        "llama.cpp, flash attention": f"{speeds['flash']:.1f}",
        "llama.cpp, without": f"{speeds['plain']:.1f}",
        "Ratio to the faster": f"{speeds['ours'] / max(speeds['flash'], speeds['plain']):.2f}x",
    }
    if "other" in speeds:
        row["llama-bench"] = f"{speeds['other']:.1f}"
        row["Ratio to it"] = f"{speeds['ours'] / speeds['other']:.2f}x"
    return row


def print_table(rows: Sequence[Row]) -> None:
    print()
    for cells in [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]:
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    args = parse_arguments()
    host = native.describe_host()
    print(f"{host['cpu']} ({host['triple']}), {args.threads} threads, median of {args.rounds}")
    print(start_llama_cpp(), flush=True)
    results = [compare(name, args) for name in args.shapes]
    print_table([row for rows, _ in results for row in rows])
    print_table([row for _, row in results])


if __name__ == "__main__":
    try:
        main()
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
