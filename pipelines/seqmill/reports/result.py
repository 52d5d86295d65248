"""What a run or a plan reports."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqmill.base.json_values import finite_or_none
from seqmill.config.gate import FAILED_GATE_STATUS, Decision
from seqmill.engine.runner import StageReport
from seqmill.engine.stage import Results
from seqmill.reports.diagnosis import Diagnosis
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import final_masks
from seqmill.stages.evaluate.stage import Evaluated
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.filter.stage import Findings
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.growth import Growth


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    version: int
    path: Path | str  # It is an address if the store is on S3.

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


@dataclass
class Result:
    """The outcome of a run or a plan. Its attributes are the fields of `seqmill run --json`."""

    stages: dict[str, StageReport]
    rows: RowCounts | None
    overlap: dict[str, dict[str, int]] = field(default_factory=dict)
    vocabulary: Growth | None = None  # With a parent's tokenizer.
    warnings: list[str] = field(default_factory=list)  # Those of the health check.
    run_id: str | None = None
    run_url: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    model: RegisteredModel | None = None
    gate: Decision | None = None
    diagnosis: list[Diagnosis] = field(default_factory=list)
    why: dict[str, str] = field(default_factory=dict)  # A plan's reason for each stage to run.

    @classmethod
    def of_data(cls, stages: dict[str, StageReport], results: Results) -> "Result":
        filtered = final_masks(results) if results.get(Filtered) else None
        rows = RowCounts.of(results[Cleaned], filtered)
        warnings = results[Findings].screening.warnings if filtered else []
        return cls(
            stages, rows, filtered.overlap if filtered else {}, results.get(Growth), warnings
        )

    @property
    def exit_status(self) -> int:
        return FAILED_GATE_STATUS if self.gate and not self.gate.promoted else 0

    def add_model(self, results: Results) -> None:
        """Fill in what the train and evaluate stages found, if they are part of the run."""
        if trained := results.get(Trained):
            self.training = dict(trained.unit.metadata)
        if evaluated := results.get(Evaluated):
            self.metrics = dict(evaluated.scores.metrics)
            self.signatures = evaluated.scores.signatures
            for name, counts in self.overlap.items():
                self.metrics |= {f"{name}.{kind}": count for kind, count in counts.items()}

    def to_json(self) -> dict[str, Any]:
        """Return plain data, without the fields that are empty."""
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
