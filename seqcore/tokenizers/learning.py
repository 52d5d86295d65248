"""From counts to a tokenizer.

The counts come in partitions that share no token, and only one is in memory at a time.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import ConfigError
from seqcore.text.words import Words, text_array
from seqcore.tokenizers.config import DEFAULT_SUBWORDS, Splitting, TokenizerConfig
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.subwords import SubwordSplitter, learn_pieces
from seqcore.tokenizers.tokenizer import Tokenizer, split_distinct, subword_splitter
from seqcore.tokenizers.vocabulary import Vocabulary, count_table, sum_counts

# Pieces are learnt from this many of the most frequent words. Rarer ones barely move them.
_MOST_TRAINING_WORDS = 2_000_000

Partitions = Callable[[], Iterable[pa.Table]]


def _spread(counts: np.ndarray, parts: Words) -> np.ndarray:
    """Return each token's count, from each word's count and its row of tokens."""
    totals = np.zeros(len(parts.dictionary), np.int64)
    np.add.at(totals, parts.rows.values, np.repeat(counts, parts.rows.lengths))
    return totals


def count_tokens(words: Words, splitting: Splitting) -> pa.Table:
    if splitting == Splitting():
        counts = words.counts()
    else:
        rows_with_text = np.count_nonzero(words.rows.lengths)
        units, words = split_distinct(words, splitting.splitter(), splitting.whole_words)
        counts = _spread(units.counts(), words)
        if (
            splitting.kind == "char" and rows_with_text
        ):  # A row's first word has no space before it.
            counts[pc.index(words.dictionary, " ").as_py()] -= rows_with_text
    return count_table(words.dictionary, counts).filter(pc.field("count") > 0)


def learn_tokenizer(config: TokenizerConfig, partitions: Partitions) -> Tokenizer:
    """Return a tokenizer to save. Loading it gives each side the splitter of its language."""
    taken = len(SPECIAL_TOKENS) + len(config.reserved)
    is_whole = pc.field("token").isin(text_array(config.whole_words))
    most = _MOST_TRAINING_WORDS if config.learns_pieces else config.size and config.size - taken

    ranked = count_table(text_array([]), np.empty(0))
    whole_counts = dict.fromkeys(config.whole_words, 0)
    total = 0
    for table in partitions():
        total += int(table["count"].to_numpy().sum())
        whole_counts |= {row["token"]: row["count"] for row in table.filter(is_whole).to_pylist()}
        frequent = table.filter(~is_whole & (pc.field("count") >= config.min_freq))
        ranked = sum_counts([ranked, frequent])[:most]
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
    counts = _count_pieces(splitter, (table.filter(~is_whole) for table in partitions()))
    unknown = int(counts[splitter.unknown_piece]) + whole_counts.get(config.unknown or "", 0)
    pieces = count_table(splitter.pieces, counts)
    ranked = sum_counts([pieces.filter(np.arange(len(pieces)) != splitter.unknown_piece)])
    return Tokenizer(config, splitter, Vocabulary.build(reserved, ranked, unknown))


def _count_pieces(splitter: SubwordSplitter, word_counts: Iterable[pa.Table]) -> np.ndarray:
    counts = np.zeros(len(splitter.pieces), np.int64)
    for table in word_counts:
        counts += _spread(table["count"].to_numpy(), splitter.split(table["token"].to_pylist()))
    return counts
