"""Language tags as people write them: en, EN-US, en_GB, eng, English."""

from functools import cache

import iso639
from langcodes import Language

# Headers often give a language its own name, which ISO's tables lack.
_OWN_NAMES = {
    "deutsch": "de", "français": "fr", "español": "es", "italiano": "it", "português": "pt",
    "nederlands": "nl", "polski": "pl", "čeština": "cs", "svenska": "sv", "dansk": "da",
    "suomi": "fi", "magyar": "hu", "türkçe": "tr", "русский": "ru", "українська": "uk",
    "中文": "zh", "日本語": "ja", "한국어": "ko", "العربية": "ar",
}  # fmt: skip


@cache
def _codes_by_name() -> dict[str, str]:
    major = (each for each in iso639.iter_langs() if each.pt1)
    return {each.name.split(" (")[0].casefold(): each.pt1 for each in major} | _OWN_NAMES


def parse(tag: str) -> Language | None:
    tag = tag.strip().casefold()
    try:
        language = Language.get(_codes_by_name().get(tag, tag.partition("@")[0]))
    except ValueError:
        return None
    return language.prefer_macrolanguage() if language.language and language.is_valid() else None


def base_code(tag: str) -> str:
    """Return the language's own short code, without a region or script."""
    language = parse(tag)
    return str(language.language) if language else tag.casefold()


def usual_script(tag: str) -> str | None:
    """Return an ISO 15924 code, such as Latn."""
    language = parse(tag)
    return language.maximize().script if language else None


def is_surely_a_language(text: str) -> bool:
    """Three-letter codes do not count, since many short words are one."""
    text = text.strip().casefold()
    code = text.replace("_", "-").partition("-")[0]
    return text in _codes_by_name() or (len(code) == 2 and parse(text) is not None)


def closeness(wanted: str, found: str) -> int:
    """Return 2 for the same tag, 1 if one only adds a region or script, and otherwise 0."""
    if wanted.strip().casefold() == found.strip().casefold():
        return 2
    ours, theirs = parse(wanted), parse(found)
    if not ours or not theirs or ours.language != theirs.language:
        return 0
    if ours == theirs:
        return 2
    if ours.territory and theirs.territory and ours.territory != theirs.territory:
        return 0
    both_say_more = all(each.script or each.territory for each in (ours, theirs))
    return int(not both_say_more or usual_script(wanted) == usual_script(found))
