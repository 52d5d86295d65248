"""Parsing a column's name, such as `text_en`, `Source (de-DE)` or `target_lang`."""

import re
from dataclasses import dataclass
from functools import lru_cache

from seqcore.text.languages import base_code, closeness, is_surely_a_language

LONGEST_NAME = 100
_MAX_WORDS = 6

_SIDE_WORDS = {
    "source": 0, "src": 0, "original": 0,
    "target": 1, "tgt": 1, "trg": 1, "translation": 1, "translated": 1,
}  # fmt: skip
_LANGUAGE_SIDE_WORDS = {
    "source": 0, "src": 0, "from": 0, "sl": 0, "1": 0,
    "target": 1, "tgt": 1, "trg": 1, "to": 1, "tl": 1, "dest": 1, "2": 1,
}  # fmt: skip
_TEXT_WORDS = set(
    "text texte texto testo tekst satz sentence sent segment seg string phrase term word "  # noqa: SIM905
    "content version side in".split()
)
_LANGUAGE_WORDS = {"lang", "language", "locale", "sprache", "langue", "idioma"}
# A column with one of these words in its name holds metadata, not text.
_METADATA_WORDS = set(
    "id idx index no nr num number key url uri link domain score date time hash label class "  # noqa: SIM905
    "category comment note context code file path count length len author user status license "
    "quality type".split()
)
# These words may name a side, but only a language beside them tells which side.
_UNSURE_SIDE_WORDS = set(
    "quelle ziel quelltext zieltext ausgangstext übersetzung cible traduction origen destino "  # noqa: SIM905
    "input output reference ref col column".split()
)
_OTHER_WORDS = set(
    "question answer prompt response title body summary review tweet message sentiment rating "  # noqa: SIM905
    "star topic intent".split()
)
_HEADER_WORDS = _OTHER_WORDS.union(
    _SIDE_WORDS, _TEXT_WORDS, _LANGUAGE_WORDS, _METADATA_WORDS, _UNSURE_SIDE_WORDS
)

_PROSE = re.compile(r'[,;!?"|\t]|\.$|://')
_WORD_BREAK = re.compile(r"[\s_.:/#*()\[\]-]+|(?<=[a-z])(?=[A-Z\d])")
_RUN_TOGETHER = re.compile(r"^(source|src|target|tgt|trg)(lang|language|text)$")
_GERMAN_ENDING = re.compile(r"(?<=sch)e[rs]?$")  # As in "Englischer Satz".
_IN_BRACKETS = re.compile(r"[(\[](.*)[)\]]")
_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-([a-z]{2}|\d{3}))?")


def fits_any(tag: str, languages: tuple[str, ...]) -> bool:
    return len(tag) < LONGEST_NAME and any(closeness(each, tag) for each in languages)


def is_language(text: str, languages: tuple[str, ...]) -> bool:
    """Say whether the text names a job's or a major language. Rare codes are often just words."""
    if len(text) >= LONGEST_NAME:
        return False
    is_long_code = _TAG.fullmatch(text.casefold().replace("_", "-")) and len(text) > 2
    if is_surely_a_language(text) or (is_long_code and len(base_code(text)) == 2):
        return True
    return text not in ("label", "tags", "text") and fits_any(text, languages)


@dataclass(frozen=True)
class ColumnName:
    language: str | None = None
    words: tuple[str, ...] = ()  # The other words of the name, in lower case and singular.

    @property
    def side(self) -> int | None:
        """0 for the source and 1 for the target."""
        return _sole({_SIDE_WORDS[word] for word in self.words if word in _SIDE_WORDS})

    @property
    def is_metadata(self) -> bool:
        return self.is_language_field or not _METADATA_WORDS.isdisjoint(self.words)

    @property
    def is_language_field(self) -> bool:
        return not self.language and not _LANGUAGE_WORDS.isdisjoint(self.words)

    @property
    def side_of_language(self) -> int | None:
        """For a column of language codes, the side whose language it gives."""
        return _sole({_LANGUAGE_SIDE_WORDS[w] for w in self.words if w in _LANGUAGE_SIDE_WORDS})

    @property
    def stem(self) -> tuple[str, ...]:
        """The words that name neither a side nor a language, such as `title` in `title_en`."""
        usual = (
            _SIDE_WORDS,
            _TEXT_WORDS,
            _LANGUAGE_WORDS,
            _UNSURE_SIDE_WORDS if self.language else (),
        )
        return tuple(word for word in self.words if not any(word in each for each in usual))

    @property
    def may_be_a_side(self) -> bool:
        has_words = self.words and not self.stem
        return bool(self.language or has_words) and not self.is_metadata

    @property
    def is_usual(self) -> bool:
        """Whether the name has only words that are common in headers."""
        words = [word for word in self.words if not word.isdecimal()]
        return bool(words or self.language) and _HEADER_WORDS.issuperset(words)


def _sole(sides: set[int]) -> int | None:
    return min(sides) if len(sides) == 1 else None


def _words(text: str) -> list[str]:
    parts = (part.casefold() for part in _WORD_BREAK.split(text) if part)
    words = (word for part in parts for word in _RUN_TOGETHER.sub(r"\1 \2", part).split())
    return [word[:-1] if word[-1] == "s" and word[:-1] in _HEADER_WORDS else word for word in words]


def _language_among(words: list[str], languages: tuple[str, ...]) -> tuple[str | None, list[str]]:
    """Return the longest run of words that is a language, and the other words."""
    for length in (3, 2, 1):
        for start in range(len(words) - length + 1):
            run = words[start : start + length]
            if any(len(word) > 2 and word in _HEADER_WORDS for word in run):
                continue
            tag = code if _TAG.fullmatch(code := "-".join(run)) else " ".join(run)
            tag = _GERMAN_ENDING.sub("", tag)
            is_plain_word = tag in ("id", "in", "no", "to") and not fits_any(tag, languages)
            if not is_plain_word and is_language(tag, languages):
                return tag, words[:start] + words[start + length :]
    return None, words


@lru_cache(4096)
def parse_name(cell: str, languages: tuple[str, ...]) -> ColumnName:
    """Parse a header's cell. Prose gives an empty name. `languages` are the job's."""
    text = cell.strip()
    if len(text) >= LONGEST_NAME or _PROSE.search(text) or len(words := _words(text)) > _MAX_WORDS:
        return ColumnName()
    if len(words) > 1 and _HEADER_WORDS.isdisjoint(words) and is_surely_a_language(text):
        return ColumnName(text)
    language, others = _language_among(words, languages)
    if not language:
        return ColumnName(None, tuple(words))
    # Drop words that only qualify the language, as in "German (Germany)" and "German (de-DE)".
    remarks = _words(" ".join(_IN_BRACKETS.findall(text)))
    kept = (w for w in others if w in _HEADER_WORDS or not (w in remarks or closeness(language, w)))
    name = ColumnName(language, tuple(kept))
    # Among ordinary words, as in "pomme de terre", a short code is just another word.
    is_in_a_phrase = " " in text and len(language) <= 3 and not name.is_usual
    if is_in_a_phrase and language.upper() not in text and f"({language})" not in text:
        return ColumnName(None, tuple(words))
    return name
