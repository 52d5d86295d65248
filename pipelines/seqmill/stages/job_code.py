"""The user's own functions that a job names."""

from collections.abc import Mapping
from dataclasses import dataclass

from seqcore.metrics.own_metric import OwnMetric
from seqmill.config.job import Job
from seqmill.engine.user_code import UserCode, find_code


def load_metric(name: str, code: UserCode) -> OwnMetric:
    code.activate()
    return OwnMetric.load(name, code.paths[0])


def metric_signature(code: UserCode) -> str:
    return f"function:{code.paths[0]}|code:{code.digest[:12]}"


@dataclass(frozen=True)
class JobCode:
    filters: dict[str, UserCode]  # By import path.
    tokenizer: UserCode | None
    scores: dict[str, UserCode]  # By the score's name.
    metrics: dict[str, UserCode]  # By the metric's name.

    @classmethod
    def find(cls, job: Job) -> "JobCode":
        where = job.python_path, job.python_files

        def each_of(paths: Mapping[str, str | None]) -> dict[str, UserCode]:
            return {
                k: code for k, path in paths.items() if path and (code := find_code([path], *where))
            }

        return cls(
            each_of({path: path for path in job.filter_functions}),
            find_code(job.tokenizer.import_paths, *where),
            each_of({name: each.function for name, each in job.scores.items()}),
            each_of(job.own_metrics),
        )

    @property
    def all(self) -> list[UserCode]:
        named = *self.scores.values(), *self.metrics.values()
        return [*self.filters.values(), *filter(None, [self.tokenizer]), *named]
