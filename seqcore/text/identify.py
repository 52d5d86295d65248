"""Whether text is in the language and script that it should be in."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pycld2

from seqcore.errors import ConfigError
from seqcore.text.languages import base_code, usual_script

# ISO 15924 codes as Unicode's script names.
_SCRIPTS = {
    "Arab": "Arabic", "Armn": "Armenian", "Beng": "Bengali", "Cyrl": "Cyrillic",
    "Deva": "Devanagari", "Ethi": "Ethiopic", "Geor": "Georgian", "Grek": "Greek",
    "Gujr": "Gujarati", "Guru": "Gurmukhi", "Hans": "Han", "Hant": "Han", "Hebr": "Hebrew",
    "Jpan": "Han Hiragana Katakana", "Khmr": "Khmer", "Knda": "Kannada", "Kore": "Hangul Han",
    "Laoo": "Lao", "Latn": "Latin", "Mlym": "Malayalam", "Mymr": "Myanmar", "Orya": "Oriya",
    "Sinh": "Sinhala", "Taml": "Tamil", "Telu": "Telugu", "Thaa": "Thaana", "Thai": "Thai",
    "Tibt": "Tibetan",
}  # fmt: skip
# CLD2 refuses Unicode's non-characters.
_NOT_TEXT = r"[^\p{L}\p{M}\p{N}\p{P}\p{S} ]"
_CLD2_NAMES = {"nb": "no"}


def scripts_of(language: str) -> str:
    if not (names := _SCRIPTS.get(usual_script(language) or "")):
        raise ConfigError(
            "filter.scripts",
            f'is needed, since the script of "{language}" is not known. Name one for each side.',
        )
    return names


@cache
def _code(detected: str) -> str:
    return base_code(detected)


def identifiable_code(language: str) -> str:
    code = _CLD2_NAMES.get(base_code(language), base_code(language))
    known = (each for name, each in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES)
    if code not in map(_code, known):
        raise ConfigError(
            "filter.drop_wrong_language",
            f'is true, but CLD2 cannot identify "{language}". Use a code such as "de", or false.',
        )
    return code


def in_another_language(texts: pa.Array, language: str) -> np.ndarray:
    """Text that is too short to tell, or that is partly in the language, passes."""
    code = identifiable_code(language)

    def is_foreign(text: str) -> bool:
        is_sure, _, guesses = pycld2.detect(text, isPlainText=True)
        return bool(is_sure) and all(_code(guess[1]) != code for guess in guesses)

    plain = pc.replace_substring_regex(texts, _NOT_TEXT, " ").to_pylist()
    return np.fromiter(map(is_foreign, plain), bool, len(plain))
