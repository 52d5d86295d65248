"""Clean words to ids, and ids back to finished text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.words import Words, text_array
from seqcore.tokenizers.config import Splitting, TokenizerConfig
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.splitters import CharSplitter, Splitter, token_lists
from seqcore.tokenizers.subwords import SubwordSplitter
from seqcore.tokenizers.vocabulary import Vocabulary
from seqcore.tokenizers.wordpiece import WordPieceSplitter

VOCABULARY_FILE = "vocabulary.json"
BERT_FILE = "tokenizer.json"
_PIECES_FILE = "sentencepiece.model"


def split_distinct(
    words: Words, splitter: Splitter, whole_words: Sequence[str]
) -> tuple[Words, Words]:
    """Return the rows as the splitter's units, and the tokens of each distinct unit."""
    is_whole = pc.is_in(words.dictionary, value_set=text_array(whole_words))
    words = splitter.units(words, is_whole.to_numpy(zero_copy_only=False))
    parts = splitter.split(words.dictionary.to_pylist())
    if whole_words:
        which = pc.index_in(words.dictionary, value_set=text_array(whole_words))
        which = which.fill_null(-1).to_numpy()
        wholes = token_lists([splitter.whole(word) for word in whole_words])
        choices = Words.from_arrow(pa.concat_arrays([parts.to_lists(), wholes.to_lists()]))
        parts = choices.take(np.where(which < 0, np.arange(len(parts)), len(parts) + which))
    return words, parts


def _rows(units: Words, table: Ragged, splitter: Splitter) -> Ragged:
    rows = units.expand(table)
    return rows.without_first() if isinstance(splitter, CharSplitter) else rows


def split_words(words: Words, splitter: Splitter, whole_words: Sequence[str]) -> Words:
    """Return each row's tokens."""
    units, parts = split_distinct(words, splitter, whole_words)
    return Words(_rows(units, parts.rows, splitter), parts.dictionary)


@dataclass(frozen=True)
class Tokenizer:
    config: TokenizerConfig
    splitter: Splitter
    vocabulary: Vocabulary

    def tokenize(self, words: Words) -> Words:
        return split_words(words, self.splitter, self.config.whole_words)

    def encode(self, words: Words) -> Ragged:
        """Return each row's ids, without <bos> or <eos>."""
        units, parts = split_distinct(words, self.splitter, self.config.whole_words)
        ids = self.vocabulary.ids(parts.dictionary)[parts.rows.values]
        return _rows(units, parts.rows.with_values(ids), self.splitter)

    def encode_each(self, words: pa.Array) -> Ragged:
        """Return each word's ids: one at least, and a space first where that is a token."""
        ids = self.encode(
            Words(Ragged(np.arange(len(words), dtype=np.int32), np.arange(len(words) + 1)), words)
        )
        if isinstance(self.splitter, CharSplitter):
            return ids.framed(first=self.vocabulary.ids(text_array([" "]))[0])
        return ids.framed(last=UNK).cut_to(ids.lengths.clip(min=1))

    @property
    def never_written(self) -> tuple[int, ...]:
        """A model that never saw an unknown token has no reason to write one."""
        return () if self.vocabulary.counts[UNK] else (UNK,)

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        tokens = self.vocabulary.tokens
        return self.join([[tokens[index] for index in row] for row in rows])

    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        lines = list(map(self.splitter.join, rows))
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
        self.vocabulary.save(folder / VOCABULARY_FILE)
        if isinstance(self.splitter, SubwordSplitter):
            (folder / _PIECES_FILE).write_bytes(self.splitter.model)


def subword_splitter(model: bytes, config: TokenizerConfig) -> SubwordSplitter:
    kind = WordPieceSplitter if config.kind == "wordpiece" else SubwordSplitter
    return kind(model, config.whole_words)


def _learnt_splitter(folder: Path, config: TokenizerConfig) -> Splitter:
    if config.kind != "bert":
        return subword_splitter((folder / _PIECES_FILE).read_bytes(), config)
    from seqcore.tokenizers.bert import BertSplitter  # Slow to import.

    return BertSplitter((folder / BERT_FILE).read_text(encoding="utf-8"))


def load_tokenizers(
    folders: Sequence[Path], config: TokenizerConfig, splittings: Sequence[Splitting]
) -> list[Tokenizer]:
    """Return one for each side. `folders` has one per side, or one that the sides share."""
    vocabularies = [Vocabulary.load(folder / VOCABULARY_FILE) for folder in folders]
    splitters: list[Splitter] = (
        [_learnt_splitter(folder, config) for folder in folders]
        if config.learns_pieces
        else [each.splitter() for each in splittings]
    )
    return [
        Tokenizer(config, splitters[side % len(splitters)], vocabularies[side % len(folders)])
        for side in range(len(splittings))
    ]
