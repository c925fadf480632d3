"""Runs the pack that this file is in: ops, models, some of both under compute-sanitizer, and the
benchmark's table. It needs NumPy, and PyTorch for the table."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import expected

INDEX = "jobs.json"
TABLE = "table.zip"
STAGES = ["ops", "models", "sanitizer", "table"]
MOST_FAILURES_SHOWN = 40


def execute(command, seconds, capture=True, printed=None):
    """Runs `command` for at most `seconds`. Gives what went wrong, or nothing. `printed` is what it
    must print."""
    if seconds <= 0:
        return "not run, as the time for the pack is up"
    try:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        return str(error)
    try:
        output = process.communicate(timeout=seconds)[0] or ""
    except subprocess.TimeoutExpired:
        # A sanitizer's child would keep the pipe, and the GPU.
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        return f"timed out after {seconds:.3g} s"
    if process.returncode == 0:
        is_right = printed in (None, output)
        return None if is_right else f"printed {output!r} instead of {printed!r}"
    return f"exit {process.returncode}: {' | '.join(output.strip().splitlines()[:6])}"


class Runner:
    """Runs jobs, each until `timeout` seconds have passed or the clock reaches `deadline`."""

    def __init__(self, data, program, timeout, deadline=float("inf"), launcher=()):
        self.data, self.timeout, self.deadline = data, timeout, deadline
        self.command = [*launcher, program]

    def load(self, name):
        with np.load(self.data / name) as archive:
            return archive["values"][archive.get("order", ...)]

    def compare(self, output, file, precision):
        magnitude = self.load(output["magnitude"]) if "magnitude" in output else None
        kind = getattr(expected, output["kind"])
        try:
            kind(self.load(output["values"]), output["dtype"], magnitude).check(
                np.load(file), precision
            )
        except AssertionError as error:
            return str(error)
        return None

    def prepare(self, job, scratch):
        """Gives the flags of each llm-run, and a title, a file and an entry for each output. One
        process makes all the calls of a function, since starting CUDA takes longer than they do."""
        commands, outputs, calls = [], [], []
        for i, call in enumerate(job.get("calls", [])):
            calls += ["--call", "f"]
            for j, name in enumerate(call["inputs"]):
                calls.append(scratch / f"input{i}.{j}.npy")
                np.save(calls[-1], self.load(name))
            for j, output in enumerate(call["outputs"]):
                calls.append(scratch / f"output{i}.{j}.npy")
                outputs.append((f"call {i}, output {j}", calls[-1], output))
        for i, run in enumerate(job.get("runs", [])):
            commands.append([*run["flags"], "--logits", scratch / f"logits{i}.npy"])
            outputs.append((" ".join(run["flags"][2:]), commands[-1][-1], run["outputs"][0]))
        return [calls] if calls else commands, outputs

    def run(self, job):
        """Gives the job's errors."""
        if "error" in job:
            return [job["error"]]
        try:
            return self.attempt(job)
        except Exception as error:  # One damaged file must not cost the other cases' results.
            return [f"{type(error).__name__}: {error}"]

    def attempt(self, job):
        end = min(time.monotonic() + self.timeout, self.deadline)
        with tempfile.TemporaryDirectory() as name:
            bundle = Path(name, "bundle")
            for part in job["bundle"]:
                shutil.unpack_archive(self.data / part, bundle)
            commands, outputs = self.prepare(job, Path(name))
            start = [*self.command, bundle, "--threads", 1]
            errors = [execute([*start, *flags], end - time.monotonic()) for flags in commands]
            for flags, printed in job.get("generations", []):
                errors.append(execute([*start, *flags], end - time.monotonic(), printed=printed))
            errors = list(dict.fromkeys(filter(None, errors)))
            crashed = bool(errors)
            for title, file, output in outputs:
                if not file.exists():
                    errors += [] if crashed else [f"{title}: was not written"]
                elif error := self.compare(output, file, job["precision"]):
                    errors.append(f"{title}: {error}")
        return errors


def run_stage(title, runner, jobs, processes):
    """Prints the stage's summary, and gives the number of failures."""
    start = time.monotonic()
    with ThreadPoolExecutor(processes) as pool:
        results = list(pool.map(runner.run, jobs))
    # Variants of a case often fail alike.
    failures = {}
    for job, errors in zip(jobs, results, strict=True):
        if errors:
            failures.setdefault(tuple(errors), []).append(job["name"])
    failed = sum(map(len, failures.values()))
    seconds = time.monotonic() - start
    print(f"{title}: {len(jobs) - failed} of {len(jobs)} passed in {seconds:.0f} s")
    for errors, names in list(failures.items())[:MOST_FAILURES_SHOWN]:
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        print(f"  FAILED {', '.join(names[:8])}{more}")
        for error in errors[:3]:
            print(f"    {error[:500]}")
    sys.stdout.flush()
    return failed


def run_table(folder, flags, seconds):
    with tempfile.TemporaryDirectory() as table:
        shutil.unpack_archive(folder / TABLE, table)
        script = [sys.executable, "-u", Path(table, "cuda_table.py"), "run", table]
        error = execute([*script, *flags, "--llm-run", folder / "llm-run"], seconds, capture=False)
    if error:
        print(f"table: FAILED, {error}")
    return int(bool(error))


def add_filters(parser):
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=STAGES, metavar="STAGE",
        help=f"of {', '.join(STAGES)}; the default is all",
    )  # fmt: skip
    parser.add_argument(
        "--only", type=re.compile, default="", metavar="REGEX",
        help="only the cases in whose name it is found, as in 'large.*/sm_90a-f16'",
    )  # fmt: skip


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add_filters(parser)
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each case")
    parser.add_argument("--budget", type=float, default=470, help="seconds for everything")
    parser.add_argument(
        "--sanitizers", nargs="+", default=["memcheck"], metavar="TOOL",
        help="tools of compute-sanitizer; the default is memcheck",
    )  # fmt: skip
    parser.add_argument(
        "--table", nargs=argparse.REMAINDER, default=[],
        help="the rest is for `cuda_table.py run`, such as patterns of rows",
    )  # fmt: skip
    return parser.parse_args(arguments)


def main(folder, arguments=None):
    options = parse(arguments)
    deadline = time.monotonic() + options.budget
    jobs = json.loads((folder / INDEX).read_text())
    jobs = [job for job in jobs if options.only.search(job["name"])]
    stages = []
    for stage in filter(options.stages.__contains__, ["ops", "models"]):
        stages.append((stage, [], [job for job in jobs if job["stage"] == stage]))
    for tool in options.sanitizers * ("sanitizer" in options.stages):
        launcher = ["compute-sanitizer", "--tool", tool, "--error-exitcode", 99]
        stages.append((tool, launcher, [job for job in jobs if job["sanitized"]]))
    stages = [stage for stage in stages if stage[2]]
    has_table = "table" in options.stages and (folder / TABLE).exists()
    if not stages and not has_table:
        sys.exit("error: nothing in the pack matches the filters")

    failed = 0
    for title, launcher, chosen in stages:
        runner = Runner(folder / "data", folder / "llm-run", options.timeout, deadline, launcher)
        failed += run_stage(title, runner, chosen, options.processes)
    if has_table:
        failed += run_table(folder, options.table, deadline - time.monotonic())
    print(f"{failed} failed" if failed else "All passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent))
