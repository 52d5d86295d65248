"""The tokens that a vocabulary has for the slots of inline codes.

Cleaned text has no control characters, so a subword vocabulary's pieces for those bytes are free to
serve as slots. Any other vocabulary has slots only if they were added to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.codes.slots import (
    CLOSING_SLOTS,
    OPENING_SLOTS,
    PLACEHOLDER_SLOTS,
    SLOTS,
    mask_rows,
)
from seqcore.text.columns import Words, matches, text_array
from seqcore.text.scripts import ANY_UNSPACED
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.growth import grown
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.slot_ids import SlotIds
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.vocabulary import count_table
from seqcore.tokenizers.wordwise import WordwiseTokenizer

# These controls avoid white space, and the control characters that the splitters use themselves.
_AS_CONTROLS = str.maketrans(SLOTS, "\x02\x03\x04\x05\x06\x07\x08\x0e\x0f\x10\x14\x15")
_AS_WORDS = {ord(each): f" {each} " for each in SLOTS}
_ANY_SLOT = f"[{SLOTS}]"
# One byte of a letter decodes as U+FFFD.
_STARTS_WITH_LETTER = r"^ ?[\p{L}\p{M}\p{N}\x{fffd}]"


def without_slots(words: Words, splits_words: bool) -> Words:
    """Return the rows as a vocabulary is learnt from them."""
    spellings = pc.replace_substring_regex(words.dictionary, _ANY_SLOT, " " * splits_words)
    return words.replace(Words.split(spellings))


def _spelling(config: TokenizerConfig) -> dict[int, int] | dict[int, str]:
    if config.learns_pieces:
        return _AS_CONTROLS
    return {} if config.kind == "char" else _AS_WORDS


def _slot_words(config: TokenizerConfig) -> pa.Array:
    return text_array([each.translate(_spelling(config)).strip(" ") for each in SLOTS])


def with_slots(tokenizer: WordwiseTokenizer) -> WordwiseTokenizer:
    """Return the tokenizer with a token for each slot, after its own."""
    return grown(tokenizer, count_table(_slot_words(tokenizer.config), np.zeros(len(SLOTS))))


@dataclass(frozen=True)
class SlotTokenizer:
    """Encodes and decodes text that has slots."""

    tokenizer: WordwiseTokenizer
    ids: tuple[int, ...]  # One for each of `SLOTS`.
    space: int | None  # The token before a slot that starts a word, if spaces have a token.

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "SlotTokenizer | None":
        """Return None if the tokenizer has no slots."""
        if not (isinstance(tokenizer, WordwiseTokenizer) and tokenizer.config.can_have_slots):
            return None
        rows = tokenizer.encode_each_word(_slot_words(tokenizer.config)).to_lists()
        ids, space = tuple(row[-1] for row in rows), rows[0][0] if len(rows[0]) > 1 else None
        return None if UNK in ids else cls(tokenizer, ids, space)

    @classmethod
    def of_both(cls, tokenizers: Sequence[Tokenizer]) -> "list[SlotTokenizer]":
        """Return one for each side, or none if either side has no slots."""
        sides = [slotted for each in tokenizers if (slotted := cls.of(each))]
        return sides if len(sides) == len(tokenizers) else []

    def encode(self, words: Words) -> Ragged:
        spellings, table = words.dictionary, _spelling(self.tokenizer.config)
        if (has_slot := matches(spellings, _ANY_SLOT)).any():
            respelled = [each.translate(table) for each in spellings.filter(has_slot).to_pylist()]
            spellings = pc.replace_with_mask(spellings, has_slot, text_array(respelled))
            words = words.replace(Words.split(spellings))
        return self.tokenizer.encode(words)

    def for_training(self) -> SlotIds:
        tokenizer, splitter = self.tokenizer, self.tokenizer.splitter
        texts = text_array([splitter.join([each]) for each in tokenizer.vocabulary.tokens])
        marks_spaces = tokenizer.config.learns_pieces or splitter.separator
        placeholders, openings, closings = (
            np.array([self.ids[SLOTS.index(slot)] for slot in kind])
            for kind in (PLACEHOLDER_SLOTS, OPENING_SLOTS, CLOSING_SLOTS)
        )
        return SlotIds(
            placeholders=placeholders,
            openings=openings,
            closings=closings,
            space=self.space,
            is_shared=tokenizer.config.shared,
            is_letters=matches(texts, _STARTS_WITH_LETTER),
            has_space=matches(texts, "^ " if marks_spaces else ""),
            stands_alone=matches(texts, ANY_UNSPACED),
        )

    @cached_property
    def _tokens(self) -> list[str]:
        tokens = list(self.tokenizer.vocabulary.tokens)
        for index, slot in zip(self.ids, SLOTS, strict=True):
            tokens[index] = slot
        return tokens

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        tokens = self._tokens
        return self.tokenizer.join([[tokens[index] for index in row] for row in rows])


def encode_pairs(slots: Sequence[SlotTokenizer], sides: Sequence[Words]) -> list[Ragged]:
    """Return each side's ids, with slots for the codes that a row has on both sides."""
    masked, _ = mask_rows(sides, slots[0].tokenizer.config.plain_words)
    return [tokenizer.encode(side) for tokenizer, side in zip(slots, masked, strict=True)]
