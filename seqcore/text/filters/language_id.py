"""Language identification: finds rows in the wrong language, and sources with swapped sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words, matches, text_array
from seqcore.text.filters.langid_model import load_identifier, sum_rows
from seqcore.text.filters.row_measures import length_of_each_word
from seqcore.text.languages import (
    are_close_relatives,
    is_same_language,
    same_language_among,
    script_codes,
)
from seqcore.text.scripts import ANY_UNSPACED, language_class, script_class, scripts_of

# These limits are log odds. A foreign row needs more evidence than any one word can give, so a
# single loanword never drops a row. docs/benchmarks.md says how the values were chosen.
_MAX_WORD_EVIDENCE = 10
_CLEAR_LEAD = 15
# Many interface strings are just two names or terms, so a short row needs three foreign words.
_SHORT_WORDS, _CLEAR_LEAD_IF_SHORT = 4, 2 * _MAX_WORD_EVIDENCE + 1
# A real word scores within about this of its best language. Made-up words and codes fit none.
_MAX_MISFIT = 3.5
# Only words that match this are evidence. Placeholders, paths, addresses and numbers do not.
_PLAIN_WORD = rf"^\pP*[\pL\pM][\pL\pM\p{{Cf}}'’-]*\pP*$|{ANY_UNSPACED}"
_NOT_A_LANGUAGE = "zxx"
_WORDS_AT_ONCE = 1_000_000  # The scores of each distinct word take 600 bytes.

_SAMPLE_ROWS, _SAMPLE_CHARS = 500, 500
_MIN_SWAPPED_ROWS = 10
_ROWS_OF_MANY_SIDES = 30
_SWAPPED_PER_STRAIGHT_ROW = 4


@cache
def _accepted_labels(language: str) -> np.ndarray:
    """Return a mask of the identifier's labels: the language's own, and its close relatives'."""
    return np.array([are_close_relatives(language, each) for each in load_identifier().labels])


@cache
def _unlearnt_scripts(language: str) -> str:
    """Return a character class of the language's scripts that the identifier has not learnt.

    The model has a label for each script that it knows a language in. If it has n labels for this
    language, they are taken to be the language's n most usual scripts.
    """
    labels = [each for each in load_identifier().labels if is_same_language(language, each)]
    learnt = {
        script
        for label in labels
        for code in script_codes(label)[: len(labels)]
        for script in scripts_of(f"{label}-{code}")
    }
    return script_class(each.name for each in scripts_of(language) if each not in learnt)


def can_identify(language: str) -> bool:
    scripts = language_class(language)
    return bool(scripts) and _unlearnt_scripts(language) != scripts


@dataclass(frozen=True)
class _Evidence:
    """The language scores of the words in some rows."""

    rows: Ragged  # Each word is an index into the arrays below.
    # (words, labels): how much less likely a word is under each label than under its best one.
    scores: np.ndarray
    weights: np.ndarray  # How many words an entry counts as: 0 if ignored, more if unspaced.
    may_be_name: np.ndarray

    @classmethod
    def of(cls, rows: Ragged, dictionary: pa.Array, ignored_scripts: str = "") -> "_Evidence":
        is_used = np.bincount(rows.values, minlength=len(dictionary)) > 0
        words, identifier = dictionary.filter(is_used), load_identifier()
        weights = length_of_each_word(words) * matches(words, _PLAIN_WORD)
        if ignored_scripts:
            weights *= ~matches(words, f"[{ignored_scripts}]")
        scores = identifier.scores(pc.utf8_lower(words))
        scores -= scores.max(axis=1, keepdims=True)
        scores[:, identifier.labels.index(_NOT_A_LANGUAGE)] = -np.inf
        np.maximum(scores, -_MAX_WORD_EVIDENCE * weights[:, None].astype(np.float32), out=scores)
        renumbered = rows.with_values((np.cumsum(is_used) - 1)[rows.values])
        return cls(renumbered, scores, weights, matches(words, r"^\pP*\p{Lu}"))

    def by_row(self) -> np.ndarray:
        """Return each row's log likelihood under each label, in shape (rows, labels)."""
        return sum_rows(self.rows, self.scores)

    def has_real_words(self, rows: np.ndarray, labels: np.ndarray, language: str) -> np.ndarray:
        """Say which of the rows consist of real words of `language` or of their own best label.

        Names fit no language, so capitalised words are ignored.
        """
        words = self.rows.take(rows)
        under_label = self.scores[words.values, np.repeat(labels, words.lengths)]
        best = np.maximum(under_label, _score_of(language, self.scores)[words.values])
        excess = -best - _MAX_MISFIT * self.weights[words.values]
        excess *= ~self.may_be_name[words.values]
        return np.bincount(words.rows_of_values(), excess, len(rows)) <= 0


def _score_of(language: str, scores: np.ndarray) -> np.ndarray:
    return scores[..., _accepted_labels(language)].max(axis=-1)


def _are_foreign(evidence: _Evidence, language: str) -> np.ndarray:
    scores, rows = evidence.by_row(), evidence.rows
    is_short = rows.with_values(evidence.weights.clip(min=1)[rows.values]).sums() <= _SHORT_WORDS
    lead = scores.max(axis=1) - _score_of(language, scores)
    is_foreign = lead > np.where(is_short, _CLEAR_LEAD_IF_SHORT, _CLEAR_LEAD)
    suspects = np.flatnonzero(is_foreign)
    best_labels = scores[suspects].argmax(axis=1)
    is_foreign[suspects] = evidence.has_real_words(suspects, best_labels, language)
    return is_foreign


def has_wrong_language(sides: Sequence[Words], languages: Sequence[str]) -> np.ndarray:
    """Say which rows have a side that is clearly not in its language or a close relative."""
    is_wrong = np.zeros(len(sides[0]), bool)
    for side, language in zip(sides, languages, strict=True):
        if can_identify(language):
            ignored, batches = _unlearnt_scripts(language), side.rows.in_batches_of(_WORDS_AT_ONCE)
            evidence = (_Evidence.of(rows, side.dictionary, ignored) for rows in batches)
            is_wrong |= np.concatenate([_are_foreign(each, language) for each in evidence])
    return is_wrong


def _row_scores(samples: Sequence[Sequence[tuple[str, str]]], side: int) -> list[np.ndarray]:
    """Return the scores of that side of each sample, in shape (rows, labels)."""
    words = Words.split(text_array([row[side][:_SAMPLE_CHARS] for each in samples for row in each]))
    scores = _Evidence.of(words.rows, words.dictionary).by_row()
    return np.split(scores, list(accumulate(map(len, samples[:-1]))))


def _leads_all(language: str, scores: np.ndarray) -> bool:
    total = scores.sum(axis=0)
    return bool(_score_of(language, total) > total[~_accepted_labels(language)].max())


def _is_mostly_swapped(lead_of_swapped: np.ndarray) -> bool:
    swapped = int(np.sum(lead_of_swapped > _CLEAR_LEAD))
    straight = int(np.sum(lead_of_swapped < -_CLEAR_LEAD))
    return swapped >= max(_MIN_SWAPPED_ROWS, _SWAPPED_PER_STRAIGHT_ROW * straight)


def are_swapped(first: Sequence[str], second: Sequence[str], languages: Sequence[str]) -> bool:
    """Say whether sample rows clearly show that the two languages are the wrong way round."""
    return any_are_swapped([(first, second)], languages)


def any_are_swapped(
    tables: Sequence[tuple[Sequence[str], Sequence[str]]], languages: Sequence[str]
) -> bool:
    """Say whether `are_swapped` holds for one of the tables. They share a call's fixed cost."""
    distinct = (list(dict.fromkeys(zip(*sides, strict=False))) for sides in tables)
    long_enough = (rows for rows in distinct if len(rows) >= _MIN_SWAPPED_ROWS)
    samples = [rows[:: -(-len(rows) // _SAMPLE_ROWS)] for rows in long_enough]
    if len(languages) != 2 or not samples:
        return False
    if are_close_relatives(*languages) or not all(map(can_identify, languages)):
        return False
    leads = [np.zeros(len(sample)) for sample in samples]
    for side, (stated, other) in enumerate((languages, languages[::-1])):
        scores = _row_scores(samples, side)
        # The other language must beat every third one too, which rules out numbers and nonsense.
        if not (left := [i for i, each in enumerate(scores) if _leads_all(other, each)]):
            return False
        samples = [samples[i] for i in left]
        leads = [
            leads[i] + (_score_of(other, scores[i]) - _score_of(stated, scores[i])) for i in left
        ]
    return any(map(_is_mostly_swapped, leads))


def language_in_place_of(lines: Sequence[str], own: str) -> str | None:
    """Return the language that most of the lines are clearly in, if it is not `own`."""
    rows = [(line, line) for line in dict.fromkeys(lines) if line.strip()][:_ROWS_OF_MANY_SIDES]
    if len(rows) < _MIN_SWAPPED_ROWS or not can_identify(own):
        return None
    [scores] = _row_scores([rows], 0)
    best = load_identifier().labels[scores.sum(axis=0).argmax()]
    if not can_identify(best):
        return None
    return best if _is_mostly_swapped(_score_of(best, scores) - _score_of(own, scores)) else None


def identify(lines: Sequence[str]) -> str | None:
    """Return the language that the lines as a whole are clearly in, if there is one."""
    rows = [(line, line) for line in dict.fromkeys(lines) if line.strip()][:_SAMPLE_ROWS]
    if not rows:
        return None
    total = _row_scores([rows], 0)[0].sum(axis=0)
    best = load_identifier().labels[total.argmax()]
    lead = total.max() - total[~_accepted_labels(best)].max()
    return best if lead > _CLEAR_LEAD and can_identify(best) else None


def other_language_of(lines: Sequence[str], own: str, others: Sequence[str]) -> str | None:
    """Return the one of `others` that most of the lines are clearly in, in place of `own`."""
    found = language_in_place_of(lines, own)
    return same_language_among(found, others) if found else None


def find_misplaced(
    sides: Sequence[Sequence[str]], languages: Sequence[str]
) -> tuple[int, str] | None:
    """Return a side that reads as another side's language, and that language.

    It counts only if that other side is misplaced too, as a rare language can be misread.
    """
    found = [other_language_of(x, own, languages) for x, own in zip(sides, languages, strict=True)]
    misplaced = ((side, each) for side, each in enumerate(found) if each)
    return next(((side, x) for side, x in misplaced if found[languages.index(x)]), None)
