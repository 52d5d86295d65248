"""Counts tokens, and learns a vocabulary and subword pieces from the counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import ConfigError
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.config import DEFAULT_SUBWORDS, SplitterConfig, TokenizerConfig
from seqcore.tokenizers.interface import one_per_row
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, UNK
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.subwords import learn_pieces
from seqcore.tokenizers.vocabulary import Vocabulary, count_table, ranked, sum_counts
from seqcore.tokenizers.word_sample import sample_words
from seqcore.tokenizers.wordwise import WordwiseTokenizer, split_into_spans, subword_splitter

# Pieces are learnt from a sample of this many characters, which bounds SentencePiece's memory.
_MAX_TRAINING_CHARS = 8_000_000
_BYTES_AT_ONCE = 64 << 20
_WORDS_AT_ONCE = 100_000  # A splitter makes Python lists of the words that it is given.

# In a count table, this token holds the total of those that were left out. No real one is empty.
_OTHERS = ""


def count_tokens(words: Words, splitting: SplitterConfig) -> pa.Table:
    if splitting == SplitterConfig():
        tokens, counts = words, words.counts()
    else:
        splitter = splitting.splitter()
        spans, tokens = split_into_spans(words, splitter, splitting.whole_words)
        counts = splitter.count(spans, tokens)
    return count_table(tokens.dictionary, counts).filter(pc.field("count") > 0)


def _total(counts: pa.Table) -> int:
    return int(counts["count"].to_numpy().sum())


def _is_among(tokens: Iterable[str]) -> pc.Expression:
    return pc.field("token").isin(text_array(list(tokens)))


def _ordinary(counts: pa.Table, whole_words: Iterable[str]) -> pa.Table:
    return counts.filter(~_is_among([*whole_words, _OTHERS]))


def _frequent(counts: pa.Table, min_freq: int) -> pa.Table:
    return counts.filter(pc.field("count") >= min_freq)


@dataclass(frozen=True)
class Shortlist:
    """The tokens that a tokenizer is learnt from: the most frequent ones, or a sample of words.

    The shortlist of several tables' shortlists is that of the tables, so a tree of tasks can find
    it. The tables must share no token.
    """

    whole_words: tuple[str, ...]  # These are always on it.
    min_freq: int = 1
    max_tokens: int | None = None
    sample_chars: int | None = None

    @classmethod
    def of(cls, config: TokenizerConfig) -> "Shortlist":
        if config.learns_pieces:
            # Words under min_freq stay on it, because their pieces have to be counted too.
            return cls(config.whole_words, sample_chars=_MAX_TRAINING_CHARS)
        return cls(config.whole_words, config.min_freq, config.size and config.size - config.taken)

    def choose(self, counts: pa.Table) -> pa.Table:
        """Return the listed tokens other than the whole words."""
        ordinary = _ordinary(counts, self.whole_words)
        if self.sample_chars:
            return sample_words(ordinary, self.sample_chars)[0]
        return ranked(_frequent(ordinary, self.min_freq))[: self.max_tokens]

    def _listed(self, tables: Sequence[pa.Table]) -> pa.Table:
        counts = pa.concat_tables(tables)
        whole = ranked(counts.filter(_is_among(self.whole_words)))
        return pa.concat_tables([whole, self.choose(counts)]).combine_chunks()

    def merge(self, tables: Iterable[pa.Table]) -> pa.Table:
        """Return the listed tokens, and a row for all others. Few tables are held at a time."""
        held, total = [count_table(text_array([]), np.empty(0))], 0
        for table in tables:
            total += _total(table)
            if sum(each.nbytes for each in held[1:]) > _BYTES_AT_ONCE:
                held = [self._listed(held)]
            held.append(table)
        listed = self._listed(held)
        others = count_table(text_array([_OTHERS]), np.array([total - _total(listed)]))
        return pa.concat_tables([listed, others])


def left_out(shortlist: pa.Table) -> int:
    """Return how often the tokens occur that `Shortlist.merge` left out."""
    return _total(shortlist.filter(_is_among([_OTHERS])))


def count_ids(tokenizer: WordwiseTokenizer, words: pa.Table) -> np.ndarray:
    """Return how often each id of a subword tokenizer occurs, given a count table of words."""
    counts = np.zeros(len(tokenizer.vocabulary), np.int64)
    for batch in words.filter(~_is_among([_OTHERS])).to_batches(_WORDS_AT_ONCE):
        ids = tokenizer.encode(one_per_row(batch["token"]))
        np.add.at(counts, ids.values, np.repeat(batch["count"].to_numpy(), ids.lengths))
    return counts


def with_counts(tokenizer: WordwiseTokenizer, counts: np.ndarray) -> WordwiseTokenizer:
    """Return the tokenizer with these counts for its ids, and its tokens ranked by them."""
    config, tokens = tokenizer.config, tokenizer.vocabulary.tokens
    reserved = counts[len(SPECIAL_TOKENS) : config.taken].tolist()
    vocabulary = Vocabulary.build(
        dict(zip(config.reserved, reserved, strict=True)),
        ranked(count_table(text_array(tokens), counts)[config.taken :]),
        int(counts[UNK]),
    )
    return replace(tokenizer, vocabulary=vocabulary)


def _training_words(config: TokenizerConfig, counts: pa.Table) -> pa.Table:
    words, least = sample_words(_ordinary(counts, config.whole_words), _MAX_TRAINING_CHARS)
    words = _frequent(words, config.min_freq)
    return ranked(count_table(words["token"], words["count"].to_numpy().clip(min=least)))


def learn_subwords(config: TokenizerConfig, counts: pa.Table) -> WordwiseTokenizer:
    """Return a tokenizer whose pieces are not yet counted."""
    words = _require_some(_training_words(config, counts), config)
    model = learn_pieces(config.kind, words, config.size or DEFAULT_SUBWORDS, config.taken)
    splitter = subword_splitter(model, config)
    for word in set(config.whole_words).intersection(splitter.pieces.to_pylist()):
        key = "tokenizer.reserved" if word in config.reserved else "tokenizer.unknown"
        raise ConfigError(key, f"has {word!r}, which is also part of other words; try '<{word}>'")
    known = splitter.pieces.filter(np.arange(len(splitter.pieces)) != splitter.unknown_piece)
    pieces = sum_counts([count_table(known, np.zeros(len(known)))])
    vocabulary = Vocabulary.build(dict.fromkeys(config.reserved, 0), pieces, 0)
    return WordwiseTokenizer(config, splitter, vocabulary)


def _require_some(tokens: pa.Table, config: TokenizerConfig) -> pa.Table:
    if not len(tokens):
        raise ConfigError(
            "tokenizer.min_freq", f"is {config.min_freq}, and no token is that frequent; lower it"
        )
    return tokens


def learn_tokenizer(config: TokenizerConfig, counts: pa.Table) -> WordwiseTokenizer:
    """Return a tokenizer to save. Splitters that are not learnt are added when it is loaded.

    `counts` may be a shortlist. The counts of subwords then lack the words that it left out.
    """
    if config.learns_pieces:
        tokenizer = learn_subwords(config, counts)
        return with_counts(tokenizer, count_ids(tokenizer, counts))
    best = _require_some(Shortlist.of(config).choose(counts), config)
    seen = counts.filter(_is_among(config.reserved)).to_pylist()
    reserved = dict.fromkeys(config.reserved, 0) | {row["token"]: row["count"] for row in seen}
    unknown = _total(counts) - sum(reserved.values()) - _total(best)
    return WordwiseTokenizer(config, Splitter(), Vocabulary.build(reserved, best, unknown))
