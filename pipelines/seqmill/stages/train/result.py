"""What the train stage returns, whichever kind of model it made."""

from dataclasses import dataclass

from seqcore.inference.model_folder import ModelSettings
from seqmill.stages.filter.results import Filtered
from seqmill.stages.train.paragraphs import RowSample
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder


@dataclass(frozen=True)
class Trained:
    unit: StoredFolder  # It holds the weights.
    settings: ModelSettings
    vocabularies: Vocabularies
    filtered: Filtered  # The rows that the model was trained on.
    sample: RowSample | None = None  # Only a translator has one.
