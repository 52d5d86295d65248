"""Reads and compares language tags and names: en, EN-US, en_GB, eng_Latn, sr@latin, Englisch.

Tags, names and each language's scripts come from Unicode's CLDR, through langcodes.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from xml.etree import ElementTree

from langcodes import Language
from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES
from language_data.names import load_trie, normalize_name
from language_data.util import data_filename

# A POSIX locale, as gettext has them: sr_RS.UTF-8@latin.
_LOCALE = re.compile(r"(?P<tag>[^.@]*)(\.(utf|iso)[\w-]+)?(@(?P<modifier>\w+))?")
_QUALIFIED_NAME = re.compile(r"(?P<name>[^()]+?)\s*\((?P<qualifiers>[^()]+)\)")
# Nearly all text that is tagged as Norwegian is Bokmål.
_SAME_LANGUAGE = {"nb": "no"}
# A sentence is often spelled alike in the languages of a group, so no identifier can be sure which
# it is in. The members of a macrolanguage, such as Arabic or Chinese, are a group too.
_CLOSE_RELATIVES = (
    {"bs", "hr", "sr"},
    {"id", "ms"},
    {"nso", "st", "tn"},
    {"nd", "nr", "ss", "xh", "zu"},
    {"rn", "rw"},
)
# NLLB tags Korean as Hangul and CLDR as Hangul with Han. Nastaliq is a style of Arabic.
_SAME_SCRIPT = {"Hang": "Kore", "Aran": "Arab"}
# The languages that a table's header is most likely written in.
_HEADER_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "ru", "zh", "ja", "ko", "ar")


@cache
def _names(kind: str, written_in: str) -> Mapping[str, list[bytes]]:
    path = data_filename(f"trie/{written_in}/name_to_{kind}.marisa")
    return load_trie(path) if Path(path).exists() else {}


def _code_named(kind: str, name: str, written_in: str = "und") -> str | None:
    """Return the code for exactly this name. langcodes' search would accept "German sentence"."""
    # A name's undecodable bytes arrive as surrogates, which the trie cannot look up.
    codes = _names(kind, written_in).get(normalize_name(name.encode(errors="replace").decode()))
    return codes[0].decode() if codes else None


@cache
def _cldr_scripts() -> dict[str, tuple[str, ...]]:
    """Return the scripts in everyday use for each language that CLDR describes."""
    entries = ElementTree.parse(data_filename("supplementalData.xml")).iterfind("languageData/*")
    return {
        each.attrib["type"]: tuple(each.attrib["scripts"].split())
        for each in entries
        if "scripts" in each.attrib and "alt" not in each.attrib
    }


def _from_tag(text: str) -> Language | None:
    if not (locale := _LOCALE.fullmatch(text)):
        return None
    try:
        language = Language.get(locale["tag"])
    except ValueError:
        return None
    if not (language.language or "").isalpha() or not language.is_valid():
        return None
    if not (modifier := locale["modifier"]):
        return language
    # KDE joins a dialect to the script, as in sr@ijekavianlatin.
    script = _code_named("script", "latin" if modifier.endswith("latin") else modifier, "en")
    return language.update_dict({"script": script} if script else {"private": f"x-{modifier}"})


def _from_name(name: str) -> Language | None:
    """Read a widely written language's name. Those of small languages are often ordinary words."""
    name = name.strip()
    if name.isascii() and len(name) <= 3:
        code = _code_named("language", name, "en") if len(name) == 3 else None
    else:
        code = _code_named("language", name, "en") or _code_named("language", name)
    if not code:
        return None
    language = Language.get(code).prefer_macrolanguage()
    is_widely_written = len(str(language.language)) == 2 or language.language in ("fil", "yue")
    return language if is_widely_written else None


def _from_qualified_name(text: str) -> Language | None:
    """Read "German (Austria)", "English (US)" or "Serbian (Latin, Serbia)"."""
    parts = _QUALIFIED_NAME.fullmatch(text)
    if not parts or not (language := _from_name(parts["name"])):
        return None
    for qualifier in map(str.strip, parts["qualifiers"].split(",")):
        region = qualifier.upper() if len(qualifier) == 2 and qualifier.isascii() else None
        if territory := _code_named("territory", qualifier) or region:
            language = language.update_dict({"territory": territory})
        elif script := _code_named("script", qualifier):
            language = language.update_dict({"script": script})
        else:
            return None
    return language if language.is_valid() else None


@lru_cache(maxsize=4096)
def parse(tag: str) -> Language | None:
    """Return the language that a tag or name stands for, or None if there is none."""
    text = tag.strip().casefold()
    language = _from_tag(text) or _from_name(text) or _from_qualified_name(text)
    if not language:
        return None
    if script := _SAME_SCRIPT.get(language.script or ""):
        language = language.update_dict({"script": script})
    return language.prefer_macrolanguage()


def base_code(tag: str) -> str:
    """Return the language's own short code, without a region or script."""
    language = parse(tag)
    return str(language.language) if language else tag.casefold()


def macrolanguage(tag: str) -> str:
    """Return the macrolanguage's code, such as ar for Egyptian Arabic, or else the tag's."""
    code = base_code(tag)
    return str(MACROLANGUAGES.get(code, code))


def is_same_language(one: str, other: str) -> bool:
    """Say whether two tags name the same language, whatever their regions and scripts."""
    return len({_SAME_LANGUAGE.get(code, code) for code in map(base_code, (one, other))}) == 1


def same_language_among(tag: str, others: Sequence[str]) -> str | None:
    """Return the first of `others` that names the same language as `tag`."""
    return next((each for each in others if is_same_language(each, tag)), None)


def are_close_relatives(one: str, other: str) -> bool:
    """Say whether two tags name the same language, or two that are hard to tell apart."""
    codes = {base_code(one), base_code(other)}
    is_one_group = any(codes <= group for group in _CLOSE_RELATIVES)
    return is_one_group or macrolanguage(one) == macrolanguage(other)


def script_codes(tag: str) -> tuple[str, ...]:
    """Return the ISO 15924 codes of the scripts that text with this tag may be in.

    The most usual comes first. There are none for a language that CLDR does not describe.
    """
    if not (language := parse(tag)):
        return ()
    if language.script:
        return (language.script,)
    for code in (base_code(tag), macrolanguage(tag)):
        scripts = _cldr_scripts().get(code, ())
        if code in LIKELY_SUBTAGS:
            usual = Language.make(code, territory=language.territory).maximize().script
            scripts = (str(usual), *scripts)
        if scripts:
            return tuple(dict.fromkeys(scripts))
    return ()


def is_surely_a_language(text: str) -> bool:
    """Say whether the text, such as a column's name, can only be meant as a language.

    This is stricter than `parse`. Many short words are also three-letter codes, and "Ireland" or
    "Denis" is a language's name in some small language.
    """
    text = text.strip().casefold()
    if not (language := parse(text)):
        return False
    if _from_tag(text) and (len(re.split("[-_@.]", text)[0]) == 2 or language.script):
        return True
    name = text.partition("(")[0]
    written_in = (*_HEADER_LANGUAGES, str(language.language))
    return bool(_from_name(name)) and any(_code_named("language", name, w) for w in written_in)


def closeness(wanted: str, found: str) -> int:
    """Return 2 for the same tag, 0 for tags that conflict, and otherwise 1.

    Tags score 1 if one only adds a region or script to the other, and so do "no" and "nb".
    """
    if wanted.strip().casefold() == found.strip().casefold():
        return 2
    first, second = parse(wanted), parse(found)
    if not first or not second or not is_same_language(wanted, found):
        return 0
    if first == second:
        return 2
    if first.territory and second.territory and first.territory != second.territory:
        return 0
    are_qualified = all(each.script or each.territory for each in (first, second))
    return int(not are_qualified or script_codes(wanted)[:1] == script_codes(found)[:1])


def best_fits(wanted: str, tags: Sequence[str]) -> list[int]:
    """Return the indices of the tags that fit `wanted` best. For "no", no-NO wins over nb-NO."""
    fits = [(closeness(wanted, tag), base_code(tag) == base_code(wanted)) for tag in tags]
    best = max(fits, default=None)
    return [index for index, fit in enumerate(fits) if fit == best and fit[0]]
