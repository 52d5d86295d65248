"""What a run measured, as JSON and as tables, and how runs compare."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from seqmill.base.json_values import JsonDict

# Each column's heading, and what its counter is multiplied by before it is divided by the pairs.
_PER_PAIR = {
    "seconds": ("µs", 1e6),
    "cpu_seconds": ("CPU µs", 1e6),
    "task_cpu_seconds": ("in tasks", 1e6),
    "bytes_from_s3": ("B from S3", 1),
    "bytes_to_s3": ("B to S3", 1),
    "requests": ("requests/M", 1e6),
}
_WHOLE = {"tasks": "tasks", "task_peak_mb": "task MB", "driver_peak_mb": "driver MB"}


@dataclass
class Run:
    pairs: int
    until: str
    cache_gb: float  # On each node.
    entries: list[JsonDict] = field(default_factory=list)  # The driver's, in the order they ended.
    killed_during: str | None = None  # The step whose task was lost with a node.
    stored_bytes: dict[str, int] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> JsonDict | None:
        """The job's counts of rows, or None if it failed."""
        return self.entries[-1].get("rows") if self.entries else None

    @property
    def whole(self) -> Mapping[str, float]:
        steps = [entry for entry in self.entries if entry["kind"] == "steps"]
        of_tasks = {key: value for key, value in _added_up(steps).items() if key.startswith("task")}
        return of_tasks | self.totals("whole").get("all", {})

    def totals(self, kind: str) -> dict[str, dict[str, float]]:
        """Return the costs of each name among the "steps", the "stages" or the "whole"."""
        by_name = defaultdict(list)
        for entry in self.entries:
            if entry["kind"] == kind:
                by_name[entry["name"]].append(entry)
        return {name: _added_up(entries) for name, entries in by_name.items()}

    def to_json(self) -> JsonDict:
        names = "pairs", "until", "cache_gb", "rows", "killed_during", "stored_bytes", "digests"
        costs = {
            "whole": self.whole,
            "stages": self.totals("stages"),
            "steps": self.totals("steps"),
        }
        return {name: getattr(self, name) for name in names} | costs

    def table(self) -> Iterator[str]:
        headings = [*(heading for heading, _ in _PER_PAIR.values()), *_WHOLE.values()]
        yield f"{f'{self.pairs:,} pairs, per pair':32}" + "".join(f"{h:>11}" for h in headings)
        stages = {f"stage {name}": costs for name, costs in self.totals("stages").items()}
        for name, costs in (self.totals("steps") | stages | {"whole job": self.whole}).items():
            cells = {key: f"{costs[key]:,.0f}" for key in costs.keys() & _WHOLE}
            for key in costs.keys() & _PER_PAIR:
                cells[key] = f"{costs[key] * _PER_PAIR[key][1] / self.pairs:,.2f}"
            yield f"{name:32}" + "".join(f"{cells.get(key, ''):>11}" for key in _PER_PAIR | _WHOLE)
        stored = {**self.stored_bytes, "all": sum(self.stored_bytes.values())}
        sizes = (f"{name} {size / self.pairs:.1f}" for name, size in stored.items())
        yield f"Bytes per pair in the store: {', '.join(sizes)}."
        yield f"Each node's cache held {self.cache_gb:g} GB. Rows: {self.rows}."


def _added_up(entries: list[JsonDict]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for entry in entries:
        for key in entry.keys() - {"kind", "name", "rows"}:
            is_peak = key.endswith("_peak_mb")
            totals[key] = max(totals[key], entry[key]) if is_peak else totals[key] + entry[key]
    return dict(sorted(totals.items()))


def growth(small: Run, large: Run) -> str:
    def ratio(key: str) -> float:
        return (large.whole[key] / large.pairs) / (small.whole[key] / small.pairs)

    ratios = ", ".join(f"{heading} {ratio(key):.2f}" for key, (heading, _) in _PER_PAIR.items())
    return f"A pair's costs at {large.pairs:,} over those at {small.pairs:,}: {ratios}."
