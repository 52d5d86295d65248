"""N-gram models from lists of ids, through shards and partitions as a job makes them."""

import tempfile
from bisect import bisect_left
from itertools import pairwise
from pathlib import Path

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.counting import count_levels
from seqcore.counted.ngram.smoothing import CorpusSums, smooth, tally
from seqcore.counted.ngram.weights import open_weights, write_weights
from seqcore.counted.ngram.windows import Windows, count_windows, partition_bounds
from seqcore.inference.ngram_model import NgramLanguageModel
from seqcore.text.cleaning import CleanConfig
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.vocabulary import Vocabulary
from seqcore.tokenizers.wordwise import WordwiseTokenizer


def partitions(shards, order, count):
    tables = [table for rows in shards for table in count_windows(Ragged.from_lists(rows), order)]
    keys, weights = map(np.concatenate, zip(*(each.sample() for each in tables), strict=True))
    return [
        count_levels(Windows.merge([between(each, low[:order], high[:order]) for each in tables]))
        for low, high in pairwise(partition_bounds(keys, weights, count))
    ]


def between(windows, low, high):
    keys = list(zip(*(column.tolist() for column in windows.ids[: len(low)]), strict=True))
    rows = slice(bisect_left(keys, low), bisect_left(keys, high))
    return Windows([column[rows] for column in windows.ids], windows.counts[rows])


def model(shards, size, count=1, **settings):
    config = NgramConfig(**settings)
    parts = partitions(shards, config.order, count)
    totals = CorpusSums.of(map(tally, parts), size, config)
    smoothed = [list(smooth(each, totals, config)) for each in parts]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights")
        write_weights(path, lambda order: [each[order - 1] for each in smoothed], totals, config)
        return open_weights(path, config, size)


def language_model(lines, **settings):
    tokens = [*SPECIAL_TOKENS, *sorted({word for line in lines for word in line.split()})]
    rows = [[tokens.index(word, len(SPECIAL_TOKENS)) for word in line.split()] for line in lines]
    vocabulary = Vocabulary(tokens, [0] * len(tokens))
    tokenizer = WordwiseTokenizer(TokenizerConfig(kind="space"), Splitter(), vocabulary)
    return NgramLanguageModel(model([rows], len(tokens), **settings), tokenizer, CleanConfig())
