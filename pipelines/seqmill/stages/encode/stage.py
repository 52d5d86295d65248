"""encode: each shard's kept rows as ids, with the line that each came from."""

from pathlib import Path

import pyarrow as pa

from seqcore.base.ragged import Ragged
from seqcore.text.words import lists_from_arrow, lists_to_arrow
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.stage import Filtered, KeptRows
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import Output, UnitMetadata

IDS = "ids.arrow"


def encode(
    folder: Path, kept: KeptRows, vocabularies: Vocabularies, is_tagged: bool
) -> UnitMetadata:
    lines, sides = kept.read()
    ids = vocabularies.processor().encode(sides, is_tagged)
    columns = {f"ids_{index}": lists_to_arrow(side) for index, side in enumerate(ids)}
    write_table(folder / IDS, pa.table({"line": lines, **columns}))
    return {
        "rows": len(lines),
        "tokens": [len(side.values) for side in ids],
        "longest": max(int(side.lengths.max(initial=0)) for side in ids),
    }


def read_ids(shard: Output) -> list[Ragged]:
    """Return the ids of each side, without <bos> or <eos>."""
    return [lists_from_arrow(side) for side in side_columns(read_table(shard.path / IDS), "ids")]


ENCODE = Step("encode", 2, encode)


def run(
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    vocabularies: Vocabularies,
    is_tagged: bool,
) -> list[Output]:
    how = {"vocabularies": vocabularies, "is_tagged": is_tagged}
    calls = [{"kept": kept, **how} for kept in filtered.kept]
    return runner.map(ENCODE, calls, cleaned.origins)
