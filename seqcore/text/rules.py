"""The rules that judge each row on its own, the cheapest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.errors import ConfigError, InputError
from seqcore.importing import import_function
from seqcore.text import identify, measures
from seqcore.text.filters import FilterConfig, Reason, mark
from seqcore.text.scripts import character_class, script_class, scripts_of
from seqcore.text.words import Words

_MARKUP = r"</?[A-Za-z][\w:.-]*( [^<>]*=[^<>]*)? ?/?>|<!--|&(#\d+|#x[0-9a-fA-F]+|[A-Za-z]{2,8});"
# Added to both lengths, or "Thanks!" could not become "Je vous remercie !".
_SLACK_WORDS, _SLACK_CHARS = 1, 10


@dataclass(frozen=True)
class Rows:
    sides: Sequence[Words]
    languages: Sequence[str]
    scores: np.ndarray | None = None
    place: Callable[[int], str] = "row {}".format  # For an error's message.


def check_rules(rules: FilterConfig, languages: Sequence[str]) -> None:
    """Refuse rules that cannot work for these languages."""
    if len(rules.scripts) not in (0, len(languages)):
        raise ConfigError("filter.scripts", f"needs {len(languages)} entries, one per language")


def _script_classes(rules: FilterConfig, languages: Sequence[str]) -> list[str]:
    """Return a character class for each side. It is empty where the script is not known."""
    named = list(map(script_class, rules.scripts))
    return named or [character_class(scripts_of(language)) for language in languages]


def _on_any_side(sides: Sequence[Words], fails: Callable[[Words], np.ndarray]) -> np.ndarray:
    failing: np.ndarray = np.any(list(map(fails, sides)), axis=0)
    return failing


def _out_of_proportion(lengths: np.ndarray, most: float, slack: int) -> np.ndarray:
    failing: np.ndarray = lengths.max(axis=0) + slack > most * (lengths.min(axis=0) + slack)
    return failing


def _lengths(sides: Sequence[Words], rules: FilterConfig) -> Iterator[tuple[Reason, np.ndarray]]:
    words = np.stack(list(map(measures.length_in_words, sides)))
    chars = np.stack(list(map(measures.length_in_chars, sides)))
    yield Reason.TOO_SHORT, words.min(axis=0) < rules.min_words
    yield Reason.TOO_LONG, words.max(axis=0) > rules.max_words
    yield Reason.TOO_LONG, chars.max(axis=0) > rules.max_chars
    yield Reason.RATIO, _out_of_proportion(words, rules.max_word_ratio, _SLACK_WORDS)
    if rules.max_char_ratio:
        lengths = np.stack(list(map(measures.length_as_if_alphabetic, sides)))
        yield Reason.RATIO, _out_of_proportion(lengths, rules.max_char_ratio, _SLACK_CHARS)
    if most := rules.max_word_chars:
        yield Reason.LONG_WORD, _on_any_side(sides, lambda s: measures.words_longer_than(s, most))


def _content(rows: Rows, rules: FilterConfig) -> Iterator[tuple[Reason, np.ndarray]]:
    sides = rows.sides
    if least := rules.min_letter_share:
        yield Reason.LETTERS, _on_any_side(sides, lambda s: measures.letter_share(s) < least)
    if rules.min_script_share:
        for side, scripts in zip(sides, _script_classes(rules, rows.languages), strict=True):
            if scripts:
                yield Reason.SCRIPT, measures.script_share(side, scripts) < rules.min_script_share
    if rules.max_copied_share < 1 and len(sides) == 2:
        yield Reason.COPY, measures.copied_share(*sides) > rules.max_copied_share
    if rules.drop_number_mismatches and len(sides) == 2:
        yield Reason.NUMBERS, measures.digits_differ(sides)
    if rules.drop_markup:
        yield Reason.MARKUP, _on_any_side(sides, lambda s: measures.matches(s.text(), _MARKUP))
    if times := rules.max_repeats:
        yield Reason.REPETITION, _on_any_side(sides, lambda s: measures.repeats_over(s, times))
    if pattern := rules.drop_matching:
        yield Reason.PATTERN, _on_any_side(sides, lambda s: measures.matches(s.text(), pattern))
    if rules.min_score is not None and rows.scores is not None:
        yield Reason.SCORE, ~(rows.scores >= rules.min_score)  # A row with no number fails.


def _ask(path: str, rows: Rows, reasons: np.ndarray) -> None:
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


def apply_rules(rows: Rows, rules: FilterConfig, reasons: np.ndarray) -> None:
    """Mark in `reasons` each row that breaks a rule."""
    for reason, failing in (*_lengths(rows.sides, rules), *_content(rows, rules)):
        mark(reasons, failing, reason)
    if rules.drop_wrong_language:
        for side, language in zip(rows.sides, rows.languages, strict=True):
            left = np.flatnonzero(reasons == Reason.KEPT)
            is_foreign = identify.in_another_language(side.take(left), language)
            reasons[left[is_foreign]] = Reason.WRONG_LANGUAGE
    if rules.function:
        _ask(rules.function, rows, reasons)
