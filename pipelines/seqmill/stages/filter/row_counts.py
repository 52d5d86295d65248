"""How many rows were read, kept and dropped."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from seqcore.base.errors import InputError
from seqcore.text.filters.reasons import Reason
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered
from seqmill.store import StoredFolder


@dataclass(frozen=True)
class RowCounts:
    """The training sources' rows. read = kept + the sum of dropped."""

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
        key = "drop_overlap" if Reason.OVERLAP.label in self.dropped else "enabled"
        raise InputError(
            f"No training row is left; all were dropped ({dropped}). Loosen [filter], or set "
            f"filter.{key} = false. `seqmill show JOB dropped` lists the rows."
        )

    def as_metrics(self) -> dict[str, float]:
        dropped = {f"rows.dropped.{reason}": count for reason, count in self.dropped.items()}
        return {"rows.read": self.read, "rows.kept": self.kept, **dropped}
