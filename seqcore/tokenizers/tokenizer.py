"""`Tokenizer` turns cleaned words into ids, and ids back into finished text."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.splitters import Splitter, token_lists
from seqcore.tokenizers.subwords import BpeSplitter, SubwordSplitter
from seqcore.tokenizers.vocabulary import Vocabulary
from seqcore.tokenizers.wordpiece import WordPieceSplitter

VOCABULARY_FILE = "vocabulary.json"
BERT_FILE = "tokenizer.json"
_PIECES_FILE = "sentencepiece.model"


def one_per_row(words: pa.Array) -> Words:
    return Words(Ragged(np.arange(len(words), dtype=np.int32), np.arange(len(words) + 1)), words)


def split_into_spans(
    words: Words, splitter: Splitter, whole_words: Sequence[str]
) -> tuple[Words, Words]:
    """Return the rows as the splitter's spans, and a row of tokens for each distinct span."""
    whole = text_array(whole_words)
    spans = splitter.spans(words, np.asarray(pc.is_in(words.dictionary, value_set=whole)))
    tokens = splitter.split(spans.dictionary.to_pylist())
    if whole_words:
        which = pc.index_in(spans.dictionary, value_set=whole).fill_null(-1).to_numpy()
        prefix = [splitter.separator] if splitter.separator else []
        unsplit = token_lists([[*prefix, word] for word in whole_words])
        choices = Words.from_arrow(pa.concat_arrays([tokens.to_lists(), unsplit.to_lists()]))
        tokens = choices.take(np.where(which < 0, np.arange(len(tokens)), len(tokens) + which))
    return spans, tokens


def split_words(words: Words, splitter: Splitter, whole_words: Sequence[str]) -> Words:
    """Return each row's tokens."""
    spans, tokens = split_into_spans(words, splitter, whole_words)
    return Words(splitter.expand(spans, tokens.rows), tokens.dictionary)


@dataclass(frozen=True)
class Tokenizer:
    config: TokenizerConfig
    splitter: Splitter
    vocabulary: Vocabulary

    def tokenize(self, words: Words) -> Words:
        return split_words(words, self.splitter, self.config.whole_words)

    def _span_ids(self, words: Words) -> tuple[Words, Ragged]:
        spans, tokens = split_into_spans(words, self.splitter, self.config.whole_words)
        ids = self.vocabulary.ids(tokens.dictionary)[tokens.rows.values]
        return spans, tokens.rows.with_values(ids)

    def encode(self, words: Words) -> Ragged:
        """Return each row's ids, without <bos> or <eos>."""
        return self.splitter.expand(*self._span_ids(words))

    def encode_each_word(self, words: pa.Array) -> Ragged:
        """Return each word's ids, with its separator. A word with no tokens becomes <unk>."""
        spans, span_ids = self._span_ids(one_per_row(words))
        ids = spans.expand(span_ids)
        return ids.framed(last=UNK).truncated(ids.lengths.clip(min=1))

    @property
    def banned_ids(self) -> tuple[int, ...]:
        """The ids that search must not write: <unk>, if the training data had none."""
        return () if self.vocabulary.counts[UNK] else (UNK,)

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        tokens = self.vocabulary.tokens
        return self.join([[tokens[index] for index in row] for row in rows])

    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        lines = list(map(self.splitter.join, rows))
        # A model can spell a line end in byte pieces, which would shift every later line.
        return clean(text_array(lines), CleanConfig()).text().to_pylist()

    def halves(self) -> np.ndarray:
        """Return the two ids that spell each id, or -1, for subword dropout: (vocabulary, 2)."""
        table = np.full((len(self.vocabulary), 2), -1, np.int32)
        if isinstance(self.splitter, SubwordSplitter):
            triples = ((piece, *pair) for piece, pair in self.splitter.halves().items())
            pieces = list(chain.from_iterable(triples))
            ids = self.vocabulary.ids(text_array(pieces)).reshape(-1, 3)
            table[ids[:, 0]] = ids[:, 1:]
        return table

    def mapping_digest(self) -> str:
        """Hash all that was learnt and that decides a text's ids, which the counts do not."""
        learnt = json.dumps([self.vocabulary.tokens, self.splitter.learnt_rules()])
        return hashlib.sha256(learnt.encode()).hexdigest()

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.vocabulary.save(folder / VOCABULARY_FILE)
        if isinstance(self.splitter, SubwordSplitter):
            (folder / _PIECES_FILE).write_bytes(self.splitter.model)


def subword_splitter(model: bytes, config: TokenizerConfig) -> SubwordSplitter:
    kinds = {"bpe": BpeSplitter, "wordpiece": WordPieceSplitter}
    return kinds.get(config.kind, SubwordSplitter)(model, config.whole_words)


def _learnt_splitter(folder: Path, config: TokenizerConfig) -> Splitter:
    if config.kind != "bert":
        return subword_splitter((folder / _PIECES_FILE).read_bytes(), config)
    from seqcore.tokenizers.bert import BertSplitter  # Slow to import.

    return BertSplitter((folder / BERT_FILE).read_text(encoding="utf-8"))


def load_tokenizers(
    folders: Sequence[Path], config: TokenizerConfig, splittings: Sequence[SplitterConfig]
) -> list[Tokenizer]:
    """Return each side's tokenizer, from a folder for each side or one that the sides share."""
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
