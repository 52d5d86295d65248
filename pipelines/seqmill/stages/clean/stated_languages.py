"""The check that a source with two sides is not in another of the job's many languages."""

from collections.abc import Sequence
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.config.directions import JobDirections, Pair
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words
from seqmill.stages.clean.results import ROWS, CleanedShard
from seqmill.store import StoredPath, UnitMetadata

_SAMPLE_ROWS = 200


def identify_sides(folder: Path, shard: StoredPath, pair: Pair) -> UnitMetadata:
    from seqcore.text.filters.language_id import language_in_place_of  # Slow to import.

    sides = (side.text().to_pylist() for side in read_words(read_table(shard.path)[:_SAMPLE_ROWS]))
    return {"read_as": list(map(language_in_place_of, sides, pair))}


IDENTIFY = Step("clean.identify", 1, identify_sides)


def check_stated_languages(
    runner: Runner, shards: Sequence[CleanedShard], directions: JobDirections
) -> None:
    """Refuse a source whose first rows show that it was listed under the wrong pair.

    The scan finds sides that are in the wrong order. It cannot find these, because it does not
    know the job's other languages, so that adding one reads no file again.
    """
    languages = directions.languages
    if len(languages) <= 2:
        return
    from seqcore.text.languages import same_language_among  # Slow to import.

    firsts: dict[tuple[int, Pair], CleanedShard] = {}
    for shard in shards:
        if len(shard.chunk.sides) == 2 and not shard.source.source.columns:
            firsts.setdefault((id(shard.source), shard.pair), shard)
    calls = [{"shard": each.unit.file(ROWS), "pair": each.pair} for each in firsts.values()]
    for shard, unit in zip(firsts.values(), runner.map(IDENTIFY, calls), strict=True):
        others = [each for each in languages if each not in shard.pair]
        for stated, found in zip(shard.pair, unit.metadata.get("read_as", ()), strict=False):
            if found and (other := same_language_among(found, others)):
                raise InputError(
                    f"{shard.chunk.parts[0].files[0]}: the side that is taken for {stated} reads "
                    f"as {other}. Correct the source's `languages`, or the file's own names for "
                    "them. If they are right, set the source's `columns`, such as [1, 2]."
                )
