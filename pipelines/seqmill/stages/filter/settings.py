"""The parts of a job that the filter stage reads."""

from dataclasses import dataclass, replace

from seqcore.text.filters.config import FilterConfig
from seqmill.config.job import Job
from seqmill.config.tables import SelectConfig

SPLITS = ("valid", "test")


def _effective(rules: FilterConfig) -> FilterConfig:
    """Make `enabled = false` also turn off the rules that compare a row with other rows."""
    if rules.enabled:
        return rules
    return replace(rules, dedup=False, drop_near_duplicates=False, drop_overlap=False)


@dataclass(frozen=True, kw_only=True)
class FilterSettings:
    task: str
    languages: tuple[str, ...]
    source_rules: list[FilterConfig]  # One for each training source.
    holdout: int | None  # The rows wanted in each held-out set. None is the default size.
    held_out_splits: list[str]  # The splits that the job names no sources for.
    select: SelectConfig | None  # None if the job has no in-domain sample.
    partitions: int | None

    @classmethod
    def of(cls, job: Job) -> "FilterSettings":
        data = job.data
        return cls(
            task=job.task,
            languages=job.languages,
            source_rules=[_effective(job.rules_for(source)) for source in data.train],
            holdout=data.holdout,
            held_out_splits=[s for s in SPLITS if not data.splits[s] and data.holdout != 0],
            select=job.select if data.in_domain else None,
            partitions=data.partitions,
        )
