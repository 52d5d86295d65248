"""Glossaries: finding their terms in a source text, and checking for them in a translation."""

from collections.abc import Mapping
from typing import NamedTuple

import regex

from seqcore.base.errors import InputError
from seqcore.text.scripts import ANY_UNSPACED
from seqcore.text.spacing import join_texts

_WORD_CHAR = rf"(?:(?!{ANY_UNSPACED})\w)"
# Terms are matched token by token. A token is a word, a mark, or a character of unspaced text.
_TOKEN = regex.compile(rf"{_WORD_CHAR}+|\S")


class Term(NamedTuple):
    """An entry of the glossary that is saved with a model."""

    source_language: str
    target_language: str
    source: str
    target: str


def is_single_word(text: str) -> bool:
    """Say whether the text is a single word, in a script that is written with spaces."""
    return bool(regex.fullmatch(f"{_WORD_CHAR}+", text))


def _pattern(term: str) -> regex.Pattern[str]:
    if term.isdecimal():  # "5km" contains the term 5, and "15" does not.
        return regex.compile(rf"(?<!\d){term}(?!\d)")
    tokens = (
        f"(?<!{_WORD_CHAR}){token}(?!{_WORD_CHAR})"
        if is_single_word(token)
        else regex.escape(token)
        for token in _TOKEN.findall(term)
    )
    # "us" is not "US", but a sentence may open with "Cat" for "cat".
    case = regex.I if term == term.lower() else 0
    return regex.compile(r"\s*".join("['’]" if each in "'’" else each for each in tokens), case)


def contains_term(text: str, term: str) -> bool:
    """Say whether the text contains the term as whole words."""
    return bool(_pattern(term).search(text))


def respell_term(text: str, written: str, term: str) -> str:
    """Replace `written`, the model's spelling of a term, by the term. Keep a sentence's capital."""

    def exact(match: regex.Match[str]) -> str:
        return match[0] if term.islower() and match[0].lower() == term else term

    if not written:  # Cleaning removed the whole term, so the model could not write it.
        return join_texts([text, term])
    text = _pattern(written).sub(exact, text, count=1)
    stray_space = rf"(?<={ANY_UNSPACED}) (?={regex.escape(term)})"
    return regex.sub(stray_space, "", text) if regex.match(ANY_UNSPACED, term) else text


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(token.replace("’", "'") for token in _TOKEN.findall(text))


def _folded(tokens: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.casefold, tokens))


class Glossary:
    """Source terms with their translations. Terms match as whole words.

    A term with capitals matches only as it is written, and any other term matches in any case.
    """

    def __init__(self, terms: Mapping[str, str]) -> None:
        is_dict = isinstance(terms, Mapping)
        if not is_dict or not all(isinstance(e, str) for pair in terms.items() for e in pair):
            raise InputError('Give the glossary as a dict of texts, such as {"cat": "chat"}.')
        self._targets: dict[tuple[str, ...], str] = {}
        for source, target in terms.items():
            if not self.key(source) or not self.key(target):
                raise InputError(f"The glossary pairs {source!r} with {target!r}. Give both terms.")
            target = " ".join(target.split())
            if self._targets.setdefault(self.key(source), target) != target:
                raise InputError(f"The glossary has two translations of {source!r}. Keep one.")
        self._longest = max(map(len, self._targets), default=0)

    @staticmethod
    def key(term: str) -> tuple[str, ...]:
        """Return the term's tokens. Two terms with equal keys are the same term."""
        return _folded(_tokens(term)) if term == term.lower() else _tokens(term)

    def targets(self, line: str) -> list[str]:
        return list(self.find(line).values())

    def find(self, line: str) -> dict[tuple[int, int], str]:
        """Return the translation of each term in the line, by its span. The longest term wins."""
        tokens, places = _tokens(line), list(_TOKEN.finditer(line))
        folded, start, terms = _folded(tokens), 0, {}
        while start < len(tokens):
            ends = range(min(start + self._longest, len(tokens)), start, -1)
            keys = (each[start:end] for end in ends for each in (tokens, folded))
            if key := next((each for each in keys if each in self._targets), ()):
                first, last = places[start], places[start + len(key) - 1]
                terms[first.start(), last.end()] = self._targets[key]
            start += len(key) or 1
        return terms
