"""Applies the filter rules that judge each row on its own, from the cheapest to the costliest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.importing import import_function
from seqcore.text.codes.matching import mismatches_by_row, without_codes
from seqcore.text.columns import Words, matches
from seqcore.text.filters import row_measures
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.language_id import can_identify, has_wrong_language
from seqcore.text.filters.length_ratios import (
    SLACK_CHARS,
    SLACK_WORDS,
    UsualRatios,
    count_ratios,
    levelled,
    out_of_proportion,
)
from seqcore.text.filters.number_mismatches import unmatched_numbers
from seqcore.text.filters.omissions import find_omissions
from seqcore.text.filters.reasons import Reason, mark_dropped
from seqcore.text.languages import are_close_relatives
from seqcore.text.scripts import language_class

_MARKUP = r"</?[A-Za-z][\w:.-]*( [^<>]*=[^<>]*)? ?/?>|<!--|&(#\d+|#x[0-9a-fA-F]+|[A-Za-z]{2,8});"
# The replacement character, or the start of a UTF-8 sequence that was read as Windows-1252.
_GARBLED = r"\x{fffd}|[ÃÂÐÑ][\x{a1}-\x{aa}\x{ac}\x{af}-\x{ba}\x{bc}-\x{bf}ŸƒœŒ‰ˆ‚€]|â€"


class Verdict(NamedTuple):
    """What one rule finds."""

    reason: Reason
    key: str  # The key of [filter] that sets the rule.
    fails: np.ndarray | list[np.ndarray]  # A mask of the rows, or one for each side.
    # What was measured or found, in the same shape. It is computed only to explain a verdict.
    values: Callable[[], Any] | None = None

    @property
    def failing_rows(self) -> np.ndarray:
        return np.asarray(np.atleast_2d(self.fails).any(axis=0))


Verdicts = Iterator[Verdict]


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


def _ratio_rule(key: str, lengths: np.ndarray, usual: float, limit: float, slack: int) -> Verdict:
    """The longer side is the one that breaks it."""
    scaled = levelled(lengths, usual) + slack
    fails = out_of_proportion(lengths, usual, limit, slack) & (scaled >= scaled[::-1])
    return Verdict(Reason.RATIO, key, fails, lambda: scaled / scaled[::-1])


def _length_rules(sides: Sequence[Words], rules: FilterConfig, usual: UsualRatios) -> Verdicts:
    words = np.stack(list(map(row_measures.length_in_words, sides)))
    chars = np.stack(list(map(row_measures.length_in_chars, sides)))
    yield Verdict(Reason.TOO_SHORT, "min_words", words < rules.min_words, lambda: words)
    yield Verdict(Reason.TOO_LONG, "max_words", words > rules.max_words, lambda: words)
    yield Verdict(Reason.TOO_LONG, "max_chars", chars > rules.max_chars, lambda: chars)
    yield _ratio_rule("max_word_ratio", words, usual.words, rules.max_word_ratio, SLACK_WORDS)
    if limit := rules.max_char_ratio:
        letters = np.stack(list(map(row_measures.alphabetic_length, sides)))
        yield _ratio_rule("max_char_ratio", letters, usual.chars, limit, SLACK_CHARS)
    if limit := rules.max_word_chars:
        is_long = [row_measures.count_long_words(side, limit) > 0 for side in sides]
        longest = map(row_measures.longest_word, sides)
        yield Verdict(Reason.LONG_WORD, "max_word_chars", is_long, lambda: list(longest))


def _copy_rule(rows: RuleInput, limit: float) -> Verdict:
    """Find copies. Close relatives share most words, so between them only a whole copy counts."""
    share, (source, target) = row_measures.copied_share(*rows.sides), rows.languages
    are_relatives = source != target and are_close_relatives(source, target)
    fails = [np.zeros(len(share), bool), share == 1 if are_relatives else share > limit]
    return Verdict(Reason.COPY, "max_copied_share", fails, lambda: [share, share])


def _first_matches(sides: Sequence[Words], pattern: str) -> list[list[str]]:
    found = (pc.replace_substring_regex(x.text(), f"^.*?({pattern}).*$", r"\1") for x in sides)
    return [each.to_pylist() for each in found]


def _pattern_rule(reason: Reason, key: str, sides: Sequence[Words], pattern: str) -> Verdict:
    fails = [matches(side.text(), pattern) for side in sides]
    return Verdict(reason, key, fails, partial(_first_matches, sides, pattern))


def _share_rule(reason: Reason, key: str, shares: Sequence[np.ndarray], least: float) -> Verdict:
    return Verdict(reason, key, [each < least for each in shares], lambda: shares)


def _code_rule(sides: Sequence[Words]) -> Verdict:
    found = mismatches_by_row(sides)
    return Verdict(Reason.CODES, "drop_code_mismatches", found != "", lambda: found)


def _words_alone(rows: RuleInput, rules: FilterConfig) -> RuleInput:
    """Where one rule judges the codes, the rules of language see only the words around them."""
    return (
        replace(rows, sides=list(map(without_codes, rows.sides)))
        if rules.drop_code_mismatches
        else rows
    )


def _content_rules(whole: RuleInput, rows: RuleInput, rules: FilterConfig) -> Verdicts:
    sides = rows.sides
    if rules.drop_garbled:
        is_garbled = [row_measures.count_matching_words(side, _GARBLED) > 0 for side in sides]
        found = partial(_first_matches, sides, _GARBLED)
        yield Verdict(Reason.GARBLED, "drop_garbled", is_garbled, found)
    if least := rules.min_letter_share:
        shares = list(map(row_measures.letter_share, sides))
        yield _share_rule(Reason.LETTERS, "min_letter_share", shares, least)
    if least := rules.min_script_share:
        shares = [
            row_measures.script_share(side, scripts) if scripts else np.ones(len(side))
            for side, scripts in zip(sides, _script_classes(rules, rows.languages), strict=True)
        ]
        yield _share_rule(Reason.SCRIPT, "min_script_share", shares, least)
    if rules.max_copied_share < 1 and len(sides) == 2:
        yield _copy_rule(rows, rules.max_copied_share)
    if rules.drop_markup:
        yield _pattern_rule(Reason.MARKUP, "drop_markup", whole.sides, _MARKUP)
    if rules.drop_keyword_lists:
        yield Verdict(Reason.KEYWORDS, "drop_keyword_lists", row_measures.are_keyword_lists(sides))
    if rules.max_repeats:
        repeats = [row_measures.has_repetition(side, rules.max_repeats) for side in sides]
        yield Verdict(Reason.REPETITION, "max_repeats", repeats)
    if rules.drop_matching:
        yield _pattern_rule(Reason.PATTERN, "drop_matching", whole.sides, rules.drop_matching)
    if rules.min_score is not None and (scores := rows.scores) is not None:
        is_low = ~(scores >= rules.min_score)  # A missing score is NaN, and fails.
        yield Verdict(Reason.SCORE, "min_score", is_low, lambda: scores)


def _cheap_rules(
    whole: RuleInput, rows: RuleInput, rules: FilterConfig, usual: UsualRatios
) -> Verdicts:
    if rules.drop_code_mismatches and len(whole.sides) == 2:
        yield _code_rule(whole.sides)
    yield from _length_rules(rows.sides, rules, usual)
    yield from _content_rules(whole, rows, rules)


def _costly_rules(
    languages: Sequence[str], rules: FilterConfig, usual: UsualRatios
) -> Iterator[Callable[[Sequence[Words]], Verdict]]:
    def numbers(sides: Sequence[Words]) -> Verdict:
        found = unmatched_numbers(sides, languages)
        return Verdict(Reason.NUMBERS, "drop_number_mismatches", found != "", lambda: found)

    def language(sides: Sequence[Words]) -> Verdict:
        is_wrong = [has_wrong_language([x], [own]) for x, own in zip(sides, languages, strict=True)]
        return Verdict(Reason.WRONG_LANGUAGE, "drop_wrong_language", is_wrong)

    def omission(sides: Sequence[Words]) -> Verdict:
        signs = find_omissions(sides, languages, usual)
        return Verdict(Reason.OMISSION, "drop_omissions", signs != "", lambda: signs)

    if rules.drop_number_mismatches and len(languages) == 2:
        yield numbers
    if rules.drop_wrong_language:
        yield language
    if rules.drop_omissions and len(languages) == 2:
        yield omission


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


def apply_rules(whole: RuleInput, rules: FilterConfig, reasons: np.ndarray) -> None:
    """Mark in `reasons` each row that breaks a rule."""
    rows, usual = _words_alone(whole, rules), _usual_ratios(whole, rules)
    for verdict in _cheap_rules(whole, rows, rules, usual):
        mark_dropped(reasons, verdict.failing_rows, verdict.reason)
    for judge in _costly_rules(rows.languages, rules, usual):  # Each sees only the rows still kept.
        kept = np.flatnonzero(reasons == Reason.KEPT)
        verdict = judge([side.take(kept) for side in rows.sides])
        reasons[kept[verdict.failing_rows]] = verdict.reason
    if rules.function:
        _apply_user_function(rules.function, whole, reasons)


def all_verdicts(whole: RuleInput, rules: FilterConfig) -> Verdicts:
    """Yield the verdict of each rule but the user's function on all of the rows, in order."""
    rows, usual = _words_alone(whole, rules), _usual_ratios(whole, rules)
    yield from _cheap_rules(whole, rows, rules, usual)
    yield from (judge(rows.sides) for judge in _costly_rules(rows.languages, rules, usual))
