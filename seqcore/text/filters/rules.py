"""The rules that judge each row on its own, the cheapest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.importing import import_function
from seqcore.text.filters import language_id, measures
from seqcore.text.filters.config import FilterConfig, Reason, mark
from seqcore.text.filters.length_ratios import (
    SLACK_CHARS,
    SLACK_WORDS,
    UsualRatios,
    count_ratios,
    out_of_proportion,
)
from seqcore.text.filters.numerals import numbers_differ
from seqcore.text.filters.omissions import has_omission
from seqcore.text.languages import are_close_relatives
from seqcore.text.scripts import character_class, script_class, scripts_of
from seqcore.text.words import Words

_MARKUP = r"</?[A-Za-z][\w:.-]*( [^<>]*=[^<>]*)? ?/?>|<!--|&(#\d+|#x[0-9a-fA-F]+|[A-Za-z]{2,8});"
# The replacement character, or the start of a UTF-8 sequence that was read as Windows-1252.
_GARBLED = r"\x{fffd}|[ÃÂÐÑ][\x{a1}-\x{aa}\x{ac}\x{af}-\x{ba}\x{bc}-\x{bf}ŸƒœŒ‰ˆ‚€]|â€"


@dataclass(frozen=True)
class RuleInput:
    sides: Sequence[Words]
    languages: Sequence[str]
    scores: np.ndarray | None = None
    place: Callable[[int], str] = "row {}".format  # For an error's message.
    usual_ratios: UsualRatios | None = None  # Of the corpus, if these rows are only a part of it.


def check_rules(rules: FilterConfig, languages: Sequence[str]) -> None:
    """Refuse rules that cannot work for these languages."""
    if len(rules.scripts) not in (0, len(languages)):
        raise ConfigError("filter.scripts", f"needs {len(languages)} entries, one per language")


def unjudged(rules: FilterConfig, languages: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each rule that will pass every row of a side, for its language."""
    for language, scripts in zip(languages, _script_classes(rules, languages), strict=True):
        if rules.min_script_share and not scripts:
            yield (
                f'The script of "{language}" is not known, so filter.min_script_share drops '
                "nothing on that side. To check it, set filter.scripts."
            )
        if rules.drop_wrong_language and not language_id.can_identify(language):
            yield (
                f'The language identifier does not know "{language}", so '
                "filter.drop_wrong_language drops nothing on that side."
            )


def _script_classes(rules: FilterConfig, languages: Sequence[str]) -> list[str]:
    """Return a character class for each side. It is empty where the script is not known."""
    named = list(map(script_class, rules.scripts))
    return named or [character_class(scripts_of(language)) for language in languages]


def _on_any_side(sides: Sequence[Words], fails: Callable[[Words], np.ndarray]) -> np.ndarray:
    failing: np.ndarray = np.any(list(map(fails, sides)), axis=0)
    return failing


def _usual_ratios(rows: RuleInput, rules: FilterConfig) -> UsualRatios:
    if not rules.needs_usual_ratios or len(rows.sides) != 2:
        return UsualRatios()
    return rows.usual_ratios or UsualRatios.of(count_ratios(rows.sides))


def _lengths(
    sides: Sequence[Words], rules: FilterConfig, usual: UsualRatios
) -> Iterator[tuple[Reason, np.ndarray]]:
    words = np.stack(list(map(measures.length_in_words, sides)))
    chars = np.stack(list(map(measures.length_in_chars, sides)))
    yield Reason.TOO_SHORT, words.min(axis=0) < rules.min_words
    yield Reason.TOO_LONG, words.max(axis=0) > rules.max_words
    yield Reason.TOO_LONG, chars.max(axis=0) > rules.max_chars
    yield Reason.RATIO, out_of_proportion(words, usual.words, rules.max_word_ratio, SLACK_WORDS)
    if rules.max_char_ratio:
        lengths = np.stack(list(map(measures.length_as_if_alphabetic, sides)))
        yield (
            Reason.RATIO,
            out_of_proportion(lengths, usual.chars, rules.max_char_ratio, SLACK_CHARS),
        )
    if most := rules.max_word_chars:
        yield Reason.LONG_WORD, _on_any_side(sides, lambda s: measures.words_longer_than(s, most))


def _are_copies(rows: RuleInput, most: float) -> np.ndarray:
    """Close relatives rightly share most words, so between them only a whole copy counts."""
    share, (source, target) = measures.copied_share(*rows.sides), rows.languages
    return share == 1 if source != target and are_close_relatives(source, target) else share > most


def _content(rows: RuleInput, rules: FilterConfig) -> Iterator[tuple[Reason, np.ndarray]]:
    sides = rows.sides
    if rules.drop_garbled:
        yield (
            Reason.GARBLED,
            _on_any_side(sides, lambda s: measures.count_words_like(s, _GARBLED) > 0),
        )
    if least := rules.min_letter_share:
        yield Reason.LETTERS, _on_any_side(sides, lambda s: measures.letter_share(s) < least)
    if rules.min_script_share:
        for side, scripts in zip(sides, _script_classes(rules, rows.languages), strict=True):
            if scripts:
                yield Reason.SCRIPT, measures.script_share(side, scripts) < rules.min_script_share
    if rules.max_copied_share < 1 and len(sides) == 2:
        yield Reason.COPY, _are_copies(rows, rules.max_copied_share)
    if rules.drop_markup:
        yield Reason.MARKUP, _on_any_side(sides, lambda s: measures.matches(s.text(), _MARKUP))
    if rules.drop_keyword_lists:
        yield Reason.KEYWORDS, measures.are_keyword_lists(sides)
    if times := rules.max_repeats:
        yield Reason.REPETITION, _on_any_side(sides, lambda s: measures.repeats_over(s, times))
    if pattern := rules.drop_matching:
        yield Reason.PATTERN, _on_any_side(sides, lambda s: measures.matches(s.text(), pattern))
    if rules.min_score is not None and rows.scores is not None:
        yield Reason.SCORE, ~(rows.scores >= rules.min_score)  # A row with no number fails.


def _costly(
    languages: Sequence[str], rules: FilterConfig, usual: UsualRatios
) -> Iterator[tuple[Reason, Callable[[Sequence[Words]], np.ndarray]]]:
    """Yield the rules that see only the rows which are still kept."""
    if rules.drop_number_mismatches and len(languages) == 2:
        yield Reason.NUMBERS, lambda sides: numbers_differ(sides, languages)
    if rules.drop_wrong_language:
        yield (
            Reason.WRONG_LANGUAGE,
            lambda sides: np.any(
                list(map(language_id.in_another_language, sides, languages)), axis=0
            ),
        )
    if rules.drop_omissions and len(languages) == 2:
        yield Reason.OMISSION, lambda sides: has_omission(sides, languages, usual)


def _ask(path: str, rows: RuleInput, reasons: np.ndarray) -> None:
    keeps, left = import_function(path), np.flatnonzero(reasons == Reason.KEPT)
    texts = (side.take(left).text().to_pylist() for side in rows.sides)
    for row, *text in zip(left.tolist(), *texts, strict=True):
        try:
            verdict = bool(keeps(*text))
        except Exception as error:
            raise InputError(
                f"{rows.place(row)}: {path} failed: {type(error).__name__}: {error}. It gets one "
                "text per side, and must return whether to keep the row."
            ) from error
        reasons[row] = Reason.KEPT if verdict else Reason.FUNCTION


def apply_rules(rows: RuleInput, rules: FilterConfig, reasons: np.ndarray) -> None:
    """Mark in `reasons` each row that breaks a rule."""
    usual = _usual_ratios(rows, rules)
    for reason, failing in (*_lengths(rows.sides, rules, usual), *_content(rows, rules)):
        mark(reasons, failing, reason)
    for reason, fails in _costly(rows.languages, rules, usual):
        left = np.flatnonzero(reasons == Reason.KEPT)
        reasons[left[fails([side.take(left) for side in rows.sides])]] = reason
    if rules.function:
        _ask(rules.function, rows, reasons)
