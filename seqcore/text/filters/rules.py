"""Applies the filter rules that judge each row on its own, from the cheapest to the costliest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.importing import import_function
from seqcore.text.columns import Words, matches
from seqcore.text.filters import row_measures
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.language_id import can_identify, has_wrong_language
from seqcore.text.filters.length_ratios import (
    SLACK_CHARS,
    SLACK_WORDS,
    UsualRatios,
    count_ratios,
    out_of_proportion,
)
from seqcore.text.filters.number_mismatches import numbers_differ
from seqcore.text.filters.omissions import has_omission
from seqcore.text.filters.reasons import Reason, mark_dropped
from seqcore.text.languages import are_close_relatives
from seqcore.text.scripts import language_class

_MARKUP = r"</?[A-Za-z][\w:.-]*( [^<>]*=[^<>]*)? ?/?>|<!--|&(#\d+|#x[0-9a-fA-F]+|[A-Za-z]{2,8});"
# The replacement character, or the start of a UTF-8 sequence that was read as Windows-1252.
_GARBLED = r"\x{fffd}|[ÃÂÐÑ][\x{a1}-\x{aa}\x{ac}\x{af}-\x{ba}\x{bc}-\x{bf}ŸƒœŒ‰ˆ‚€]|â€"

# Each rule yields its reason and the rows that fail it: one mask, or a mask for each side.
Verdicts = Iterator[tuple[Reason, np.ndarray | list[np.ndarray]]]


@dataclass(frozen=True)
class RuleInput:
    """The rows to judge."""

    sides: Sequence[Words]
    languages: Sequence[str]
    scores: np.ndarray | None = None
    locate: Callable[[int], str] = "row {}".format  # Names a row in an error message.
    usual_ratios: UsualRatios | None = None  # The corpus's. By default, these rows' own.


def check_rules(rules: FilterConfig, languages: Sequence[str]) -> None:
    """Refuse rules that cannot work for these languages."""
    if len(rules.scripts) not in (0, len(languages)):
        raise ConfigError("filter.scripts", f"needs {len(languages)} entries, one per language")


def language_warnings(rules: FilterConfig, languages: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each rule that cannot judge a side, because of its language."""
    for language, scripts in zip(languages, _script_classes(rules, languages), strict=True):
        if rules.min_script_share and not scripts:
            yield (
                f'The script of "{language}" is not known, so filter.min_script_share drops '
                "nothing on that side. To check it, set filter.scripts."
            )
        if rules.drop_wrong_language and not can_identify(language):
            yield (
                f'The language identifier does not know "{language}", so '
                "filter.drop_wrong_language drops nothing on that side."
            )


def _script_classes(rules: FilterConfig, languages: Sequence[str]) -> list[str]:
    """Return a character class for each side. It is empty where the script is not known."""
    return rules.script_classes or list(map(language_class, languages))


def _usual_ratios(rows: RuleInput, rules: FilterConfig) -> UsualRatios:
    if not rules.needs_usual_ratios or len(rows.sides) != 2:
        return UsualRatios()
    return rows.usual_ratios or UsualRatios.of(count_ratios(rows.sides))


def _length_rules(sides: Sequence[Words], rules: FilterConfig, usual: UsualRatios) -> Verdicts:
    words = np.stack(list(map(row_measures.length_in_words, sides)))
    chars = np.stack(list(map(row_measures.length_in_chars, sides)))
    yield Reason.TOO_SHORT, words < rules.min_words
    yield Reason.TOO_LONG, (words > rules.max_words) | (chars > rules.max_chars)
    yield Reason.RATIO, out_of_proportion(words, usual.words, rules.max_word_ratio, SLACK_WORDS)
    if limit := rules.max_char_ratio:
        letters = np.stack(list(map(row_measures.alphabetic_length, sides)))
        yield Reason.RATIO, out_of_proportion(letters, usual.chars, limit, SLACK_CHARS)
    if limit := rules.max_word_chars:
        yield Reason.LONG_WORD, [row_measures.count_long_words(side, limit) > 0 for side in sides]


def _are_copies(rows: RuleInput, limit: float) -> np.ndarray:
    """Find copies. Close relatives share most words, so between them only a whole copy counts."""
    share, (source, target) = row_measures.copied_share(*rows.sides), rows.languages
    return share == 1 if source != target and are_close_relatives(source, target) else share > limit


def _content_rules(rows: RuleInput, rules: FilterConfig) -> Verdicts:
    sides = rows.sides
    if rules.drop_garbled:
        is_garbled = [row_measures.count_matching_words(side, _GARBLED) > 0 for side in sides]
        yield Reason.GARBLED, is_garbled
    if rules.min_letter_share:
        yield Reason.LETTERS, [row_measures.letter_share(s) < rules.min_letter_share for s in sides]
    if rules.min_script_share:
        for side, scripts in zip(sides, _script_classes(rules, rows.languages), strict=True):
            if scripts:
                share = row_measures.script_share(side, scripts)
                yield Reason.SCRIPT, share < rules.min_script_share
    if rules.max_copied_share < 1 and len(sides) == 2:
        yield Reason.COPY, _are_copies(rows, rules.max_copied_share)
    if rules.drop_markup:
        yield Reason.MARKUP, [matches(side.text(), _MARKUP) for side in sides]
    if rules.drop_keyword_lists:
        yield Reason.KEYWORDS, row_measures.are_keyword_lists(sides)
    if rules.max_repeats:
        repeats = [row_measures.has_repetition(side, rules.max_repeats) for side in sides]
        yield Reason.REPETITION, repeats
    if rules.drop_matching:
        yield Reason.PATTERN, [matches(side.text(), rules.drop_matching) for side in sides]
    if rules.min_score is not None and rows.scores is not None:
        yield Reason.SCORE, ~(rows.scores >= rules.min_score)  # A missing score is NaN, and fails.


def _apply_user_function(path: str, rows: RuleInput, reasons: np.ndarray) -> None:
    keeps, kept = import_function(path), np.flatnonzero(reasons == Reason.KEPT)
    texts = (side.take(kept).text().to_pylist() for side in rows.sides)
    for row, *text in zip(kept.tolist(), *texts, strict=True):
        try:
            reasons[row] = Reason.KEPT if keeps(*text) else Reason.FUNCTION
        except Exception as error:
            raise InputError(
                f"{rows.locate(row)}: {path} failed: {type(error).__name__}: {error}. It gets one "
                "text per side, and must return whether to keep the row."
            ) from error


def apply_rules(rows: RuleInput, rules: FilterConfig, reasons: np.ndarray) -> None:
    """Mark in `reasons` each row that breaks a rule."""
    usual, languages = _usual_ratios(rows, rules), rows.languages
    for reason, fails in (*_length_rules(rows.sides, rules, usual), *_content_rules(rows, rules)):
        for fails_on_side in np.atleast_2d(fails):
            mark_dropped(reasons, fails_on_side, reason)

    def apply_to_kept(reason: Reason, fails: Callable[[list[Words]], np.ndarray]) -> None:
        kept = np.flatnonzero(reasons == Reason.KEPT)
        reasons[kept[fails([side.take(kept) for side in rows.sides])]] = reason

    # The remaining rules are costly, so each sees only the rows that are still kept.
    if rules.drop_number_mismatches and len(languages) == 2:
        apply_to_kept(Reason.NUMBERS, lambda sides: numbers_differ(sides, languages))
    if rules.drop_wrong_language:
        apply_to_kept(Reason.WRONG_LANGUAGE, lambda sides: has_wrong_language(sides, languages))
    if rules.drop_omissions and len(languages) == 2:
        apply_to_kept(Reason.OMISSION, lambda sides: has_omission(sides, languages, usual))
    if rules.function:
        _apply_user_function(rules.function, rows, reasons)
