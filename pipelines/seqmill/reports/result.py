"""What a run or a plan reports."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqmill.base.json_values import finite_or_none
from seqmill.config.gate import FAILED_GATE_STATUS, Decision
from seqmill.engine.runner import StageReport
from seqmill.stages.evaluate.stage import Evaluation
from seqmill.stages.filter.row_counts import RowCounts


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
