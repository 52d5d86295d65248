"""The share of each valid and test set's words, on each side, that no kept training row has.

The vocabulary cannot tell, because subwords spell any word. So each shard is searched (map).
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.columns import Words
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.tokenizer import split_into_spans, split_words
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, side_columns, write_table
from seqmill.stages.clean import Cleaned, EvalSet
from seqmill.stages.evaluate.set_scores import write_metrics
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_SIDES = ("source", "target")


def _splitters(vocabularies: Vocabularies) -> list[Splitter]:
    if vocabularies.code:
        vocabularies.code.activate()
    return [each.splitter() for each in vocabularies.word_splittings]


def collect(folder: Path, sets: Sequence[Sequence[StoredPath]], vocabularies: Vocabularies) -> None:
    """Write each side's distinct words, with how often each set has them."""
    tables = [pa.concat_tables(read_table(part.path) for part in parts) for parts in sets]
    set_of_row = np.repeat(np.arange(len(sets)), list(map(len, tables)))
    texts = side_columns(pa.concat_tables(tables), "text")
    for side, text, splitter in zip(_SIDES, texts, _splitters(vocabularies), strict=True):
        words = split_words(Words.split(text), splitter, vocabularies.config.whole_words)
        counts = {
            f"count_{index}": words.take(np.flatnonzero(set_of_row == index)).counts()
            for index in range(len(sets))
        }
        write_table(folder / f"{side}.arrow", pa.table({"word": words.dictionary, **counts}))


def look_for(
    folder: Path, kept: KeptRows, wanted: StoredFolder, vocabularies: Vocabularies
) -> None:
    """Write which of the `wanted` words occur in a shard's kept rows."""
    for side, words, splitter in zip(_SIDES, kept.read()[1], _splitters(vocabularies), strict=True):
        spaced, split = split_into_spans(words, splitter, vocabularies.config.whole_words)
        used = split.dictionary.filter(split.take(np.flatnonzero(spaced.counts())).counts() > 0)
        is_seen = pc.is_in(array(read_table(wanted.path / f"{side}.arrow"), "word"), used)
        write_table(folder / f"{side}.arrow", pa.table({"is_seen": is_seen}))


def rate(
    folder: Path, wanted: StoredFolder, seen: Sequence[StoredFolder], index: int
) -> UnitMetadata:
    """Return the shares of unknown words in the set with this index."""
    metrics = {}
    for side in _SIDES:
        counts = read_table(wanted.path / f"{side}.arrow")[f"count_{index}"].to_numpy()
        is_seen = np.zeros(len(counts), bool)
        for unit in seen:
            is_seen |= read_table(unit.path / f"{side}.arrow")["is_seen"].to_numpy()
        metrics[f"{side}_oov_rate"] = float(counts[~is_seen].sum() / max(counts.sum(), 1))
    return write_metrics(folder, metrics)


COLLECT = Step("evaluate.words", 2, collect)
LOOK_FOR = Step("evaluate.seen", 2, look_for)
RATE = Step("evaluate.oov", 1, rate)


def run(
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    sets: Sequence[EvalSet],
    vocabularies: Vocabularies,
) -> list[StoredFolder]:
    files = [[part.rows for part in each.parts] for each in sets]
    wanted = runner.one(COLLECT, sets=files, vocabularies=vocabularies)
    shared = {"wanted": wanted, "vocabularies": vocabularies}
    seen = runner.map(LOOK_FOR, [shared | {"kept": k} for k in filtered.kept], cleaned.origins)
    calls = [{"wanted": wanted, "seen": seen, "index": index} for index in range(len(sets))]
    return runner.map(RATE, calls)
