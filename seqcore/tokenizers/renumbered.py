"""A published tokenizer for seqmill's own models, whose special ids must come first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, UNK
from seqcore.tokenizers.vocabulary import Vocabulary

_SHIFT = len(SPECIAL_TOKENS)


def renumber(rows: Ragged, unk: int) -> Ragged:
    """Return a published tokenizer's ids as own ids. `unk` is its id for an unknown token."""
    return rows.with_values(np.where(rows.values == unk, UNK, rows.values + _SHIFT))


def with_own_tokens(published: Vocabulary) -> Vocabulary:
    return Vocabulary([*SPECIAL_TOKENS, *published.tokens], [0] * (_SHIFT + len(published)))


@dataclass
class RenumberedTokenizer(Tokenizer):
    published: Tokenizer

    def __post_init__(self) -> None:
        self.config = self.published.config
        self.vocabulary = with_own_tokens(self.published.vocabulary)

    @cached_property
    def banned_ids(self) -> tuple[int, ...]:
        control = (each + _SHIFT for each in self.published.special.control)
        return (UNK, *(each for each in control if each < len(self.vocabulary)))

    def encode(self, words: Words) -> Ragged:
        return renumber(self.published.encode(words), self.published.special.unk)

    def encode_inside(self, words: Words) -> Ragged:
        return renumber(self.published.encode_inside(words), self.published.special.unk)

    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        return self.published.join([[x for x in row if x not in SPECIAL_TOKENS] for row in rows])
