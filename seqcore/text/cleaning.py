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

from seqcore.base.errors import ConfigError
from seqcore.text.columns import Words, text_array

_SPACES = r"[\p{Z}\t-\r\x1c-\x1f\x{85}]"
_NO_BREAK = r"\x{a0}\x{202f}\x{2007}"
_BREAKING_SPACES = (
    r"[\t-\r\x1c-\x1f\x{85}\x{1680}"
    r"\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}]"
)
# A no-break space counts only where it holds two words together.
_LOOSE_NO_BREAK = rf"(?:^| )[ {_NO_BREAK}]+|[{_NO_BREAK}]+(?: [ {_NO_BREAK}]*|$)"
# Control characters, the BOM, zero-width space, word joiner and soft hyphen. Zero-width joiners
# and non-joiners are not here, because Persian, Indic scripts and emoji are spelled with them.
_INVISIBLE = r"[\p{Cc}\x{feff}\x{200b}\x{2060}\x{ad}]"
NO_BREAK = re.compile("[\u00a0\u202f\u2007]+")
NOT_LETTERS = r"[^\p{L}\p{M}]+"
JOINERS = "\u200c\u200d"
# A run of non-letters. It includes any joiner that follows no letter, such as one inside an emoji.
_BETWEEN_WORDS = rf"(?:^[{JOINERS}]|[^\p{{L}}\p{{M}}{JOINERS}])[^\p{{L}}\p{{M}}]*"
# The semicolon is required, or "?a=1&copy=2" would gain a copyright sign.
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w+;)")


@dataclass(frozen=True, kw_only=True)
class CleanConfig:
    html_entities: bool = False
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    lowercase: bool = False
    letters_only: bool = False
    keep_no_break_spaces: bool = False
    split_at_joiners: bool = False  # `letters_only` cuts at joiners. Some stored models need this.

    def __post_init__(self) -> None:
        if self.keep_no_break_spaces and (self.letters_only or self.normalize in ("NFKC", "NFKD")):
            other = "letters_only" if self.letters_only else f'normalize = "{self.normalize}"'
            raise ConfigError("keep_no_break_spaces", f"is undone by {other}; use one of the two")


def _decode_entity(entity: re.Match[str]) -> str:
    name = entity[1]
    return html.unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"&{name}")


def _map_strings(change: Callable[[str], str], spellings: pa.Array) -> pa.Array:
    return text_array(list(map(change, spellings.to_pylist())))


def _lowercase(spellings: pa.Array) -> pa.Array:
    """Leave only ASCII to Arrow, since it misses special cases such as the Greek final sigma."""
    is_other = pc.invert(pc.string_is_ascii(spellings))
    lowered = _map_strings(str.lower, spellings.filter(is_other))
    return pc.replace_with_mask(pc.ascii_lower(spellings), is_other, lowered)


def _make_printable(spellings: pa.Array, keeps_no_break: bool) -> pa.Array:
    """Turn Unicode spaces into plain ones, and remove invisible characters."""
    # The patterns are slow, so they run only on the few spellings that they could change.
    is_unprintable = pc.invert(pc.utf8_is_printable(spellings))
    if not is_unprintable.true_count:
        return spellings
    spaces = _BREAKING_SPACES if keeps_no_break else _SPACES
    changed = pc.replace_substring_regex(spellings.filter(is_unprintable), spaces, " ")
    changed = pc.replace_substring_regex(changed, _INVISIBLE, "")
    if keeps_no_break:
        changed = pc.replace_substring_regex(changed, _LOOSE_NO_BREAK, " ")
    return pc.replace_with_mask(spellings, is_unprintable, changed)


def _clean_spellings(spellings: pa.Array, config: CleanConfig) -> pa.Array:
    """Return what each spelling becomes, which may be several words or none."""
    if config.html_entities:
        spellings = _map_strings(partial(_ENTITY.sub, _decode_entity), spellings)
    spellings = _make_printable(spellings, config.keep_no_break_spaces)
    if config.normalize:
        spellings = _map_strings(partial(unicodedata.normalize, config.normalize), spellings)
    if config.lowercase:
        spellings = _lowercase(spellings)
    if config.letters_only:
        between = NOT_LETTERS if config.split_at_joiners else _BETWEEN_WORDS
        spellings = pc.replace_substring_regex(spellings, between, " ")
    return spellings


def clean(lines: pa.Array, config: CleanConfig) -> Words:
    """Return each line's words. Joined by single spaces, they are its cleaned text."""
    words = Words.split(lines)
    spellings = _clean_spellings(words.dictionary, config)
    return words if spellings.equals(words.dictionary) else words.replace(Words.split(spellings))


def clean_each_word(lines: pa.Array, config: CleanConfig) -> Words:
    """Clean tagged text. A word that would split or vanish gets a "_", to keep one word per tag."""
    words = Words.split(lines)
    joined = Words.split(_clean_spellings(words.dictionary, config)).text("_")
    return words.replace(Words.split(pc.if_else(pc.equal(joined, ""), "_", joined)))


def clean_labels(labels: Sequence[str]) -> list[str]:
    """Remove stray spaces and control characters. The [clean] options do not apply to labels."""
    return clean(text_array(labels), CleanConfig()).text().to_pylist()
