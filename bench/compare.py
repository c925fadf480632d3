"""Prints, as Markdown, our figures beside other engines', our targets and this machine's limits.

Logits are checked before anything is timed. The engines then take turns, and each figure is a
median. Each row also goes to standard error as soon as it is known.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import command
import quality
import rows
from command import count
from engines import LlamaBench
from llm_dialect.support import Error, note
from measure import Work
from report import IK, LLAMA, Report, Row, Target
from shapes import CONTEXT, SHAPES
from subject import DEFAULT, FORMATS, Setup, Subject

OTHER_FORMATS = ["q8_0", "q0f16", "q0bf16", "q3f16_0", "e4m3_e4m3_f16"]
# The other formats take longer for each token, and get fewer of them.
OTHER_PREFILL, OTHER_DECODE = 128, 16
SEQUENCES, SEQUENCE_STEPS = 8, 16

TARGETS = {
    **{f"{shape} prefill {n}": Target({IK: 2}) for shape in ("135M", "1B") for n in (512, 4096)},
    **{f"{shape} decode after 4096": Target({IK: 2.5}) for shape in ("135M", "1B")},
    "135M decode": Target({IK: 2}),
    "1B decode": Target(share=0.9),
    "1B decode of 8 sequences": Target(share=0.6),
    **{
        f"{shape} {format} {work}": Target({LLAMA: 1})
        for shape in ("135M", "1B")
        for format in OTHER_FORMATS
        for work in (f"prefill {OTHER_PREFILL}", "decode")
    },
    "8B code": Target(most=2),
    "1B compile q4_0": Target({LLAMA: 2}, most=4, megabytes=1000),
    "1B compile q4": Target({LLAMA: 2}, most=15, megabytes=1000),
    "1B first token": Target(most=1),
}

Plan = Iterator[tuple[str, Callable[[], Row]]]


def parse_arguments() -> argparse.Namespace:
    parser = command.make_parser("bench/run", __doc__)
    add = parser.add_argument
    add("--llama-bench", type=Path, metavar="PATH", help="also time this llama-bench program")
    add("--no-llama-cpp", action="store_true", help="do without llama.cpp")
    add("--text", type=Path, metavar="FILE", help="adds the rows of quality, measured on this text")
    add("--text-tokens", type=count, default=2048, metavar="N", help="how much of it to score")
    add("--models", nargs="+", default=quality.MODELS, metavar="MODEL", help="whose quality")
    add("--json", type=Path, metavar="FILE", help="saves each row, among those that it holds")
    add("--show", type=Path, metavar="FILE", help="print such a file, and measure nothing")
    work = Path(__file__).parents[1] / ".cache" / "bench"
    add("--work", type=Path, default=work, metavar="DIR", help="keeps the weights between runs")
    about = "the last also gets the rows of sequences, of compiling and of the first token"
    add("--shapes", nargs="+", choices=SHAPES, default=["135M", "1B"], help=about)
    about = "time only this format; q4_k_m is one file of llama.cpp's that every engine reads"
    add("--format", "--scheme", choices=FORMATS, help=about)
    about = "prompt lengths: 512, and without --format 4096"
    add("--prefill", nargs="+", type=count, metavar="N", help=about)
    add("--decode", type=count, default=64, metavar="N", help="decode steps to time")
    about = "tokens before decoding: 0, and without --format 4096"
    add("--depth", nargs="+", type=int, metavar="N", help=about)
    add("--rounds", type=count, metavar="N", help="timings behind each median; rows have their own")
    args = parser.parse_intermixed_args()
    long = [] if args.format else [4096]
    args.prefill, args.depth = args.prefill or [512, *long], args.depth or [0, *long]
    if min(args.depth) < 0:
        parser.error("a depth must not be negative")
    args.length = max(*args.prefill, max(args.depth) + args.decode, OTHER_PREFILL)
    if args.length > CONTEXT:
        parser.error(f"the models take at most {CONTEXT} tokens")
    return args


def plan_speed(subject: Subject, format: str, works: list[Work], main: bool) -> Plan:
    prefix = subject.name if format == DEFAULT else f"{subject.name} {format}"
    for work in works:
        rounds = 5 if main and not work.prefill else 3
        yield f"{prefix} {work}", partial(rows.speed, subject, format, work, rounds, main)


def plan(args: argparse.Namespace, setup: Setup) -> Plan:
    """The name of each row and what measures it, in an order that lets rows share their work."""
    works = [Work(prefill=True, tokens=tokens) for tokens in args.prefill]
    works += [Work(prefill=False, tokens=args.decode, depth=depth) for depth in args.depth]
    subjects = [Subject(name, setup) for name in args.shapes]
    if args.format:
        for subject in subjects:
            yield from plan_speed(subject, args.format, works, main=True)
        return

    last = subjects[-1]
    yield "8B code", partial(rows.generate_code, setup, "8B")
    yield f"{last.name} compile q4_0", partial(rows.compile_weights, last, "q4_0", "Q4_0")
    yield f"{last.name} compile q4", partial(rows.compile_weights, last, DEFAULT, "Q4_K_S")
    yield f"{last.name} first token", partial(rows.first_token, last)
    together = Work(prefill=False, tokens=SEQUENCE_STEPS, sequences=SEQUENCES)
    for subject in subjects:
        yield from plan_speed(subject, DEFAULT, works + [together] * (subject is last), main=True)
        layer = partial(rows.user_layer, subject, args.prefill[0])
        yield f"{subject.name} hand-written layer", layer
    short = [Work(prefill=True, tokens=OTHER_PREFILL), Work(prefill=False, tokens=OTHER_DECODE)]
    for subject in subjects:
        for format in OTHER_FORMATS:
            yield from plan_speed(subject, format, short, main=False)
    for model in args.models if args.text else []:
        scores = quality.Quality(model, args.text, args.text_tokens, setup)
        yield f"{Path(model).name} quality of q4", scores.weights
        yield f"{Path(model).name} quality of the int8 cache", scores.cache


def open_report(args: argparse.Namespace, bench: LlamaBench | None) -> Report:
    machine = command.describe_machine(args.threads)
    report = Report.load(args.json) if args.json and args.json.exists() else Report(machine)
    if report.machine != machine:
        raise Error(f"{args.json} is of {report.machine}, and this run of {machine}")
    if not args.no_llama_cpp:
        # Tests do without it, as it compiles for minutes.
        import llama

        report.peers[LLAMA] = llama.start()
    if bench:
        report.peers[bench.name] = bench.description
    if args.json:
        # A path that cannot be written should not fail only after the first row.
        report.save(args.json)
    return report


def main() -> list[str]:
    args = parse_arguments()
    if args.show:
        print(Report.load(args.show).markdown())
        return []
    if args.text and not args.text.is_file():
        raise Error(f"--text {args.text} is not a file")
    bench = LlamaBench(args.llama_bench.absolute(), args.threads) if args.llama_bench else None
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=work) as scratch:
        peers = not args.no_llama_cpp, bench
        setup = Setup(args.threads, args.rounds, work, Path(scratch), args.length, *peers)
        measures = dict(plan(args, setup))
        names = command.select(measures, args.patterns)
        if args.list:
            print(*names, sep="\n")
            return []
        report, start = open_report(args, bench), time.monotonic()

        def measure(name: str) -> None:
            row = measures[name]()
            report.rows[name] = replace(row, name=name, target=TARGETS.get(name, row.target))
            note(f"[{time.monotonic() - start:.0f} s] {report.rows[name]}")
            if args.json:
                report.save(args.json)

        failed = command.measure_each(names, measure)
    print(report.markdown())
    return failed


if __name__ == "__main__":
    command.run(main)
