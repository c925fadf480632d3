"""Draws the main rows of a file that `bench/run --json` saved. Needs matplotlib."""

import argparse
import re
from pathlib import Path

import matplotlib.pyplot as plt

import command
from llm_dialect.support import Error
from report import IK, LLAMA, OURS, Report, show

COLORS = {OURS: "#1f6fb2", IK: "#8c8c8c", LLAMA: "#bfbfbf"}
MAIN_ROW = re.compile(r"(\S+) (prefill \d+|decode|decode after \d+)")


def main() -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, metavar="FILE")
    picture = Path(__file__).parents[1] / "docs" / "benchmarks.svg"
    parser.add_argument("-o", type=Path, default=picture, help="by default docs/benchmarks.svg")
    args = parser.parse_args()
    report = Report.load(args.report)
    rows = {m.groups(): row for name, row in report.rows.items() if (m := MAIN_ROW.fullmatch(name))}
    if not rows:
        raise Error(f"{args.report} has no row of prefill or decode with default settings")
    shapes, works = (list(dict.fromkeys(part)) for part in zip(*rows, strict=True))
    works.sort(key=lambda work: work.startswith("decode"))

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "llm-dialect"})
    figure = plt.figure(figsize=(10, 0.5 + 1.5 * len(shapes)), layout="constrained")
    figure.suptitle("Tokens a second with 4-bit weights; the dashed line is the machine's limit")
    panels = figure.subplots(len(shapes), len(works), sharey=True, squeeze=False)
    for (shape, work), row in rows.items():
        axes = panels[shapes.index(shape), works.index(work)]
        engines = [engine for engine in COLORS if engine in row.samples]
        rates = [row.figure(engine) for engine in engines]
        bars = axes.barh(engines, rates, color=[COLORS[engine] for engine in engines])
        axes.bar_label(bars, list(map(show, rates)), padding=3)
        if row.limit:
            axes.axvline(row.limit, color="#444444", linestyle="--", linewidth=1)
        axes.set(title=row.name, xticks=[], xmargin=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0, 0].invert_yaxis()
    figure.savefig(args.o, metadata={"Date": None, "Creator": None})
    return []


if __name__ == "__main__":
    command.run(main)
