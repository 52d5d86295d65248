"""The share of each valid and test set's words, on each side, that no kept training row has.

The vocabulary cannot tell, because subwords spell any word. So the words are looked up in each
partition of the training rows' word counts.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.columns import Words
from seqcore.tokenizers.config import SplitterConfig
from seqcore.tokenizers.wordwise import split_words
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import array, read_table, side_columns, write_table
from seqmill.engine.user_code import UserCode
from seqmill.stages.evaluate.set_scores import write_metrics
from seqmill.stages.scored_sets import DirectedSet
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, local_paths

_SIDES = ("source", "target")


def collect(
    folder: Path,
    sets: Sequence[Sequence[StoredPath]],
    splittings: Sequence[SplitterConfig],
    code: UserCode | None,
) -> None:
    """Write each side's distinct words, with how often each set has them."""
    if code:
        code.activate()
    tables = [pa.concat_tables(map(read_table, local_paths(parts))) for parts in sets]
    set_of_row = np.repeat(np.arange(len(sets)), list(map(len, tables)))
    texts = side_columns(pa.concat_tables(tables), "text")
    for side, text, splitting in zip(_SIDES, texts, splittings, strict=True):
        words = split_words(Words.split(text), splitting.splitter(), splitting.whole_words)
        counts = {
            f"count_{index}": words.take(np.flatnonzero(set_of_row == index)).counts()
            for index in range(len(sets))
        }
        write_table(folder / f"{side}.arrow", pa.table({"word": words.dictionary, **counts}))


def look_for(folder: Path, counts: Sequence[StoredPath], wanted: StoredFolder) -> None:
    """Write which of the `wanted` words occur in one partition's `counts` of each side."""
    for side, path in zip(_SIDES, local_paths(counts), strict=True):
        used = array(read_table(path), "token")
        is_seen = pc.is_in(array(read_table(wanted.path / f"{side}.arrow"), "word"), used)
        write_table(folder / f"{side}.arrow", pa.table({"is_seen": is_seen}))


def _seen_in_any(parts: Parts) -> dict[str, np.ndarray]:
    seen = dict.fromkeys(_SIDES, np.array(False))
    for unit in parts.paths():
        for side in _SIDES:
            seen[side] = seen[side] | read_table(unit / f"{side}.arrow")["is_seen"].to_numpy()
    return seen


def merge(folder: Path, parts: Parts) -> None:
    for side, is_seen in _seen_in_any(parts).items():
        write_table(folder / f"{side}.arrow", pa.table({"is_seen": is_seen}))


def rate(folder: Path, wanted: StoredFolder, seen: Parts, index: int) -> UnitMetadata:
    """Return the shares of unknown words in the set with this index."""
    metrics = {}
    for side, is_seen in _seen_in_any(seen).items():
        counts = read_table(wanted.path / f"{side}.arrow")[f"count_{index}"].to_numpy()
        metrics[f"{side}_oov_rate"] = float(counts[~is_seen].sum() / max(counts.sum(), 1))
    return write_metrics(folder, metrics)


COLLECT = Step("evaluate.words", 3, collect)
LOOK_FOR = Step("evaluate.seen", 3, look_for)
MERGE = Step("evaluate.seen_anywhere", 1, merge)
RATE = Step("evaluate.oov", 2, rate)


def measure(
    runner: Runner,
    sets: Sequence[DirectedSet],
    words: Sequence[Sequence[StoredPath]],
    vocabularies: Vocabularies,
) -> list[StoredFolder]:
    """Return a unit for each set. `words` is what `count_words` returned."""
    files = [[part.rows for part in each.parts] for each in sets]
    splittings, code = vocabularies.word_splittings, vocabularies.code
    wanted = runner.one(COLLECT, sets=files, splittings=splittings, code=code)
    calls = [{"counts": counts, "wanted": wanted} for counts in zip(*words, strict=True)]
    shared = {"wanted": wanted, "seen": merge_down(runner, MERGE, runner.map(LOOK_FOR, calls))}
    return runner.map(RATE, [{"index": index, **shared} for index in range(len(sets))])
