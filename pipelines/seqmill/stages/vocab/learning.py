"""Learns tokenizers from the partitions' counts, in tasks whose size the corpus does not decide.

A merge tree draws up a shortlist of tokens, and one task learns from it. If it leaves words out,
each partition then counts its words' subwords, and a second tree adds those counts up.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.learning import (
    Shortlist,
    count_ids,
    learn_subwords,
    learn_tokenizer,
    left_out,
    with_counts,
)
from seqcore.tokenizers.wordwise import WordwiseTokenizer, load_wordwise
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.vocab.counts import COUNTS
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

MAPPING = "mapping"  # In the metadata of a tokenizer's folder, its `mapping_digest`.
TOKENIZER = "tokenizer"


def save_tokenizer(folder: Path, tokenizer: WordwiseTokenizer) -> UnitMetadata:
    tokenizer.save(folder / TOKENIZER)
    return {"size": len(tokenizer.vocabulary), MAPPING: tokenizer.mapping_digest()}


def tokenizer_in(unit: StoredFolder) -> StoredFolder:
    """Return the folder that `save_tokenizer` wrote, with its unit's metadata."""
    return replace(unit.folder(TOKENIZER), metadata=unit.metadata)


def _load(learnt: StoredPath, config: TokenizerConfig) -> WordwiseTokenizer:
    return load_wordwise([learnt.path], config, [SplitterConfig()])[0]


def _sum_of(parts: Parts) -> np.ndarray:
    return np.sum([read_table(path)["count"].to_numpy() for path in parts.paths()], axis=0)


def merge_shortlists(folder: Path, parts: Parts, shortlist: Shortlist) -> None:
    write_table(folder / COUNTS, shortlist.merge(map(read_table, parts.paths())))


def learn(folder: Path, parts: Parts, config: TokenizerConfig) -> UnitMetadata:
    counts = Shortlist.of(config).merge(map(read_table, parts.paths()))
    pa.default_memory_pool().release_unused()  # SentencePiece cannot reuse what Arrow has freed.
    unlisted = left_out(counts)
    is_counted_later = config.learns_pieces and unlisted
    tokenizer = (learn_subwords if is_counted_later else learn_tokenizer)(config, counts)
    return save_tokenizer(folder, tokenizer) | {"left_out": unlisted}


def count_pieces(
    folder: Path, words: StoredPath, learnt: StoredPath, config: TokenizerConfig
) -> None:
    counts = count_ids(_load(learnt, config), read_table(words.path))
    write_table(folder / COUNTS, pa.table({"count": counts}))


def sum_pieces(folder: Path, parts: Parts) -> None:
    write_table(folder / COUNTS, pa.table({"count": _sum_of(parts)}))


def rank_pieces(
    folder: Path, parts: Parts, learnt: StoredPath, config: TokenizerConfig
) -> UnitMetadata:
    return save_tokenizer(folder, with_counts(_load(learnt, config), _sum_of(parts)))


SHORTLIST = Step("vocab.shortlist", 1, merge_shortlists)
LEARN = Step("vocab.learn", 3, learn)
COUNT_PIECES = Step("vocab.count_pieces", 1, count_pieces)
SUM_PIECES = Step("vocab.sum_pieces", 1, sum_pieces)
RANK_PIECES = Step("vocab.rank_pieces", 1, rank_pieces)


def _with_all_words_counted(
    runner: Runner, unit: StoredFolder, partitions: Sequence[StoredPath], config: TokenizerConfig
) -> StoredFolder:
    if not (config.learns_pieces and unit.metadata.get("left_out")):
        return unit
    shared = {"learnt": unit.folder(TOKENIZER), "config": config}
    counted = runner.map(COUNT_PIECES, [{"words": words, **shared} for words in partitions])
    parts = merge_down(runner, SUM_PIECES, [each.file(COUNTS) for each in counted], COUNTS)
    return runner.one(RANK_PIECES, parts=parts, **shared)


def learn_each(
    runner: Runner, config: TokenizerConfig, corpora: Sequence[Sequence[StoredPath]]
) -> list[StoredFolder]:
    """Return a tokenizer's folder for each list of count tables."""
    shortlist = Shortlist.of(config)
    tops = [merge_down(runner, SHORTLIST, c, COUNTS, shortlist=shortlist) for c in corpora]
    learnt = runner.map(LEARN, [{"parts": parts, "config": config} for parts in tops])
    units = (
        _with_all_words_counted(runner, unit, partitions, config)
        for unit, partitions in zip(learnt, corpora, strict=True)
    )
    return [tokenizer_in(unit) for unit in units]
