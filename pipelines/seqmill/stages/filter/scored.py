"""What the score stage hands to the filter.

It is defined here because the score stage imports the filter's rules, and not the other way round.
"""

from dataclasses import dataclass

from seqmill.stages.filter.chunks import TrainingChunk
from seqmill.stages.filter.screening import Screening
from seqmill.store import StoredFolder

SCORES = "scores.arrow"  # One chunk's values of one score, in the columns row, hash and score.
USUAL_RANGE = "usual_range"  # In the metadata of that unit. It leaves out any outliers.


@dataclass(frozen=True)
class Scored:
    screening: Screening
    by_name: dict[str, dict[TrainingChunk, StoredFolder]]
