"""Draws docs/benchmarks.svg from the table in docs/benchmarks.md. Needs matplotlib."""

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
COLORS = {"llm-dialect": "#1f6fb2", "ik_llama.cpp": "#8c8c8c", "llama.cpp": "#bfbfbf"}


def read_table() -> dict[str, dict[str, str]]:
    """For each test, the cell of each engine."""
    lines = (DOCS / "benchmarks.md").read_text().splitlines()
    rest = dropwhile(lambda line: "| ik_llama.cpp |" not in line, lines)
    header, _, *rows = (
        [c.strip() for c in line.split("|")[1:-1]] for line in takewhile(bool, rest)
    )
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def main() -> None:
    table = read_table()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "llm-dialect"})
    figure = plt.figure(figsize=(10, 2.2), layout="constrained")
    figure.suptitle("Tokens a second in q4_0 on two Zen 3 cores")
    panels = figure.subplots(1, len(table), sharey=True, squeeze=False)[0]
    for axes, (test, cells) in zip(panels, table.items(), strict=True):
        rates = [cells[engine] for engine in COLORS]
        bars = axes.barh(list(COLORS), list(map(float, rates)), color=list(COLORS.values()))
        axes.bar_label(bars, rates, padding=3)
        axes.set(title=test, xticks=[], xmargin=0.25)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(DOCS / "benchmarks.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
