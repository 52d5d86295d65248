"""The `Tokenizer` seam: from one side's cleaned words to ids, and from ids to finished text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array
from seqcore.text.directions import Direction
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.special_tokens import OWN_IDS, SpecialIds
from seqcore.tokenizers.vocabulary import Vocabulary


def one_per_row(words: pa.Array) -> Words:
    return Words(Ragged(np.arange(len(words), dtype=np.int32), np.arange(len(words) + 1)), words)


def as_single_lines(texts: Sequence[str]) -> list[str]:
    """A model can spell a line end in byte pieces, which would shift every later line."""
    cleaning = CleanConfig(keep_no_break_spaces=True)
    lines: list[str] = clean(text_array(texts), cleaning).text().to_pylist()
    return lines


class Tokenizer(ABC):
    config: TokenizerConfig
    vocabulary: Vocabulary
    # A one-way encoder has read a word only at its last token. Transformers tags the first.
    tags_first_token = False

    @property
    def special(self) -> SpecialIds:
        return OWN_IDS

    @property
    def banned_ids(self) -> tuple[int, ...]:
        """The ids that search must not write, besides those that `special` rules out."""
        return ()

    @abstractmethod
    def encode(self, words: Words) -> Ragged:
        """Return each row's ids, without any frame."""

    def encode_inside(self, words: Words) -> Ragged:
        """Return the ids that each row would have in the middle of a sentence."""
        return self.encode(words)

    def encode_each_word(self, words: pa.Array) -> Ragged:
        """Return each word's ids, as inside a sentence. A word with no tokens is unknown."""
        ids = self._word_ids(words)
        unknown = self.special.unk if self.special.unk >= 0 else self.special.eos
        return ids.framed(last=unknown).truncated(ids.lengths.clip(min=1))

    def _word_ids(self, words: pa.Array) -> Ragged:
        return self.encode_inside(one_per_row(words))

    def tokenize(self, words: Words) -> Words:
        return Words(self.encode(words), self.vocabulary.spellings)

    def tokenize_inside(self, words: Words) -> Words:
        return Words(self.encode_inside(words), self.vocabulary.spellings)

    def ids_of(self, tokens: pa.Array) -> np.ndarray:
        return self.vocabulary.ids(tokens)

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        tokens = self.vocabulary.tokens
        return self.join([[tokens[index] for index in row] for row in rows])

    @abstractmethod
    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        """Return the finished text of each row of tokens."""

    def normalize(self, words: pa.Array) -> pa.Array:
        """Return the words in the characters that the tokenizer looks up."""
        return words

    def halves(self) -> np.ndarray:
        """Return the two ids that spell each id, or -1, for subword dropout: (vocabulary, 2)."""
        return np.full((len(self.vocabulary), 2), -1, np.int32)

    def for_side(self, side: int, direction: Direction) -> "Tokenizer":
        """Return it for the source (0) or the target (1) of that direction, with its frames."""
        return self

    def with_own_ids(self) -> "Tokenizer":
        """Return it as seqmill's own networks and n-gram models need it, with `OWN_IDS`."""
        return self
