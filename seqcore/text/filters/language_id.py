"""Whether text is in the language that it should be in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.filters.langid_model import load_identifier, sum_rows
from seqcore.text.filters.measures import length_of_each_word, matches
from seqcore.text.languages import are_close_relatives, is_same_language, script_codes
from seqcore.text.scripts import ANY_UNSPACED, character_class, scripts_of
from seqcore.text.words import Words, text_array

# These are log odds. A word counts only so much against a language, and a row needs more than
# that to be foreign, so one loanword never drops it. docs/benchmarks.md says how they were chosen.
_MOST_FROM_A_WORD = 10
_CLEAR_LEAD = 15
# Two names or terms are all that many an interface string has, so a short row needs a third word.
_SHORT_ROW_WORDS, _CLEAR_LEAD_IF_SHORT = 4, 2 * _MOST_FROM_A_WORD + 1
# Real words nearly fit their language. Made-up words and codes fall further short of any one.
_MOST_MISFIT = 3.5
# Placeholders, paths, addresses and numbers do not match this, and count for nothing.
_PLAIN_WORD = rf"^\pP*[\pL\pM][\pL\pM\p{{Cf}}'’-]*\pP*$|{ANY_UNSPACED}"
_NOT_A_LANGUAGE = "zxx"
_WORDS_AT_ONCE = 1_000_000  # Each distinct one takes 600 bytes.

_SAMPLE_ROWS, _SAMPLE_CHARS = 500, 500
_FEWEST_SWAPPED_ROWS = 10
_SWAPPED_PER_STRAIGHT_ROW = 4


@cache
def _accepted_labels(language: str) -> np.ndarray:
    """Return a mask of the identifier's labels: the language's own, and its close relatives'."""
    return np.array([are_close_relatives(language, each) for each in load_identifier().labels])


@cache
def _unlearnt_scripts(language: str) -> str:
    """Return a character class of the language's scripts that the identifier has not learnt.

    It has one label for each script that it knows a language in, and the usual ones come first.
    """
    labels = [each for each in load_identifier().labels if is_same_language(language, each)]
    learnt = {
        script
        for label in labels
        for code in script_codes(label)[: len(labels)]
        for script in scripts_of(f"{label}-{code}")
    }
    return character_class(each for each in scripts_of(language) if each not in learnt)


def can_identify(language: str) -> bool:
    if not (scripts := scripts_of(language)):
        return False
    return _unlearnt_scripts(language) != character_class(scripts)


@dataclass(frozen=True)
class _Evidence:
    """What each word of some rows says of their language."""

    rows: Ragged  # Of indexes into the arrays below.
    # (words, labels): how much less likely a word is under each label than under its best one.
    scores: np.ndarray
    weights: np.ndarray  # How many words each counts as.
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
        np.maximum(scores, -_MOST_FROM_A_WORD * weights[:, None].astype(np.float32), out=scores)
        renumbered = rows.with_values((np.cumsum(is_used) - 1)[rows.values])
        return cls(renumbered, scores, weights, matches(words, r"^\pP*\p{Lu}"))

    def by_row(self) -> np.ndarray:
        """Return each row's log likelihood under each label, in shape (rows, labels)."""
        return sum_rows(self.rows, self.scores)

    def fit(self, rows: np.ndarray, labels: np.ndarray, language: str) -> np.ndarray:
        """Say which of the rows have words that fit either the row's label or the language.

        Names fit no language, and are left aside.
        """
        words = self.rows.take(rows)
        under_label = self.scores[words.values, np.repeat(labels, words.lengths)]
        best = np.maximum(under_label, _score_of(language, self.scores)[words.values])
        excess = (-best - _MOST_MISFIT * self.weights[words.values]) * ~self.may_be_name[
            words.values
        ]
        return np.bincount(np.repeat(np.arange(len(rows)), words.lengths), excess, len(rows)) <= 0


def _score_of(language: str, scores: np.ndarray) -> np.ndarray:
    best: np.ndarray = scores[..., _accepted_labels(language)].max(axis=-1)
    return best


def _are_foreign(evidence: _Evidence, language: str) -> np.ndarray:
    scores, rows = evidence.by_row(), evidence.rows
    is_short = (
        rows.with_values(evidence.weights.clip(min=1)[rows.values]).sums() <= _SHORT_ROW_WORDS
    )
    lead = scores.max(axis=1) - _score_of(language, scores)
    is_foreign: np.ndarray = lead > np.where(is_short, _CLEAR_LEAD_IF_SHORT, _CLEAR_LEAD)
    suspects = np.flatnonzero(is_foreign)
    is_foreign[suspects] = evidence.fit(suspects, scores[suspects].argmax(axis=1), language)
    return is_foreign


def in_another_language(side: Words, language: str) -> np.ndarray:
    """Say which rows are clearly in a language that is not this one or a close relative.

    No row is, if the language cannot be identified.
    """
    if not can_identify(language):
        return np.zeros(len(side), bool)
    ignored, runs = _unlearnt_scripts(language), side.rows.in_runs(_WORDS_AT_ONCE)
    evidence = (_Evidence.of(rows, side.dictionary, ignored) for rows in runs)
    return np.concatenate([_are_foreign(each, language) for each in evidence])


def are_swapped(first: Sequence[str], second: Sequence[str], languages: Sequence[str]) -> bool:
    """Say whether sample rows clearly have the second language first, and the first second."""
    distinct = list(dict.fromkeys(zip(first, second, strict=False)))
    if len(languages) != 2 or len(distinct) < _FEWEST_SWAPPED_ROWS:
        return False
    if are_close_relatives(*languages) or not all(map(can_identify, languages)):
        return False
    sample = distinct[:: -(-len(distinct) // _SAMPLE_ROWS)]
    lead_of_swapped = np.zeros(len(sample))
    for index, (stated, other) in enumerate((languages, languages[::-1])):
        side = Words.split(text_array([row[index][:_SAMPLE_CHARS] for row in sample]))
        scores = _Evidence.of(side.rows, side.dictionary).by_row()
        # Numbers and made-up words are no more like the other language than like any third one.
        total = scores.sum(axis=0)
        if _score_of(other, total) <= total[~_accepted_labels(other)].max():
            return False
        lead_of_swapped += _score_of(other, scores) - _score_of(stated, scores)
    swapped = int(np.sum(lead_of_swapped > _CLEAR_LEAD))
    straight = int(np.sum(lead_of_swapped < -_CLEAR_LEAD))
    return swapped >= max(_FEWEST_SWAPPED_ROWS, _SWAPPED_PER_STRAIGHT_ROW * straight)
