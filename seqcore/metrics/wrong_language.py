"""The share of a translator's outputs that are clearly in another language than the target."""

from collections.abc import Sequence

from seqcore.metrics.metric import TextMetric, ratio
from seqcore.metrics.sums import Sums
from seqcore.metrics.translation import Translations
from seqcore.text.columns import Words, text_array


def _distinct_words(lines: Sequence[str]) -> Words:
    """A weak model repeats short words, and "a a a a" is likelier in some other language."""
    return Words.split(text_array([" ".join(dict.fromkeys(line.split())) for line in lines]))


def _row_sums(texts: Translations) -> list[Sums]:
    """An output does not count if a reference seems foreign too, as a title or a quotation may."""
    from seqcore.text.filters.language_id import can_identify, has_wrong_language  # Slow to import.

    if not can_identify(language := texts.scorer.language):
        return [{} for _ in texts.outputs]
    is_wrong, *in_references = (
        has_wrong_language([_distinct_words(lines)], [language]) for lines in texts.cleaned
    )
    for is_foreign in in_references:
        is_wrong &= ~is_foreign
    return [{"wrong_language": float(each), "wrong_language_rows": 1} for each in is_wrong]


WRONG_LANGUAGE = TextMetric(
    "wrong_language",
    "wrong language",
    ratio("wrong_language", "wrong_language_rows"),
    lower_is_better=True,
    number_format=".1%",
    row_sums=_row_sums,
)
