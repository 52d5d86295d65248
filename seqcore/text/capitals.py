"""Puts text in capitals into the ordinary case that a model knows, and its translation back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import regex

from seqcore.text.codes.marks import MARK, Marks
from seqcore.text.codes.syntax import Code, Kind
from seqcore.text.languages import base_code

# Returns how unusual each spelling is to a model, in nats, and its number of tokens.
Costs = Callable[[Sequence[str]], list[tuple[float, int]]]

MAY_HAVE_CAPITALS = regex.compile(r"\p{Lu}\p{Lu}")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_SHOUTED = r"\p{Lu}[\p{Lu}\p{M}ß]*+(?:['’-]\p{Lu}++)*+"
# FILE_NAME, `NULL` and A4 are names, whatever their letters spell.
_RUN = regex.compile(
    rf"""(?<![^\s"“„«(]){_SHOUTED}(?:,? {_SHOUTED})*(?![^\s.,:;!?"”“»)])(?!\.\w)"""
)
_SENTENCE_START = regex.compile(r"(?:^|[.!?]\s)[\s\p{P}]*$")
_DOTTED_I_LANGUAGES = ("tr", "az", "crh", "kk", "tt")
_NOUN_CAPITAL_LANGUAGES = ("de", "lb", "gsw")
_MARGIN = 2.0  # In nats. A word leaves its language's usual case only for a far likelier spelling.
_LEAST_LETTERS = 4  # A shorter run among ordinary words is likely to be an abbreviation.
_OPENING, _CLOSING = Code("", Kind.OPENING), Code("", Kind.CLOSING)


def is_in_capitals(text: str) -> bool:
    """Say whether no letter is small, and most are capitals. "NHKのニュースです" has too few."""
    if regex.search(r"(?!ß)\p{Ll}", text) or not MAY_HAVE_CAPITALS.search(text):
        return False
    return len(regex.findall(r"\p{Lu}", text)) > 2 * len(regex.findall(r"\p{Lo}", text))


def in_capitals(text: str, language: str) -> str:
    """ß becomes the capital ẞ, and not SS, which would make one word of Maße and Masse."""
    code = base_code(language)
    text = text.replace("i", "İ") if code in _DOTTED_I_LANGUAGES else text
    text = text.replace("ß", "ẞ").upper().replace("<UNK>", "<unk>")
    return text.translate(str.maketrans("ΆΈΉΊΌΎΏ", "ΑΕΗΙΟΥΩ")) if code == "el" else text


def with_runs_in_capitals(text: str, marks: Marks, language: str) -> str:
    """Undo `Recaser.runs` in a translation."""
    for mark in marks.within(text):
        if marks[mark] is _OPENING and marks.partners[mark] in text:
            start, end = text.index(mark), text.index(marks.partners[mark])
            text = text[:start] + in_capitals(text[start:end], language) + text[end:]
    return text


@dataclass(frozen=True)
class Recaser:
    language: str
    costs: Costs

    def _spellings(self, word: str) -> dict[str, float]:
        """Return the ways to write a word, each with its handicap."""
        code = base_code(self.language)
        small = (word.replace("I", "ı") if code in _DOTTED_I_LANGUAGES else word).replace("İ", "i")
        forms = [small.lower()]
        if code == "de":
            forms += [regex.sub("ss(?!.*ss)", "ß", forms[0]), forms[0].replace("ss", "ß", 1)]
        name = 0 if code in _NOUN_CAPITAL_LANGUAGES else _MARGIN
        titles = {word[0] + form[1:]: name for form in forms}
        return {word: _MARGIN} | titles | dict.fromkeys(forms, 0.0)

    def _ordinary(self, word: str) -> tuple[str, float, int]:
        """Return the likeliest spelling, what it saves, and its number of tokens."""
        handicaps = self._spellings(word)
        costs = dict(zip(handicaps, self.costs(list(handicaps)), strict=True))
        best = min(costs, key=lambda form: costs[form][0] + handicaps[form])
        return best, costs[word][0] - costs[best][0], costs[best][1]

    def is_common(self, word: str) -> bool:
        """Say whether the model knows the word well, in some case."""
        return self._ordinary(word)[2] <= 1 + len(word) // 7

    def recased(
        self, text: str, is_sentence: bool = True, kept: Collection[str] = ()
    ) -> str | None:
        """Return a text in capitals in ordinary case, or None if the model knows it as it is.

        The words of `kept` stay as they are.
        """
        found = {word: self._ordinary(word) for word in _WORD.findall(text) if word not in kept}
        if sum(saving for _, saving, _ in found.values()) <= _MARGIN * len(found):
            return None

        def ordinary(match: regex.Match[str]) -> str:
            word, before = match[0], text[max(match.start() - 8, 0) : match.start()]
            if word in kept:
                return word
            best = found[word][0]
            if regex.search(r"\p{L}['’]$", before) and len(word) < 3:  # As in "MAN'S".
                return word.lower()
            is_first = _SENTENCE_START.search(before) and (is_sentence or match.start())
            return word[0] + best[1:] if is_first else best

        return _WORD.sub(ordinary, text)

    def as_fragment(self, translation: str, source: str) -> str:
        """Take back the capital and full stop that a model gives to what is not a sentence."""
        if not regex.search(r"\p{P}$", source):
            translation = translation.removesuffix(".").removesuffix("。")
        first = _WORD.match(translation)
        if not (first and source[:1].islower() and first[0].istitle()) or first[0] in source:
            return translation
        # The first word of a sentence is counted with its capital, which makes that form common.
        (small, _), (capital, _) = self.costs([first[0].lower(), first[0]])
        return (
            translation[0].lower() + translation[1:] if small <= capital + _MARGIN else translation
        )

    def runs(self, text: str, marks: Marks, kept: Collection[str] = ()) -> str:
        """Recase the runs of capitals among ordinary words, and put each between two marks.

        Only words that the model knows well count, so that names such as UNESCO stay as they are.
        """

        def recase(run: regex.Match[str]) -> str:
            words = _WORD.findall(run[0])
            if sum(map(len, words)) < _LEAST_LETTERS:
                return run[0]
            is_sentence = bool(_SENTENCE_START.search(regex.sub(MARK, "", text[: run.start()])))
            are_known = list(map(self.is_common, words))
            if 2 * sum(are_known) <= len(words) or not (
                new := self.recased(run[0], is_sentence, kept)
            ):
                return run[0]
            marks.pair(opening := marks.add(_OPENING), closing := marks.add(_CLOSING))
            return opening + new + closing

        return _RUN.sub(recase, text)
