"""Times ops and whole models of the 8B shape on an NVIDIA GPU, and prints a Markdown table.

`compile` needs the compiler and no GPU. `run` needs llm-run, NumPy, and PyTorch for the peers.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cuda_rows import Call, Files, Goal, Op, Sizes, list_ops

# Operands and results are rounded to f16.
TOLERANCE = 5e-3
DECODE_GOALS = {"q4": Goal("tokens", 480), "fp8": Goal("bandwidth", 0.75)}
TIMED_OUT = "llm-run was stopped at --timeout"
COLUMNS = ["Work", "Time", "Rate", "Of the bandwidth", "Peer", "Ratio", "Error", "Goal"]


class Failure(Exception):
    """Why a row has no figure."""


@dataclass
class Row:
    name: str
    goal: Goal | None
    bytes: int
    flops: int
    # Of a whole model, in the time of a row.
    tokens: int = 0
    seconds: list[float] = field(default_factory=list)
    peer_seconds: list[float] = field(default_factory=list)
    peer: str = ""
    error: float | None = None
    failure: str = ""

    def cells(self, bandwidth: float) -> list[str]:
        cells = dict.fromkeys(COLUMNS, "") | {"Work": self.name}
        reached = {}
        if self.peer_seconds:
            cells["Peer"] = f"{statistics.median(self.peer_seconds) * 1e6:.1f} us, {self.peer}"
        if self.seconds:
            seconds = statistics.median(self.seconds)
            cells["Time"] = f"{seconds * 1e6:.1f} us"
            cells["Rate"] = f"{self.flops / seconds / 1e12:.0f} TFLOP/s"
            if self.bytes:
                cells["Rate"] = f"{self.bytes / seconds / 1e9:.0f} GB/s"
            if self.bytes and bandwidth:
                reached["bandwidth"] = self.bytes / seconds / bandwidth
                cells["Of the bandwidth"] = f"{reached['bandwidth']:.1%}"
            if self.tokens:
                reached["tokens"] = self.tokens / seconds
                cells["Rate"] = f"{reached['tokens']:.0f} tokens/s, {cells['Rate']}"
            if self.peer_seconds:
                reached["peer"] = statistics.median(self.peer_seconds) / seconds
                cells["Ratio"] = f"{reached['peer']:.2f}x"
        if self.error is not None:
            cells["Error"] = f"{self.error:.1e}"
        if self.failure:
            cells["Goal"] = "FAILED"
        elif self.goal and self.goal.kind in reached:
            least = self.goal.least
            text = {"peer": f"{least}x", "bandwidth": f"{least:.0%}", "tokens": f"{least} tokens/s"}
            verdict = "met" if reached[self.goal.kind] >= least else "missed"
            cells["Goal"] = f"{text[self.goal.kind]}: {verdict}"
        return list(cells.values())


@dataclass(frozen=True)
class Runner:
    llm_run: Path
    folder: Path
    rounds: int
    timeout: float

    def start(self, bundle: str, *flags: object) -> tuple[list[Any], str]:
        """Each line of JSON that llm-run printed, and its message if it failed."""
        command = [self.llm_run.absolute(), self.folder / bundle, "--random-weights", *flags]
        with subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                output, message = process.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                output, message = process.communicate()[0], TIMED_OUT
        lines = [json.loads(line) for line in output.splitlines()]
        if process.returncode == 0:
            return lines, ""
        return lines, message.strip() or f"llm-run exited with {process.returncode}"

    def query(self, bundle: str, *flags: object) -> Any:
        lines, message = self.start(bundle, *flags)
        if message:
            raise Failure(message)
        return lines[0]

    def time(self, bundle: str, calls: list[Call]) -> dict[Call, float | Failure]:
        results: dict[Call, float | Failure] = {}
        while rest := [call for call in calls if call not in results]:
            flags = [word for call in rest for word in ("--time-kernels", *call)]
            lines, message = self.start(bundle, "--repeat", self.rounds, *flags)
            if message == TIMED_OUT:
                # Other rows with the kernel that hangs would each take as long.
                results |= dict.fromkeys(rest, Failure(message))
            # A kernel's fault ends the use of the GPU, so the calls after it get a new process.
            for call, line in zip(rest, [*lines, {"seconds": None}], strict=False):
                if line["seconds"] is None:
                    results[call] = Failure(message.splitlines()[0])
                    break
                results[call] = line["seconds"]
        return results


def time_ours(runner: Runner, rows: dict[Op, Row], files: Files, checks: bool) -> None:
    for bundle in dict.fromkeys(op.bundle for op in rows):
        # The last call of each op is the timed one.
        calls = {
            op: [*op.setup(files), (*op.call(files), files.path(op.name))]
            if checks
            else [op.call(files)]
            for op, row in rows.items()
            if op.bundle == bundle and not row.failure
        }
        results = runner.time(bundle, list(dict.fromkeys(c for cs in calls.values() for c in cs)))
        for op, own in calls.items():
            row, last = rows[op], results[own[-1]]
            row.failure = next(
                (str(results[c]) for c in own if isinstance(results[c], Failure)), ""
            )
            if not isinstance(last, Failure):
                row.seconds.append(last / op.copies)
            if checks and not row.failure:
                actual, expected = op.compare(files)
                row.error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
                if not row.error < TOLERANCE:
                    row.failure = f"the output is wrong: the limit of the error is {TOLERANCE}"


def time_peers(rows: dict[Op, Row], rounds: int) -> None:
    from cuda_peers import time_peer

    for op, row in rows.items():
        if op.goal.kind != "peer":
            continue
        try:
            seconds, row.peer = time_peer(op, rounds)
            row.peer_seconds.append(seconds)
        except RuntimeError as error:
            row.failure = row.failure or f"the peer failed: {error}"


def time_model(runner: Runner, sizes: Sizes, bundle: str, phase: str, name: str) -> Row:
    decodes = phase == "decode"
    tokens = 1 if decodes else sizes.prefill
    row = Row(name, DECODE_GOALS[bundle] if decodes else None, 0, 0, tokens)
    flags = ["--prefill", 0, "--decode", sizes.steps]
    if not decodes:
        flags = ["--prefill", tokens, "--chunk", tokens, "--decode", 0]
    try:
        speeds = runner.query(bundle, "--benchmark", "--json", "--repeat", 5, *flags)
    except Failure as failure:
        row.failure = str(failure)
        return row
    work = json.loads((runner.folder / f"{bundle}.json").read_text())
    row.bytes, row.flops = work["step_bytes"] if decodes else 0, work["prefill_flops"]
    row.seconds.append(tokens / speeds[f"{phase}_tokens_per_s"])
    return row


def measure_bandwidth(runner: Runner, bundle: str, peers: bool) -> dict[str, float]:
    rates = {}
    try:
        rates["a copy"] = runner.query(bundle, "--bandwidth")["bytes_per_s"]
        if peers:
            from cuda_peers import read_bandwidth

            rates["PyTorch's sum"] = read_bandwidth(runner.rounds)
    except (Failure, RuntimeError) as error:
        print(f"Measuring the bandwidth failed: {error}\n")
    return rates


def run_table(args: argparse.Namespace) -> int:
    def is_wanted(name: str) -> bool:
        return not args.rows or any(pattern.search(name) for pattern in args.rows)

    sizes = Sizes(**json.loads((args.folder / "sizes.json").read_text()))
    runner = Runner(args.llm_run, args.folder, args.rounds, args.timeout)
    ops = {
        op: Row(op.name, op.goal, op.bytes, op.flops)
        for op in list_ops(sizes)
        if is_wanted(op.name)
    }
    models = {
        name: (bundle, phase)
        for phase, label in {"decode": "decode", "prefill": f"prefill {sizes.prefill}"}.items()
        for bundle in DECODE_GOALS
        if is_wanted(name := f"model {bundle} {label}")
    }
    if not ops and not models:
        raise Failure("no row matches")

    peers = args.peers and any(op.goal.kind == "peer" for op in ops)
    with tempfile.TemporaryDirectory() as scratch:
        files = Files(Path(scratch))
        for turn in range(3 if peers else 1):
            time_ours(runner, ops, files, checks=turn == 0)
            if peers:
                time_peers(ops, args.rounds)
    rows = [*ops.values()]
    rows += [time_model(runner, sizes, *model, name) for name, model in models.items()]

    rates = {"--bandwidth": args.bandwidth * 1e9} if args.bandwidth else {}
    if not rates and any(row.bytes for row in rows):
        bundle = next(iter(ops)).bundle if ops else next(iter(models.values()))[0]
        rates = measure_bandwidth(runner, bundle, args.peers)
    for source, rate in rates.items():
        print(f"Bandwidth by {source}: {rate / 1e9:.0f} GB/s\n")
    bandwidth = max(rates.values(), default=0)
    for cells in COLUMNS, ["---"] * len(COLUMNS), *(row.cells(bandwidth) for row in rows):
        print(f"| {' | '.join(cells)} |")
    for row in rows:
        if row.failure:
            print(f"\n{row.name}: {row.failure}")
    return any(row.failure for row in rows)


def compile_table(args: argparse.Namespace) -> int:
    from cuda_bundles import BUNDLES, compile_bundles
    from llm_dialect.compiler import Options
    from llm_dialect.support import Error

    if unknown := set(args.bundles) - set(BUNDLES):
        raise Failure(f"there is no bundle {min(unknown)}; choose from {', '.join(BUNDLES)}")
    try:
        options = Options(target=args.target, device=args.device)
        compile_bundles(args.folder, options, args.bundles or BUNDLES, args.small)
    except Error as error:
        raise Failure(str(error)) from error
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("compile", help="write the weightless bundles into a folder")
    command.set_defaults(action=compile_table)
    add = command.add_argument
    add("folder", type=Path)
    add("bundles", nargs="*", help="any of matmul, attention, q4 and fp8; the default is all")
    add("--device", default="cuda:sm_90a", help="default: %(default)s")
    add("--target", default="x86_64-linux-gnu", help="the GPU's host; default: %(default)s")
    add("--small", action="store_true", help="tiny sizes, to try the table without a GPU")

    command = commands.add_parser("run", help="time the folder's bundles")
    command.set_defaults(action=run_table)
    add = command.add_argument
    add("folder", type=Path)
    add("rows", nargs="*", type=re.compile, help="regular expressions, as in 'matmul.*t=1$'")
    built = Path(__file__).absolute().parents[1] / "build" / "bin" / "llm-run"
    add("--llm-run", type=Path, default=built, metavar="FILE", help="default: %(default)s")
    add("--no-peers", dest="peers", action="store_false", help="do without PyTorch")
    add("--bandwidth", type=float, metavar="GB/S", help="take this instead of measuring it")
    add("--rounds", type=int, default=20, metavar="N", help="timings behind an op's median")
    add("--timeout", type=float, default=30, metavar="S", help="for each run of llm-run")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    try:
        return int(args.action(args))
    except (Failure, OSError) as error:
        print(f"cuda_table.py: error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
