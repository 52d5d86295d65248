"""Finds a number that a text writes in words, using CLDR's number words and month names."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import regex

from seqcore.text.languages import base_code, is_same_language
from seqcore.text.scripts import ANY_UNSPACED, language_class

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

# Words that imply a number. Only English has such a list, since it is one side of most corpora.
_ENGLISH_IDIOMS = {
    2: "twice both double couple pair half",
    3: "thrice triple trio",
    4: "quarter",
    5: "half",
    10: "decade teen",
    12: "dozen noon midday midnight",
    14: "fortnight",
    15: "quarter fortnight",
    24: "midnight",
    30: "half",
    100: "century",
}
_ROMAN = re.compile(r"(?<![A-Za-z])(X{0,3})(IX|IV|V?I{0,3})(?![A-Z])")
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_NUMBER_SIGN = regex.compile(r"[\p{No}\p{Nl}]")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_UNSPACED = regex.compile(ANY_UNSPACED)
# Endings change with case and gender, so only a word's stem is looked for.
_MIN_STEM_CHARS, _MAX_ENDING_CHARS = 4, 2
_MAX_NUMBER = 10**12


@cache
def _engines(language: str) -> list["RbnfEngine"]:
    """Return the spelling rules of the language and its variants, such as Belgian French."""
    from unicode_rbnf import RbnfEngine

    locales = RbnfEngine.get_supported_languages()
    engines = [RbnfEngine.for_language(e) for e in locales if is_same_language(language, e)]
    in_its_script = regex.compile(f"[{language_class(language)}\0]")
    return [each for each in engines if in_its_script.search(each.format_number(3).text)]


@cache
def has_number_words(language: str) -> bool:
    """Say whether number words are known. Only official languages are spelled regularly enough."""
    from babel.core import get_global

    is_official = any(
        usage["official_status"] in ("official", "de_facto_official")
        and is_same_language(language, code)
        for languages in get_global("territory_languages").values()
        for code, usage in languages.items()
    )
    return is_official and bool(_engines(language))


def _names(number: int, language: str) -> list[str]:
    from unicode_rbnf import FormatPurpose
    from unicode_rbnf.engine import RbnfError

    names: list[str] = []
    for engine in _engines(language):
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
            # Few languages have rules for every purpose, and some rules fail for some numbers.
            with suppress(RbnfError, ValueError, RecursionError):
                names += engine.format_number(number, purpose).text_by_ruleset.values()
    return names


def _month_names(number: int, language: str) -> list[str]:
    from babel import Locale, localedata

    if not 1 <= number <= 12 or not localedata.exists(code := base_code(language)):
        return []
    months = Locale.parse(code).months
    names = [months[use][width][number] for use in months for width in ("wide", "abbreviated")]
    return [name for name in names if not re.search(r"\d", name)]


def _stem_pattern(word: str) -> str:
    """Return a pattern for a word's stem. A short word only matches at the start of a word."""
    if len(word) < _MIN_STEM_CHARS and not _UNSPACED.match(word):
        return rf"(?<![^\W\d]){word}"
    return word[: max(_MIN_STEM_CHARS, len(word) - _MAX_ENDING_CHARS)]


@lru_cache(maxsize=20_000)
def _pattern(number: int, language: str) -> re.Pattern[str] | None:
    names = [*_names(number, language), *_month_names(number, language)]
    if base_code(language) == "en":
        names += _ENGLISH_IDIOMS.get(number, "").split()
    longest_words = {max(_WORD.findall(name.casefold()), key=len, default="") for name in names}
    stems = sorted(set(map(_stem_pattern, longest_words - {""})))
    return re.compile("|".join(stems)) if stems else None


def _numbers_in_sign(sign: str) -> set[float]:
    """Return 8 for Ⅷ, and for ¾ both 3 and 4."""
    parts = re.findall(r"\d+", unicodedata.normalize("NFKC", sign))
    return {unicodedata.numeric(sign, 0), *map(int, parts)}


def spells_out(text: str, number: int, language: str) -> bool:
    """Say whether the text seems to have the number as a word, month, sign or Roman numeral."""
    if number > _MAX_NUMBER:
        return False
    if (pattern := _pattern(number, language)) and pattern.search(text.casefold()):
        return True
    if any(number in _numbers_in_sign(each) for each in _NUMBER_SIGN.findall(text)):
        return True
    tens, units = divmod(number, 10)
    return 0 < number < 40 and ("X" * tens, _ROMAN_UNITS[units]) in _ROMAN.findall(text)
