"""Clean words to ids, and ids back to finished text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.errors import ConfigError, require_at_least
from seqcore.ragged import Ragged
from seqcore.specials import SPECIAL_TOKENS
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.splitters import SPLITTERS, CharSplitter, Splitter, token_lists
from seqcore.text.subwords import SubwordSplitter
from seqcore.text.vocabulary import Vocabulary
from seqcore.text.words import Words, text_array

DEFAULT_SUBWORDS = 8000
_VOCABULARY_FILE = "vocabulary.json"
_PIECES_FILE = "sentencepiece.model"


@dataclass(frozen=True, kw_only=True)
class TokenizerConfig:
    kind: Literal["word", "space", "char", "bpe", "unigram"] = "bpe"
    size: int | None = None
    min_freq: int = 1
    shared: bool = True
    reserved: tuple[str, ...] = ()
    unknown: str | None = None

    def __post_init__(self) -> None:
        require_at_least(self, min_freq=1, size=len(SPECIAL_TOKENS) + len(self.reserved) + 1)
        for word in self.whole_words:
            if word.split() != [word] or self.whole_words.count(word) > 1:
                key = "reserved" if word in self.reserved else "unknown"
                raise ConfigError(key, f"has {word!r}; give each word once, without spaces")

    @property
    def learns_pieces(self) -> bool:
        return self.kind not in SPLITTERS

    @property
    def whole_words(self) -> tuple[str, ...]:
        """The words that no tokenizer splits."""
        return self.reserved if self.unknown is None else (*self.reserved, self.unknown)


def split_words(words: Words, splitter: Splitter, whole_words: Sequence[str]) -> Words:
    """Return each row's tokens. The splitter sees each distinct word once."""
    parts = splitter.split(words.dictionary.to_pylist())
    if whole_words:
        which = pc.index_in(words.dictionary, value_set=text_array(whole_words))
        which = which.fill_null(-1).to_numpy()
        wholes = token_lists([splitter.whole(word) for word in whole_words])
        choices = Words.from_arrow(pa.concat_arrays([parts.to_lists(), wholes.to_lists()]))
        parts = choices.take(np.where(which < 0, np.arange(len(parts)), len(parts) + which))
    tokens = words.replace(parts)
    if isinstance(splitter, CharSplitter):
        return Words(tokens.rows.without_first(), tokens.dictionary)
    return tokens


@dataclass(frozen=True)
class Tokenizer:
    config: TokenizerConfig
    splitter: Splitter
    vocabulary: Vocabulary

    def tokenize(self, words: Words) -> Words:
        return split_words(words, self.splitter, self.config.whole_words)

    def encode(self, words: Words) -> Ragged:
        """Return each row's ids, without <bos> or <eos>."""
        tokens = self.tokenize(words)
        return tokens.rows.with_values(self.vocabulary.ids(tokens.dictionary)[tokens.rows.values])

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        tokens = self.vocabulary.tokens
        lines = [self.splitter.join([tokens[index] for index in row]) for row in rows]
        # A model can spell a line end in byte pieces, which would shift every later line.
        return clean(text_array(lines), CleanConfig()).text().to_pylist()

    def halves(self) -> np.ndarray:
        """Return (vocabulary, 2): the two ids that spell each id, or -1 where there are none."""
        table = np.full((len(self.vocabulary), 2), -1, np.int32)
        if isinstance(self.splitter, SubwordSplitter):
            pieces = [
                each for whole, two in self.splitter.halves().items() for each in (whole, *two)
            ]
            ids = self.vocabulary.ids(text_array(pieces)).reshape(-1, 3)
            table[ids[:, 0]] = ids[:, 1:]
        return table

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.vocabulary.save(folder / _VOCABULARY_FILE)
        if isinstance(self.splitter, SubwordSplitter):
            (folder / _PIECES_FILE).write_bytes(self.splitter.model)

    @classmethod
    def load(cls, folder: Path, config: TokenizerConfig) -> "Tokenizer":
        splitter = (
            SubwordSplitter((folder / _PIECES_FILE).read_bytes(), config.whole_words)
            if config.learns_pieces
            else SPLITTERS[config.kind]()
        )
        return cls(config, splitter, Vocabulary.load(folder / _VOCABULARY_FILE))
