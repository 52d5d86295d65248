"""The parts of a job that the filter stage reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from seqcore.text.filters.config import FilterConfig
from seqmill.config.directions import JobDirections
from seqmill.config.job import Job
from seqmill.config.scores import ScoreConfig
from seqmill.config.tables import SelectConfig

SPLITS = ("valid", "test")


def _effective(rules: FilterConfig) -> FilterConfig:
    """Make `enabled = false` also turn off the rules that compare a row with other rows."""
    if rules.enabled:
        return rules
    return replace(
        rules, keep_latest=False, dedup=False, drop_near_duplicates=False, drop_overlap=False
    )


@dataclass(frozen=True, kw_only=True)
class FilterSettings:
    task: str
    directions: JobDirections
    source_rules: list[FilterConfig]  # One for each training source.
    holdout: int | None  # The rows wanted in each held-out set. None is the default size.
    select: SelectConfig | None  # None if the job has no in-domain sample.
    partitions: int | None
    scores: Mapping[str, ScoreConfig]
    is_enabled: bool  # For the job as a whole.

    @property
    def texts(self) -> int:
        """How many of a row's sides are text. Any other holds its label or tags."""
        return len(self.directions.all[0])

    @classmethod
    def of(cls, job: Job) -> "FilterSettings":
        data = job.data
        return cls(
            task=job.task,
            directions=job.resolved_directions,
            source_rules=[_effective(job.rules_for(source)) for source in data.train],
            holdout=data.holdout,
            select=job.select if data.in_domain else None,
            partitions=data.partitions,
            scores=job.scores,
            is_enabled=job.filter.enabled,
        )
