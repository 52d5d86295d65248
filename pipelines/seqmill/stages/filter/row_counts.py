"""How many rows were read, kept and dropped."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from seqcore.base.errors import InputError
from seqcore.text.directions import Direction, direction_name, in_words
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.config.directions import Pair
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.store import StoredFolder


@dataclass(frozen=True)
class RowCounts:
    """The training sources' rows, each once for each of its pairs. read = kept + all dropped."""

    read: int
    kept: int
    dropped: dict[str, int]

    @classmethod
    def of(cls, cleaned: Cleaned, filtered: Filtered | None) -> "RowCounts | None":
        """Count after filtering, or else after cleaning. Return None if a plan lacks the units."""
        outputs = filtered.masks if filtered else cleaned.shards
        if not all(output.digest for output in outputs):
            return None
        return cls.in_units(outputs)

    @classmethod
    def in_units(cls, outputs: Iterable[StoredFolder]) -> "RowCounts":
        rows = sum((Counter(output.metadata["rows"]) for output in outputs), Counter[str]())
        return cls(rows.total(), rows.pop(Reason.KEPT.label, 0), dict(rows.most_common()))

    @classmethod
    def total(cls, parts: Iterable["RowCounts"]) -> "RowCounts":
        kept, dropped = 0, Counter[str]()
        for each in parts:
            kept, dropped = kept + each.kept, dropped + Counter(each.dropped)
        return cls(kept + dropped.total(), kept, dict(dropped.most_common()))

    def require_some_kept(self) -> None:
        if self.kept:
            return
        if Reason.OUT_OF_DOMAIN.label in self.dropped:
            raise InputError(
                "No training row is more like data.in_domain than like the other rows. Set "
                "select.share or select.rows to keep the nearest."
            )
        if Reason.OVER_MAX_LENGTH.label in self.dropped:
            raise InputError(
                "No row has at most train.max_length tokens. Raise it, or set "
                'train.too_long = "truncate".'
            )
        dropped = ", ".join(f"{count} {reason}" for reason, count in self.dropped.items())
        if Reason.SCORE.label in self.dropped:
            raise InputError(
                f"No training row is left; all were dropped ({dropped}). Lower the score's `min`, "
                "or filter.min_score. `seqmill show JOB dropped` gives the rows' values."
            )
        key = "drop_overlap" if Reason.OVERLAP.label in self.dropped else "enabled"
        raise InputError(
            f"No training row is left; all were dropped ({dropped}). Loosen [filter], or set "
            f"filter.{key} = false. `seqmill show JOB dropped` lists the rows."
        )

    def as_metrics(self) -> dict[str, float]:
        dropped = {f"rows.dropped.{reason}": count for reason, count in self.dropped.items()}
        return {"rows.read": self.read, "rows.kept": self.kept, **dropped}


@dataclass(frozen=True)
class SourceRows:
    """The rows that one source has for one pair."""

    pair: Pair
    directions: tuple[Direction, ...]
    counts: RowCounts

    def to_json(self) -> JsonDict:
        names = list(map(direction_name, self.directions))
        return {"languages": list(self.pair), "directions": names, **asdict(self.counts)}


def rows_by_source(cleaned: Cleaned, filtered: Filtered) -> list[list[SourceRows]]:
    """Return the rows of each training source, in the job's order."""
    masks: dict[int, dict[tuple[Pair, tuple[Direction, ...]], list[StoredFolder]]] = {
        id(source): {} for source in cleaned.sources if source.split == "train"
    }
    for shard, mask in zip(cleaned.training, filtered.masks, strict=True):
        masks[id(shard.source)].setdefault((shard.pair, shard.directions), []).append(mask)
    return [
        [SourceRows(*use, RowCounts.in_units(own)) for use, own in by_use.items()]
        for by_use in masks.values()
    ]


def kept_rows(filtered: Filtered) -> list[int]:
    """Return each shard's number of kept rows. In a plan, one that is yet to be made has 1."""
    counts = (mask.metadata["rows"] if mask.digest else None for mask in filtered.masks)
    return [1 if rows is None else rows.get(Reason.KEPT.label, 0) for rows in counts]


def rows_by_direction(cleaned: Cleaned, filtered: Filtered) -> dict[Direction, int]:
    totals = dict.fromkeys(cleaned.directions.all, 0)
    for shard, rows in zip(cleaned.training, kept_rows(filtered), strict=True):
        for direction in shard.directions:
            totals[direction] += rows
    return totals


def require_rows_in_each_direction(cleaned: Cleaned, filtered: Filtered) -> None:
    if empty := [each for each, rows in rows_by_direction(cleaned, filtered).items() if not rows]:
        raise InputError(
            f"No training row is left for {in_words(empty)}. `seqmill show JOB funnel` says what "
            "dropped them. Add rows, loosen [filter], or take it out of `directions`."
        )
