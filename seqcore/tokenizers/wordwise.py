"""The `Tokenizer` that seqmill learns, which splits each distinct word once."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words, text_array
from seqcore.text.directions import Direction
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.interface import Tokenizer, as_single_lines, one_per_row
from seqcore.tokenizers.special_tokens import OWN_IDS, UNK, SpecialIds
from seqcore.tokenizers.splitters import Splitter, token_lists
from seqcore.tokenizers.subwords import BpeSplitter, SubwordSplitter
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE, Vocabulary
from seqcore.tokenizers.wordpiece import WordPieceSplitter

BERT_FILE = "tokenizer.json"
_PIECES_FILE = "sentencepiece.model"


def split_into_spans(
    words: Words, splitter: Splitter, whole_words: Sequence[str]
) -> tuple[Words, Words]:
    """Return the rows as the splitter's spans, and a row of tokens for each distinct span."""
    whole = text_array(whole_words)
    spans = splitter.spans(words, np.asarray(pc.is_in(words.dictionary, value_set=whole)))
    tokens = splitter.split(spans.dictionary)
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
class WordwiseTokenizer(Tokenizer):
    config: TokenizerConfig
    splitter: Splitter
    vocabulary: Vocabulary
    target_tag: int | None = None  # It opens each source, in a model that has language tags.

    @property
    def special(self) -> SpecialIds:
        if self.target_tag is None:
            return OWN_IDS
        tags = tuple(self.vocabulary.language_tags.values())
        return replace(
            OWN_IDS,
            source=replace(OWN_IDS.source, before=(self.target_tag,)),
            control=OWN_IDS.control + tags,
            never_written=OWN_IDS.never_written + tags,
        )

    def for_side(self, side: int, direction: Direction) -> "WordwiseTokenizer":
        return replace(self, target_tag=self.vocabulary.language_tags.get(direction[1]))

    def tokenize(self, words: Words) -> Words:
        return split_words(words, self.splitter, self.config.whole_words)

    tokenize_inside = tokenize

    def _span_ids(self, words: Words) -> tuple[Words, Ragged]:
        spans, tokens = split_into_spans(words, self.splitter, self.config.whole_words)
        ids = self.vocabulary.ids(tokens.dictionary)[tokens.rows.values]
        return spans, tokens.rows.with_values(ids)

    def encode(self, words: Words) -> Ragged:
        return self.splitter.expand(*self._span_ids(words))

    def _word_ids(self, words: pa.Array) -> Ragged:
        """Each word keeps its separator, which `encode` leaves out at the start of a row."""
        spans, span_ids = self._span_ids(one_per_row(words))
        return spans.expand(span_ids)

    @property
    def banned_ids(self) -> tuple[int, ...]:
        """The ids that search must not write: <unk>, if the training data had none."""
        return () if self.vocabulary.counts[UNK] else (UNK,)

    def join(self, rows: Sequence[Sequence[str]]) -> list[str]:
        return as_single_lines(list(map(self.splitter.join, rows)))

    def halves(self) -> np.ndarray:
        table = super().halves()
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
        elif self.config.kind == "bert":
            (folder / BERT_FILE).write_text(str(self.splitter.learnt_rules()), encoding="utf-8")


def subword_splitter(model: bytes, config: TokenizerConfig) -> SubwordSplitter:
    kinds = {"bpe": BpeSplitter, "wordpiece": WordPieceSplitter}
    return kinds.get(config.kind, SubwordSplitter)(model, config.whole_words)


def _learnt_splitter(folder: Path, config: TokenizerConfig) -> Splitter:
    if config.kind != "bert":
        return subword_splitter((folder / _PIECES_FILE).read_bytes(), config)
    from seqcore.tokenizers.bert import BertSplitter  # Slow to import.

    return BertSplitter((folder / BERT_FILE).read_text(encoding="utf-8"))


def load_wordwise(
    folders: Sequence[Path], config: TokenizerConfig, splittings: Sequence[SplitterConfig]
) -> list[WordwiseTokenizer]:
    vocabularies = [Vocabulary.load(folder / VOCABULARY_FILE) for folder in folders]
    splitters: list[Splitter] = (
        [_learnt_splitter(folder, config) for folder in folders]
        if config.learns_pieces
        else [each.splitter() for each in splittings]
    )
    return [
        WordwiseTokenizer(
            config, splitters[side % len(splitters)], vocabularies[side % len(folders)]
        )
        for side in range(len(splittings))
    ]
