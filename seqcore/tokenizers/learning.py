"""Counts tokens, and learns a vocabulary and subword pieces from the counts."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import ConfigError
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.config import DEFAULT_SUBWORDS, SplitterConfig, TokenizerConfig
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.subwords import learn_pieces
from seqcore.tokenizers.tokenizer import Tokenizer, split_into_spans, subword_splitter
from seqcore.tokenizers.vocabulary import Vocabulary, count_table, sum_counts

# Pieces are learnt from this many of the most frequent words. Rarer words hardly change them.
_MAX_TRAINING_WORDS = 2_000_000

# Yields count tables that share no token, so that only one need be in memory at a time.
ReadCounts = Callable[[], Iterable[pa.Table]]


def count_tokens(words: Words, splitting: SplitterConfig) -> pa.Table:
    if splitting == SplitterConfig():
        tokens, counts = words, words.counts()
    else:
        splitter = splitting.splitter()
        spans, tokens = split_into_spans(words, splitter, splitting.whole_words)
        counts = splitter.count(spans, tokens)
    return count_table(tokens.dictionary, counts).filter(pc.field("count") > 0)


def learn_tokenizer(config: TokenizerConfig, partitions: ReadCounts) -> Tokenizer:
    """Return a tokenizer to save. Splitters that are not learnt are added when it is loaded."""
    taken = len(SPECIAL_TOKENS) + len(config.reserved)
    is_whole = pc.field("token").isin(text_array(config.whole_words))
    limit = _MAX_TRAINING_WORDS if config.learns_pieces else config.size and config.size - taken

    ranked = count_table(text_array([]), np.empty(0))
    whole_counts = dict.fromkeys(config.whole_words, 0)
    total = 0
    for table in partitions():
        total += int(table["count"].to_numpy().sum())
        whole_counts |= {row["token"]: row["count"] for row in table.filter(is_whole).to_pylist()}
        frequent = table.filter(~is_whole & (pc.field("count") >= config.min_freq))
        ranked = sum_counts([ranked, frequent])[:limit]
    if not len(ranked):
        raise ConfigError(
            "tokenizer.min_freq", f"is {config.min_freq}, and no token is that frequent; lower it"
        )
    reserved = {word: whole_counts[word] for word in config.reserved}

    if not config.learns_pieces:
        unknown = total - sum(reserved.values()) - int(ranked["count"].to_numpy().sum())
        vocabulary = Vocabulary.build(reserved, ranked, unknown)
        return Tokenizer(config, Splitter(), vocabulary)

    model = learn_pieces(config.kind, ranked, config.size or DEFAULT_SUBWORDS, taken)
    splitter = subword_splitter(model, config)
    for word in set(config.whole_words).intersection(splitter.pieces.to_pylist()):
        key = "tokenizer.reserved" if word in reserved else "tokenizer.unknown"
        raise ConfigError(key, f"has {word!r}, which is also part of other words; try '<{word}>'")
    counts = np.zeros(len(splitter.pieces), np.int64)
    for table in (each.filter(~is_whole) for each in partitions()):
        counts += splitter.split(table["token"].to_pylist()).counts(table["count"].to_numpy())
    unknown = int(counts[splitter.unknown_piece]) + whole_counts.get(config.unknown or "", 0)
    pieces = count_table(splitter.pieces, counts)
    ranked = sum_counts([pieces.filter(np.arange(len(pieces)) != splitter.unknown_piece)])
    return Tokenizer(config, splitter, Vocabulary.build(reserved, ranked, unknown))
