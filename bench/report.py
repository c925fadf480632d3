"""The rows of a run, as JSON and as Markdown."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from ceilings import CEILINGS, READ
from llm_dialect.support import Error, read_object
from measure import Samples, writing

OURS, LLAMA, IK = "llm-dialect", "llama.cpp", "ik_llama.cpp"
# The units of rows. Each has a table, whose last column but one says what its megabytes are.
TOKENS, MACS, SECONDS, KL = "Tokens a second", "GMAC/s", "Seconds", "KL divergence"
MEGABYTES = {
    TOKENS: "MB beyond weights and cache",
    MACS: "MB",
    SECONDS: "Peak MB",
    KL: "MB of weights",
}
# A row that misses its target may be close to what the machine allows, or not.
CLOSE = 0.8


@dataclass(frozen=True)
class Target:
    """All of these must hold."""

    # For each peer, the least speed-up, or the greatest ratio of KL divergences.
    ratios: dict[str, float] = field(default_factory=dict)
    share: float | None = None
    most: float | None = None
    megabytes: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    # By engine, and by ceiling where those were measured in between.
    samples: Samples
    target: Target = field(default_factory=Target)
    limit: float | None = None
    megabytes: float | None = None
    note: str = ""

    @property
    def peers(self) -> list[str]:
        return [name for name in self.samples if name not in (OURS, *CEILINGS)]

    @property
    def share(self) -> float | None:
        return self.figure(OURS) / self.limit if self.limit else None

    def figure(self, name: str) -> float:
        return median(self.samples[name])

    def ratio(self, peer: str) -> float | None:
        if peer not in self.samples:
            return None
        ours, theirs = self.figure(OURS), self.figure(peer)
        return theirs / ours if self.unit == SECONDS else ours / theirs

    def conditions(self) -> dict[str, bool | None]:
        """Each part of the target in words, and whether it holds. None if it was not measured."""
        target, found = self.target, {}

        def add(words: str, low: float | None, high: float | None) -> None:
            found[words] = None if low is None or high is None else low <= high

        if target.most is not None:
            unit = " s" if self.unit == SECONDS else ""
            add(f"at most {target.most:g}{unit}", self.figure(OURS), target.most)
        for peer, bound in target.ratios.items():
            if self.unit == KL:
                add(f"at most {bound:.1f}x {peer}", self.ratio(peer), bound)
            else:
                add(f"{bound:.1f}x {peer}", bound, self.ratio(peer))
        if target.share is not None:
            add(f"{target.share:.0%} of the limit", target.share, self.share)
        if target.megabytes is not None:
            add(f"at most {target.megabytes:.0f} MB", self.megabytes, target.megabytes)
        return found

    def verdict(self) -> str:
        results = list(self.conditions().values())
        if False in results:
            far = self.share is not None and self.share < CLOSE
            return f"**no**, and under {CLOSE:.0%}" if far else "**no**"
        return "unknown" if None in results else "yes" if results else ""

    def cells(self, peers: Sequence[str]) -> list[tuple[str, str]]:
        """The title and the text of each column."""
        cells = [(self.unit, self.name), (OURS, show(self.figure(OURS)))]
        for peer in peers:
            ratio = self.ratio(peer)
            cells.append((peer, "" if ratio is None else show(self.figure(peer))))
            cells.append(("Ratio", "" if ratio is None else f"{ratio:.2f}x"))
        repeats = dict.fromkeys(len(self.samples[name]) for name in (OURS, *self.peers))
        if len(repeats) > 1:
            counts = ", ".join(str(len(self.samples[name])) for name in (OURS, *self.peers))
        else:
            counts = str(*repeats)
        return [
            *cells,
            ("Target", ", ".join(self.conditions())),
            ("Holds", self.verdict()),
            ("Limit", show(self.limit) if self.limit else ""),
            ("Share", f"{self.share:.0%}" if self.share else ""),
            ("Repeats", "" if self.unit == KL else counts),
            (MEGABYTES[self.unit], "" if self.megabytes is None else f"{self.megabytes:.0f}"),
            ("Notes", self.note),
        ]

    def __str__(self) -> str:
        _, *cells = self.cells(self.peers)
        facts = "; ".join(f"{title} {text}" for title, text in cells if text)
        return f"{self.name} ({self.unit}): {facts}"


@dataclass
class Report:
    machine: str
    # How each peer was built or run.
    peers: dict[str, str] = field(default_factory=dict)
    # A row that is measured again keeps its place.
    rows: dict[str, Row] = field(default_factory=dict)

    @staticmethod
    def load(file: Path) -> "Report":
        saved = read_object(file)
        try:
            rows = [Row(**row | {"target": Target(**row["target"])}) for row in saved["rows"]]
            return Report(saved["machine"], saved["peers"], {row.name: row for row in rows})
        except (KeyError, TypeError) as error:
            raise Error(f"{file} is not a report of bench/run: {error!r}") from error

    def save(self, file: Path) -> None:
        saved = asdict(self) | {"rows": list(map(asdict, self.rows.values()))}
        with writing(file) as partial:
            partial.write_text(json.dumps(saved, indent=1) + "\n")

    def markdown(self) -> str:
        parts = [self.machine, *(f"{name}: {about}" for name, about in self.peers.items())]
        for unit in MEGABYTES:
            rows = [row for row in self.rows.values() if row.unit == unit]
            peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
            parts.append(table([row.cells(peers) for row in rows]))
        parts.append(table(self._ceilings()))
        return "\n\n".join(filter(None, parts))

    def _ceilings(self) -> list[list[tuple[str, str]]]:
        """Reading goes by the shape, since caches hold more of a smaller model."""
        pooled: Samples = {}
        for row in self.rows.values():
            for key in filter(row.samples.__contains__, CEILINGS):
                name = f"Reading the bytes of {row.name.split()[0]}, GB/s"
                name = name if key == READ else f"{key} multiply-adds, GMAC/s"
                pooled.setdefault(name, []).extend(row.samples[key])
        figures: dict[str, Callable[[list[float]], float]]
        figures = {"Median": median, "Least": min, "Most": max}
        return [
            [("Ceiling", name), *((title, show(f(values) / 1e9)) for title, f in figures.items())]
            for name, values in sorted(pooled.items())
        ]


def medians(samples: Samples) -> Mapping[str, float]:
    return {name: median(values) for name, values in samples.items()}


def show(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(rows: Iterable[Sequence[tuple[str, str]]]) -> str:
    """Leaves out the columns that are empty."""
    columns = [column for column in zip(*rows, strict=True) if any(text for _, text in column)]
    texts = [[column[0][0], "---", *(text for _, text in column)] for column in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*texts, strict=True))
