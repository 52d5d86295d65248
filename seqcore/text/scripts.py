"""The one table of scripts. Filters count and check text by it, and scores split text by it."""

from collections.abc import Iterable
from dataclasses import dataclass

from seqcore.text.languages import script_codes


@dataclass(frozen=True)
class Script:
    name: str  # Unicode's, as in \p{Latin}.
    # For a script that is written without spaces, how many characters make an average word.
    chars_per_word: int | None = None
    # One character says about as much as this many letters of an alphabet.
    letters_per_char: int = 1


_ALPHABETS = {
    "Adlm": "Adlam", "Arab": "Arabic", "Armn": "Armenian", "Beng": "Bengali",
    "Cakm": "Chakma", "Cans": "Canadian_Aboriginal", "Cher": "Cherokee", "Copt": "Coptic",
    "Cyrl": "Cyrillic", "Deva": "Devanagari", "Geor": "Georgian", "Grek": "Greek",
    "Gujr": "Gujarati", "Guru": "Gurmukhi", "Hebr": "Hebrew", "Knda": "Kannada", "Latn": "Latin",
    "Lisu": "Lisu", "Mlym": "Malayalam", "Mong": "Mongolian", "Mtei": "Meetei_Mayek",
    "Nkoo": "Nko", "Olck": "Ol_Chiki", "Orya": "Oriya", "Rohg": "Hanifi_Rohingya",
    "Sinh": "Sinhala", "Syrc": "Syriac", "Taml": "Tamil", "Telu": "Telugu", "Tfng": "Tifinagh",
    "Thaa": "Thaana", "Vaii": "Vai",
}  # fmt: skip
_UNSPACED_ALPHABETS = {
    "Bali": "Balinese", "Java": "Javanese", "Khmr": "Khmer", "Lana": "Tai_Tham", "Laoo": "Lao",
    "Mymr": "Myanmar", "Tale": "Tai_Le", "Talu": "New_Tai_Lue", "Tavt": "Tai_Viet",
    "Thai": "Thai", "Tibt": "Tibetan",
}  # fmt: skip
# By ISO 15924 code.
SCRIPTS = {
    **{code: Script(name) for code, name in _ALPHABETS.items()},
    **{code: Script(name, chars_per_word=5) for code, name in _UNSPACED_ALPHABETS.items()},
    "Ethi": Script("Ethiopic", letters_per_char=2),
    "Hang": Script("Hangul", letters_per_char=2),
    "Hani": Script("Han", chars_per_word=2, letters_per_char=3),
    "Hira": Script("Hiragana", chars_per_word=2, letters_per_char=2),
    "Kana": Script("Katakana", chars_per_word=2, letters_per_char=2),
    "Yiii": Script("Yi", chars_per_word=2, letters_per_char=3),
}
# Codes that stand for a mix or a style of the scripts above.
_MADE_OF = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Hrkt": ("Hira", "Kana"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang", "Hani"),
}


def script_class(names: str) -> str:
    """Return "Han Hiragana" as the inside of a regular expression's character class."""
    return "".join(rf"\p{{{name.title()}}}" for name in names.split())


def character_class(scripts: Iterable[Script]) -> str:
    return "".join(script_class(each.name) for each in scripts)


def _classes_by(trait: str, usual: int | None) -> dict[int, str]:
    """Return a character class for each value of a trait, other than the usual one."""
    classes: dict[int, str] = {}
    for script in SCRIPTS.values():
        if (value := getattr(script, trait)) != usual:
            classes[value] = classes.get(value, "") + script_class(script.name)
    return classes


CLASSES_BY_CHARS_PER_WORD = _classes_by("chars_per_word", None)
CLASSES_BY_LETTERS_PER_CHAR = _classes_by("letters_per_char", 1)
ANY_UNSPACED = f"[{''.join(CLASSES_BY_CHARS_PER_WORD.values())}]"


def scripts_of(language: str) -> list[Script]:
    """Return the scripts that the language is written in, the most usual first, if known."""
    parts = (part for code in script_codes(language) for part in _MADE_OF.get(code, (code,)))
    return [SCRIPTS[code] for code in dict.fromkeys(parts) if code in SCRIPTS]


def is_unspaced(language: str) -> bool:
    """Say whether the language is usually written without spaces between its words."""
    return any(script.chars_per_word for script in scripts_of(language)[:1])
