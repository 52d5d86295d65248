"""The user's own functions that a job names."""

from dataclasses import dataclass

from seqmill.config.job import Job
from seqmill.engine.user_code import UserCode, find_code


@dataclass(frozen=True)
class JobCode:
    filters: dict[str, UserCode]  # By import path.
    tokenizer: UserCode | None

    @classmethod
    def find(cls, job: Job) -> "JobCode":
        where = job.python_path, job.python_files
        filters = {
            path: code for path in job.filter_functions if (code := find_code([path], *where))
        }
        return cls(filters, find_code(job.tokenizer.import_paths, *where))

    @property
    def all(self) -> list[UserCode]:
        return [*self.filters.values(), *filter(None, [self.tokenizer])]
