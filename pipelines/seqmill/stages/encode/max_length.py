"""The limit on a row's number of tokens, over which training leaves the row out or cuts it."""

from dataclasses import dataclass

from seqcore.text.filters.reasons import Reason
from seqmill.config.job import Job
from seqmill.store import StoredFolder

# A row's tokens can outnumber its bytes by this much: a tag, and a start mark for each side.
_EXTRA_TOKENS = 8


@dataclass(frozen=True)
class LengthLimit:
    tokens: int
    joined_sides: int  # How many sides are read as one sequence. With 0, each side counts alone.
    has_custom_tokenizer: bool
    drops: bool

    @classmethod
    def of(cls, job: Job) -> "LengthLimit | None":
        """Return None if this job's training loses nothing of a long row."""
        settings = job.model_settings
        splits_long_rows = settings.is_running_text or job.task_spec.splits_long_rows
        if not job.model.is_network or splits_long_rows:
            return None
        joined_sides = len(job.languages) if job.task_spec.joins_texts else 0
        is_custom, drops = bool(job.tokenizer.import_paths), job.train.too_long == "drop"
        return cls(settings.max_length, joined_sides, is_custom, drops)

    def may_exceed(self, mask: StoredFolder, longest_side: float = float("inf")) -> bool:
        """Say whether a chunk can have a kept row over the limit, judging by its rows' bytes.

        Once the chunk is encoded, `longest_side` in tokens narrows the answer.
        """
        if not mask.metadata.get("rows", {}).get(Reason.KEPT.label):
            return False
        sides = max(self.joined_sides, 1)
        most_tokens = mask.metadata["longest_bytes"] * sides + _EXTRA_TOKENS
        # Only a user's tokenizer can turn a text into more tokens than it has bytes.
        has_enough_bytes = self.has_custom_tokenizer or most_tokens > self.tokens
        return has_enough_bytes and longest_side * sides > self.tokens
