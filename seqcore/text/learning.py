"""From counts to a tokenizer.

The counts come in partitions that share no token, and only one is in memory at a time.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.errors import ConfigError
from seqcore.specials import SPECIAL_TOKENS
from seqcore.text.splitters import SPLITTERS
from seqcore.text.subwords import SubwordSplitter, learn_pieces
from seqcore.text.tokenizer import DEFAULT_SUBWORDS, Tokenizer, TokenizerConfig, split_words
from seqcore.text.vocabulary import Vocabulary, count_table, sum_counts
from seqcore.text.words import Words, text_array

# Pieces are learnt from this many of the most frequent words. Rarer ones barely move them.
_MOST_TRAINING_WORDS = 2_000_000

Partitions = Callable[[], Iterable[pa.Table]]


def counted_unit(config: TokenizerConfig) -> str:
    """Return the splitter whose tokens `learn_tokenizer` needs the counts of."""
    return "space" if config.learns_pieces else config.kind


def count_tokens(words: Words, unit: str, whole_words: Sequence[str]) -> pa.Table:
    tokens = split_words(words, SPLITTERS[unit](), whole_words)
    return count_table(tokens.dictionary, tokens.counts()).filter(pc.field("count") > 0)


def learn_tokenizer(config: TokenizerConfig, partitions: Partitions) -> Tokenizer:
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
        return Tokenizer(config, SPLITTERS[config.kind](), vocabulary)

    model = learn_pieces(config.kind, ranked, config.size or DEFAULT_SUBWORDS, taken)
    splitter = SubwordSplitter(model, config.whole_words)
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
        pieces = splitter.split(table["token"].to_pylist()).rows
        np.add.at(counts, pieces.values, np.repeat(table["count"].to_numpy(), pieces.lengths))
    return counts
