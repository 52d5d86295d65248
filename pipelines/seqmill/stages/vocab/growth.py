"""Measures how much of the corpus a parent's tokenizers cannot spell, and grows them for it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import naming
from seqcore.text.directions import Direction
from seqcore.tokenizers.config import PublishedTokenizerConfig
from seqcore.tokenizers.growth import count_unspelled, grown, least_count
from seqcore.tokenizers.vocabulary import sum_counts
from seqcore.tokenizers.wordwise import WordwiseTokenizer
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.results import KeptRows
from seqmill.stages.input_models import NEEDS_CODES, SPELLS_EVERYTHING
from seqmill.stages.vocab.counts import COUNTS
from seqmill.stages.vocab.learning import MAPPING, TOKENIZER, tokenizer_in
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import UnitMetadata

log = logging.getLogger(__name__)

_MAX_NEW_TOKENS = 50_000
# Each task passes on only the most frequent, so that its size does not grow with the corpus.
_MAX_LISTED = 4 * _MAX_NEW_TOKENS
# In a count table, these two rows hold totals. No token has a control character.
_ALL, _UNSPELLED = "\0all", "\0unspelled"
_SHOWN = 10


@dataclass(frozen=True)
class Growth:
    unspelled_share: float  # Of the characters for subwords, and otherwise of the tokens.
    added_tokens: int


def _write(folder: Path, tables: Sequence[pa.Table]) -> None:
    write_table(folder / COUNTS, sum_counts(tables)[: _MAX_LISTED + 2])


def find_unspelled(
    folder: Path, kept: KeptRows, vocabularies: Vocabularies, sides: Sequence[int]
) -> None:
    texts, tokenizers, tables = kept.read()[1], vocabularies.load(), []
    for side in sides:
        table, total = count_unspelled(tokenizers[side], texts[side])
        totals = [total, int(table["count"].to_numpy().sum())]
        tables += [table, pa.table([[_ALL, _UNSPELLED], totals], schema=table.schema)]
    _write(folder, tables)


def merge_unspelled(folder: Path, parts: Parts) -> None:
    _write(folder, list(map(read_table, parts.paths())))


def _grow_folder(
    folder: Path,
    vocabularies: Vocabularies,
    side: int,
    unspelled: pa.Table,
    directions: Sequence[Direction],
) -> UnitMetadata:
    config, tokenizer = vocabularies.config, vocabularies.load()[side]
    if isinstance(config, PublishedTokenizerConfig):
        from seqcore.tokenizers.published.growth import grow_published

        characters, source = unspelled["token"].to_pylist(), vocabularies.folders[0]
        directions = [config.languages] if config.languages else directions
        with naming("in model.from"):
            added = grow_published(source, folder, characters, directions)
        return {"added": len(added), "examples": added[:_SHOWN]}
    assert isinstance(tokenizer, WordwiseTokenizer)
    (larger := grown(tokenizer, unspelled)).save(folder)
    added = list(larger.vocabulary.tokens[len(tokenizer.vocabulary) :])
    return {"added": len(added), "examples": added[:_SHOWN], MAPPING: larger.mapping_digest()}


def grow(
    folder: Path,
    parts: Parts,
    vocabularies: Vocabularies,
    side: int,
    adds_codes: bool,
    may_grow: bool,
    directions: Sequence[Direction] = (),  # Only if there are several.
) -> UnitMetadata:
    """Write the grown tokenizer, unless it would be the same."""
    counts = sum_counts(list(map(read_table, parts.paths())))
    write_table(folder / COUNTS, counts[:_MAX_LISTED])
    is_total = pc.field("token").isin([_ALL, _UNSPELLED])
    totals = dict(zip(*counts.filter(is_total).to_pydict().values(), strict=True))
    is_frequent = pc.field("count") >= least_count(vocabularies.load()[side])
    unspelled = counts.filter(~is_total & is_frequent)[: _MAX_NEW_TOKENS * may_grow]
    metadata = {"all": totals[_ALL], "unspelled": totals[_UNSPELLED], "added": 0}
    if len(unspelled) or adds_codes:
        metadata |= _grow_folder(folder / TOKENIZER, vocabularies, side, unspelled, directions)
    return metadata


FIND = Step("vocab.unspelled", 1, find_unspelled)
MERGE = Step("vocab.sum_unspelled", 1, merge_unspelled)
GROW = Step("vocab.grow", 1, grow)


def _report(results: Sequence[UnitMetadata], unit: str) -> Growth:
    unspelled, total, added = (
        sum(x[key] for x in results) for key in ("unspelled", "all", "added")
    )
    growth = Growth(unspelled / max(total, 1), added)
    if unspelled or added:
        examples = " ".join([each for x in results for each in x.get("examples", ())][:_SHOWN])
        log.info(
            "The parent's tokenizer cannot spell %.3g%% of the corpus's %s. %s",
            100 * growth.unspelled_share,
            unit,
            f"It gets {added:,} new token(s), such as: {examples}"
            if added
            else "It stays as it is.",
        )
    return growth


def run(
    runner: Runner,
    parent: Vocabularies,
    cleaned: Cleaned,
    kept: Sequence[KeptRows],
    may_grow: bool,
) -> tuple[Vocabularies, Growth]:
    adds_codes = any(each.metadata.get(NEEDS_CODES) for each in parent.learnt)
    if all(each.metadata.get(SPELLS_EVERYTHING) for each in parent.learnt) and not adds_codes:
        return parent, Growth(0.0, 0)
    directions, unlabelled, units = cleaned.directions, replace(parent, labels=None), []
    sides = list(range(len(directions.all[0])))
    by_shard = [unlabelled.at(directions.places(shard.pair)) for shard in cleaned.training]
    for group in [sides] if len(parent.learnt) == 1 else [[side] for side in sides]:
        calls = [
            {"kept": rows, "sides": group, "vocabularies": own}
            for rows, own in zip(kept, by_shard, strict=True)
        ]
        found = runner.map(FIND, calls, cleaned.origins)
        parts = merge_down(runner, MERGE, [unit.file(COUNTS) for unit in found], COUNTS)
        choices = {"side": group[0], "adds_codes": adds_codes, "may_grow": may_grow}
        several = {"directions": directions.all} if directions.are_several else {}
        units.append(runner.one(GROW, parts=parts, vocabularies=unlabelled, **choices, **several))
    learnt = [
        old if unit.metadata.get("added") == 0 else tokenizer_in(unit)
        for old, unit in zip(parent.learnt, units, strict=True)
    ]
    results = [unit.metadata for unit in units if unit.digest]  # A plan may not have them yet.
    unit_name = "characters" if parent.config.learns_pieces else "tokens"
    return replace(parent, learnt=learnt), _report(results, unit_name)
