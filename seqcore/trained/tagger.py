"""A tagger of any kind, from raw text to a tag for each word that spaces set apart."""

from collections.abc import Sequence

from seqcore.text.cleaning import CleanConfig, clean_each_word
from seqcore.text.words import text_array
from seqcore.trained.usable import Usable


def split_tags(rows: Sequence[str]) -> list[list[str]]:
    tags: list[list[str]] = clean_each_word(text_array(rows), CleanConfig()).to_lists().to_pylist()
    return tags


class Tagger(Usable):
    """Tags the words of raw lines."""

    title = "a tagger"

    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's likeliest tags."""
        raise NotImplementedError
