"""The table of writing systems, by which filters measure text and metrics split it."""

from collections.abc import Iterable
from dataclasses import dataclass

from seqcore.text.languages import script_codes


@dataclass(frozen=True)
class Script:
    name: str  # Unicode's name for it, as in \p{Latin}.
    # For a script that is written without spaces, how many characters make an average word.
    chars_per_word: int | None = None
    # How many letters of an alphabet carry about as much meaning as one character.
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
# ISO 15924 codes that stand for a mix or a variant of the scripts above.
_MADE_OF = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Hrkt": ("Hira", "Kana"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang", "Hani"),
}


def script_class(names: Iterable[str]) -> str:
    """Return the inside of a regular expression's character class for scripts such as "Han"."""
    return "".join(rf"\p{{{name.title()}}}" for name in names)


def _classes_by(trait: str, usual: int | None) -> dict[int, str]:
    """Group the scripts by a field of `Script`. Return a class for each value but the usual one."""
    classes: dict[int, str] = {}
    for script in SCRIPTS.values():
        if (value := getattr(script, trait)) != usual:
            classes[value] = classes.get(value, "") + script_class([script.name])
    return classes


CLASSES_BY_CHARS_PER_WORD = _classes_by("chars_per_word", None)
CLASSES_BY_LETTERS_PER_CHAR = _classes_by("letters_per_char", 1)
ANY_UNSPACED = f"[{''.join(CLASSES_BY_CHARS_PER_WORD.values())}]"


def scripts_of(language: str) -> list[Script]:
    """Return the scripts that the language is written in, the most usual first, if known."""
    parts = (part for code in script_codes(language) for part in _MADE_OF.get(code, (code,)))
    return [SCRIPTS[code] for code in dict.fromkeys(parts) if code in SCRIPTS]


def language_class(language: str) -> str:
    """Return the `script_class` of the language's scripts. It is empty if they are not known."""
    return script_class(script.name for script in scripts_of(language))


def is_unspaced(language: str) -> bool:
    """Say whether the language is usually written without spaces between its words."""
    return any(script.chars_per_word for script in scripts_of(language)[:1])
