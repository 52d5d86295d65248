"""Finds signs that a whole corpus is not raw text, but is already tokenized, split or escaped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seqcore.text.columns import Words, matches

_MIN_WORDS_OF_A_FORM = 5
FormCounts = Mapping[str, Sequence[int]]  # For each form: its words, and what they are a share of.


@dataclass(frozen=True)
class TextForm:
    """A way in which tools leave text."""

    description: str
    fix: str
    pattern: str  # Matches the words that show it.
    least_share: float
    among: str | None = None  # Matches the words that they are a share of. By default, it is rows.

    def is_present(self, count: int, total: int) -> bool:
        return count >= max(_MIN_WORDS_OF_A_FORM, self.least_share * total)

    def is_absent(self, count: int, total: int) -> bool:
        return total >= _MIN_WORDS_OF_A_FORM and count < self.least_share * total / 4


TEXT_FORMS = {
    "subwords": TextForm(
        'is already split into subwords, with "@@" or "▁"', "Join the pieces", r"\S@@$|^▁", 0.2
    ),
    "tokenized": TextForm(
        'is already tokenized, as in "a dog , too ."',
        "Detokenize it",
        "^[.,。，]$",
        0.6,
        among="[.,]$|[。，]",
    ),
    "escaped": TextForm(
        'is escaped, as in "it&apos;s"',
        "Set clean.html_entities = true",
        "&(amp|apos|quot|lt|gt|#0?3[49]|#x27|#9[13]|#124);",
        0.01,
    ),
}


def count_forms(side: Words) -> FormCounts:
    counts = side.counts()

    def count(pattern: str) -> int:
        return int(counts[matches(side.dictionary, pattern)].sum())

    return {
        name: (count(form.pattern), count(form.among) if form.among else len(side))
        for name, form in TEXT_FORMS.items()
    }
