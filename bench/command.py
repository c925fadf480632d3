"""What the command lines of the table and of the sweep share."""

import argparse
import re
import signal
import sys
from collections.abc import Callable, Iterable

from llm_dialect import native
from llm_dialect.support import Error


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=name, description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    about = "measure only the rows whose name has a match of one of these regular expressions"
    add("patterns", nargs="*", type=_pattern, metavar="PATTERN", help=about)
    add("--list", action="store_true", help="print the rows' names, and measure nothing")
    add("--threads", type=count, default=2, metavar="N", help="for every engine")
    return parser


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def select(names: Iterable[str], patterns: list[re.Pattern[str]]) -> list[str]:
    names = list(names)
    for pattern in patterns:
        if not any(map(pattern.search, names)):
            raise Error(f"no row matches {pattern.pattern!r}; --list prints their names")
    return [name for name in names if not patterns or any(p.search(name) for p in patterns)]


def describe_machine(threads: int) -> str:
    host = native.describe_host()
    return f"{host['cpu']} ({host['triple']}), {threads} thread{'s' * (threads > 1)}"


def measure_each(names: list[str], measure: Callable[[str], object]) -> list[str]:
    """Gives the rows that failed. The others go on, since a run is long."""
    failed = []
    for name in names:
        try:
            measure(name)
        except Error as error:
            print(f"error: {name}: {error}", file=sys.stderr, flush=True)
            failed.append(name)
    return failed


def run(main: Callable[[], list[str]]) -> None:
    """`main` gives the rows that failed."""
    # Unwinding deletes the run's bundles, which take gigabytes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if failed := main():
            raise Error(f"could not measure {', '.join(failed)}")
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error
