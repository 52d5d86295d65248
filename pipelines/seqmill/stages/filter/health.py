"""The health check, which warns of a source that has slipped, is untranslated or is not raw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words
from seqcore.text.filters.slips import find_slip
from seqcore.text.filters.text_forms import TEXT_FORMS, FormCounts, count_forms
from seqcore.text.languages import are_close_relatives
from seqmill.base.json_values import JsonDict
from seqmill.config.directions import Pair
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, side_columns
from seqmill.sources.packs import Chunk
from seqmill.stages.clean.results import EvalPart, EvalSet
from seqmill.stages.filter.chunks import TrainingChunk, by_source, map_chunks
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_MIN_ROWS = 100  # A smaller source is not checked.
_MOST_COPIES = 0.25  # Names and codes make some rows of a sound corpus equal on both sides.
_SAMPLED_CHUNKS = 8  # Of each source, however large it is.

_CheckedPart = tuple[EvalPart, StoredFolder]


def _findings(sides: Sequence[Words], places: pa.Table, is_parallel: bool) -> UnitMetadata:
    """`places` has the columns that tell where each row is from."""
    found: UnitMetadata = {"forms": list(map(count_forms, sides))}
    if is_parallel:
        source, target = (side.hashes() for side in sides)
        found["copies"] = [int((source == target).all(axis=0).sum()), len(places)]
    if slip := is_parallel and find_slip(sides):
        found["slip"] = places.slice(slip.first_row, 1).to_pylist()[0] | {"offset": slip.offset}
    return found


def check_shard(folder: Path, shard: StoredPath, texts: int, is_parallel: bool) -> UnitMetadata:
    table = read_table(shard.path)
    return _findings(read_words(table)[:texts], table.select(["line"]), is_parallel)


def check_set(folder: Path, rows: StoredPath, texts: int, is_parallel: bool) -> UnitMetadata:
    table = read_table(rows.path)
    sides = list(map(Words.split, side_columns(table, "text")[:texts]))
    return _findings(sides, table.select(["chunk", "line"]), is_parallel)


CHECK = Step("filter.health", 2, check_shard)
CHECK_SET = Step("filter.set_health", 3, check_set)


def _sample(chunks: Sequence[TrainingChunk]) -> list[int]:
    """Choose evenly spaced chunks and the last, so that a longer file keeps most of its choice."""
    stride = 2 ** ((len(chunks) - 1) // _SAMPLED_CHUNKS).bit_length()
    return sorted({*range(0, len(chunks), stride), len(chunks) - 1})


def _slip_warning(subject: str, chunk: Chunk, pair: Pair, slip: JsonDict) -> str:
    (file, line), offset = chunk.places.of_line(slip["line"]), slip["offset"]
    files = next(x.files for x in chunk.parts if str(x.files[0]) == file)
    distance = f"{abs(offset)} {'row' if abs(offset) == 1 else 'rows'}"
    return (
        f"{subject} seems to have slipped from about line {line} of "
        f"{' and '.join(map(str, files))}: each {pair[0]} text fits the {pair[1]} text {distance} "
        f"{'below' if offset > 0 else 'above'} it. Look there for a lost or extra line."
    )


def _set_slip_warning(eval_set: EvalSet, checked: Sequence[_CheckedPart]) -> str | None:
    for part, unit in checked:
        if slip := unit.metadata.get("slip"):
            chunk = part.chunks[slip["chunk"]]
            return _slip_warning(f"The set {eval_set.name}", chunk, eval_set.pair, slip)
    return None


@dataclass(frozen=True)
class _Checker:
    runner: Runner
    is_parallel: bool

    def check(self, chunks: Sequence[TrainingChunk]) -> dict[TrainingChunk, StoredFolder]:
        calls = {
            x: {"shard": x.shard, "texts": len(x.pair)}
            # A model's translations cannot slip.
            | {"is_parallel": self.is_parallel and not x.scanned.source.translate}
            for x in chunks
        }
        return map_chunks(self.runner, CHECK, calls)

    def check_sets(self, sets: Sequence[EvalSet]) -> list[list[_CheckedPart]]:
        """A set is small, so each of its parts is checked that has enough rows."""
        parts = [[x for x in each.parts if x.about_rows >= _MIN_ROWS] for each in sets]
        calls = [
            [
                {"rows": x.rows, "texts": len(each.pair), "is_parallel": self.is_parallel}
                for x in own
            ]
            for each, own in zip(sets, parts, strict=True)
        ]
        units = self.runner.map_groups(CHECK_SET, calls)
        return [list(zip(*own, strict=True)) for own in zip(parts, units, strict=True)]

    def slip_warning(
        self, chunks: Sequence[TrainingChunk], units: dict[TrainingChunk, StoredFolder]
    ) -> str | None:
        """Find where the first slip starts, by bisecting between the chunks of the sample."""
        sampled = _sample(chunks)
        slipped = next((at for at in sampled if "slip" in units[chunks[at]].metadata), None)
        if slipped is None:
            return None
        sound = max((at for at in sampled if at < slipped), default=-1)
        slip = units[chunks[slipped]].metadata["slip"]
        while slipped - sound > 1:
            middle = (sound + slipped) // 2
            if found := self.check([chunks[middle]])[chunks[middle]].metadata.get("slip"):
                slipped, slip = middle, found
            else:
                sound = middle
        chunk = chunks[slipped]
        return _slip_warning(chunk.scanned.source.name or "A source", chunk.raw, chunk.pair, slip)


@dataclass(frozen=True)
class _SideForms:
    source: str
    language: str
    counts: FormCounts


def _side_forms(source: str, pair: Pair, units: Sequence[StoredFolder]) -> Iterator[_SideForms]:
    by_unit = (each.metadata["forms"] for each in units if each.digest)  # A plan may lack some.
    for language, counts in zip(pair, zip(*by_unit, strict=True), strict=False):
        totals = {name: np.sum([x[name] for x in counts], axis=0).tolist() for name in TEXT_FORMS}
        yield _SideForms(source, language, totals)


def _form_warnings(sides: Sequence[_SideForms]) -> Iterator[str]:
    """A form does no harm while all text in that language has it, so it takes a raw source too."""
    for name, form in TEXT_FORMS.items():
        raw = {x.language: x.source for x in reversed(sides) if form.is_absent(*x.counts[name])}
        faulty: dict[str, list[str]] = {}
        for each in sides:
            if each.language in raw and form.is_present(*each.counts[name]):
                faulty.setdefault(each.source, []).append(each.language)
        for source, languages in faulty.items():
            yield (
                f"The {' and '.join(dict.fromkeys(languages))} text of {source} "
                f"{form.description}, unlike that of {raw[languages[0]]}. The model would learn "
                f"both ways of writing. {form.fix}."
            )


def _copies_warning(chunk: TrainingChunk, units: Sequence[StoredFolder]) -> str | None:
    """Warn of a source with many untranslated rows, unless a rule will drop them."""
    counts = [each.metadata["copies"] for each in units if "copies" in each.metadata]
    if not counts or chunk.rules.max_copied_share < 1 or are_close_relatives(*chunk.pair):
        return None
    copies, rows = np.sum(counts, axis=0)
    if copies <= _MOST_COPIES * rows:
        return None
    return (
        f"{copies / rows:.0%} of the rows of {chunk.scanned.label} are untranslated: their "
        f"{chunk.pair[1]} text repeats the {chunk.pair[0]} text. The model would learn to copy. "
        "Check the source's `columns`, or set filter.max_copied_share = 0.7."
    )


def check(
    runner: Runner, chunks: Sequence[TrainingChunk], sets: Sequence[EvalSet], is_parallel: bool
) -> list[str]:
    """Return a warning for each fault. `sets` are the valid and test sets that the job names."""
    groups = by_source(x for x in chunks if x.rules.check_health)
    groups = [group for group in groups if sum(x.raw.rows for x in group) >= _MIN_ROWS]
    if not groups:
        return []
    checker, samples = _Checker(runner, is_parallel), [[x[i] for i in _sample(x)] for x in groups]
    units = checker.check([chunk for sample in samples for chunk in sample])
    sides = [
        side
        for sample in samples
        for side in _side_forms(sample[0].scanned.label, sample[0].pair, [units[x] for x in sample])
    ]
    slips = [checker.slip_warning(group, units) for group in groups]
    copies = [_copies_warning(sample[0], [units[x] for x in sample]) for sample in samples]
    for each, checked in zip(sets, checker.check_sets(sets), strict=True):
        sides += _side_forms(f"the set {each.name}", each.pair, [unit for _, unit in checked])
        slips.append(_set_slip_warning(each, checked))
    return [*filter(None, [*slips, *copies]), *_form_warnings(sides)]
