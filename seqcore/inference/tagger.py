"""The base class of taggers, which give a tag to each space-separated word of raw text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqcore.inference.loaded_model import LoadedModel
from seqcore.text.cleaning import CleanConfig, clean_each_word
from seqcore.text.columns import text_array

if TYPE_CHECKING:
    from seqcore.inference.encoder_model import Features
    from seqcore.metrics.likelihood import LineScores


def split_tags(rows: Sequence[str]) -> list[list[str]]:
    tags: list[list[str]] = clean_each_word(text_array(rows), CleanConfig()).to_lists().to_pylist()
    return tags


class Tagger(LoadedModel):
    """Tags the words of raw lines."""

    title = "a tagger"

    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's likeliest tags."""
        raise NotImplementedError

    if TYPE_CHECKING:  # Only a hidden Markov model has `score`, and only a network `features`.

        def score(self, lines: Sequence[str]) -> "LineScores": ...

        def features(self, rows: Sequence[str]) -> list["Features"]: ...
