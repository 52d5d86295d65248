"""From raw lines to clean words. Training data and a model's input both pass through here."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.words import Words, text_array

_SPACES = r"[\p{Z}\t-\r\x1c-\x1f\x{85}]"
# Besides controls: the BOM, zero-width space, word joiner and soft hyphen. Zero-width joiners
# and non-joiners stay, because Persian, Indic scripts and emoji are spelled with them.
_INVISIBLE = r"[\p{Cc}\x{feff}\x{200b}\x{2060}\x{ad}]"


@dataclass(frozen=True, kw_only=True)
class CleanConfig:
    lowercase: bool = False


def clean(lines: pa.Array, config: CleanConfig) -> Words:
    """Return each line's words. Joined by single spaces, they are its cleaned text."""
    words = Words.split(lines)
    spellings = pc.replace_substring_regex(words.dictionary, _SPACES, " ")
    spellings = pc.replace_substring_regex(spellings, _INVISIBLE, "")
    if config.lowercase:
        # Arrow's own kernel misses Unicode's special cases, such as the Greek final sigma.
        spellings = text_array(list(map(str.lower, spellings.to_pylist())))
    return words.replace(Words.split(spellings))
