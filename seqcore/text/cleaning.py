"""From raw lines to clean words. Training data and a model's input both pass through here."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from html.entities import html5
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.words import Words, text_array

_SPACES = r"[\p{Z}\t-\r\x1c-\x1f\x{85}]"
# Besides controls: the BOM, zero-width space, word joiner and soft hyphen. Zero-width joiners
# and non-joiners stay, because Persian, Indic scripts and emoji are spelled with them.
_INVISIBLE = r"[\p{Cc}\x{feff}\x{200b}\x{2060}\x{ad}]"
NOT_LETTERS = r"[^\p{L}\p{M}]+"
JOINERS = "\u200c\u200d"
# A joiner that follows no letter, as inside an emoji, goes with the characters before it.
_BETWEEN_WORDS = rf"(?:^[{JOINERS}]|[^\p{{L}}\p{{M}}{JOINERS}])[^\p{{L}}\p{{M}}]*"
# The semicolon is required, or "?a=1&copy=2" would gain a copyright sign.
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w+;)")


@dataclass(frozen=True, kw_only=True)
class CleanConfig:
    html_entities: bool = False
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    lowercase: bool = False
    letters_only: bool = False
    split_at_joiners: bool = False  # For `letters_only`. Some stored models were trained so.


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    return html.unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"&{name}")


def _each(change: Callable[[str], str], spellings: pa.Array) -> pa.Array:
    return text_array(list(map(change, spellings.to_pylist())))


def _lowered(spellings: pa.Array) -> pa.Array:
    """Arrow's own kernel misses Unicode's special cases, such as the Greek final sigma."""
    if not len(spellings):
        return spellings
    as_one_list = pa.LargeListArray.from_arrays([0, len(spellings)], spellings)
    joined = pc.binary_join(as_one_list, text_array(["\n"]))[0].as_py()
    return pc.split_pattern(text_array([joined.lower()]), "\n").flatten()


def _made_printable(spellings: pa.Array) -> pa.Array:
    """The patterns are slow, so they see only the few spellings that they could change."""
    is_odd = pc.invert(pc.utf8_is_printable(spellings))
    spaced = pc.replace_substring_regex(spellings.filter(is_odd), _SPACES, " ")
    return pc.replace_with_mask(
        spellings, is_odd, pc.replace_substring_regex(spaced, _INVISIBLE, "")
    )


def _cleaned(spellings: pa.Array, config: CleanConfig) -> Words:
    """Return the words that each spelling becomes."""
    if config.html_entities:
        spellings = _each(partial(_ENTITY.sub, _character), spellings)
    spellings = _made_printable(spellings)
    if config.normalize:
        spellings = _each(partial(unicodedata.normalize, config.normalize), spellings)
    if config.lowercase:
        spellings = _lowered(spellings)
    if config.letters_only:
        between = NOT_LETTERS if config.split_at_joiners else _BETWEEN_WORDS
        spellings = pc.replace_substring_regex(spellings, between, " ")
    return Words.split(spellings)


def clean(lines: pa.Array, config: CleanConfig) -> Words:
    """Return each line's words. Joined by single spaces, they are its cleaned text."""
    words = Words.split(lines)
    return words.replace(_cleaned(words.dictionary, config))


def clean_each_word(lines: pa.Array, config: CleanConfig) -> Words:
    """Clean words that have tags. Where one would split or vanish, "_" keeps it a single word."""
    words = Words.split(lines)
    joined = _cleaned(words.dictionary, config).text("_")
    return words.replace(Words.split(pc.if_else(pc.equal(joined, ""), "_", joined)))


def clean_labels(labels: Sequence[str]) -> list[str]:
    """A job's [clean] table is for its texts. A label only loses stray spaces and controls."""
    cleaned: list[str] = clean(text_array(labels), CleanConfig()).text().to_pylist()
    return cleaned
