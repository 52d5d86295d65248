"""What a run or a plan reports."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqcore.errors import InputError
from seqcore.text.filters import Reason
from seqmill.plain import finite_or_none
from seqmill.promotion.config import FAILED_GATE_STATUS, Decision
from seqmill.runner import StageReport
from seqmill.stages.clean import Cleaned
from seqmill.stages.evaluate import Evaluation
from seqmill.stages.filter import Filtered
from seqmill.store import Output


@dataclass(frozen=True)
class RowCounts:
    """The training sources' rows. read = kept + the sum of dropped."""

    read: int
    kept: int
    dropped: dict[str, int]

    @classmethod
    def of(cls, cleaned: Cleaned, filtered: Filtered | None) -> "RowCounts | None":
        """Count after the last of the two stages that ran. A plan may not know yet."""
        outputs = filtered.masks if filtered else cleaned.shards
        if not all(output.digest for output in outputs):
            return None
        return cls.in_units(outputs)

    @classmethod
    def in_units(cls, outputs: Iterable[Output]) -> "RowCounts":
        rows = sum((Counter(output.facts["rows"]) for output in outputs), Counter[str]())
        return cls(rows.total(), rows.pop(Reason.KEPT.label, 0), dict(rows.most_common()))

    def require_some_kept(self) -> None:
        if not self.kept:
            dropped = ", ".join(f"{count} {reason}" for reason, count in self.dropped.items())
            key = "drop_overlap" if Reason.OVERLAP.label in self.dropped else "enabled"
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
            raise InputError(
                f"No training row is left; all were dropped ({dropped}). Loosen [filter], or set "
                f"filter.{key} = false. `seqmill show JOB dropped` lists the rows."
            )

    def as_metrics(self) -> dict[str, float]:
        dropped = {f"rows.dropped.{reason}": count for reason, count in self.dropped.items()}
        return {"rows.read": self.read, "rows.kept": self.kept, **dropped}


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    version: int
    path: Path | str  # In a store on S3, an address.

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


@dataclass
class Result:
    """Its attributes are the fields of `seqmill run --json`."""

    stages: dict[str, StageReport]
    rows: RowCounts | None
    overlap: dict[str, dict[str, int]] = field(default_factory=dict)
    run_id: str | None = None
    run_url: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    model: RegisteredModel | None = None
    gate: Decision | None = None
    why: dict[str, str] = field(default_factory=dict)  # In a plan, for each stage that would run.

    @property
    def exit_status(self) -> int:
        return FAILED_GATE_STATUS if self.gate and not self.gate.promoted else 0

    def add_scores(self, scores: Evaluation) -> None:
        overlap = {f"{name}.{k}": n for name, each in self.overlap.items() for k, n in each.items()}
        self.metrics = scores.metrics | overlap
        self.signatures = scores.signatures

    def to_json(self) -> dict[str, Any]:
        """Return plain data, without the fields that have nothing to say."""
        document = {name: value for name, value in asdict(self).items() if value}
        if self.run_id:
            document["metrics"] = self.metrics
        if self.model:
            document["model"]["uri"] = self.model.uri
        for each in (*document["stages"].values(), document.get("model", {})):
            if each.get("units") == []:
                del each["units"]
            if "path" in each:
                each["path"] = str(each["path"])
        return dict(finite_or_none(document))
