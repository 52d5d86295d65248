"""Finds what the parent or the champion was trained on, from its record or else from the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seqcore.base.checksums import verify_checksums
from seqcore.inference.model_folder import WEIGHTS_FILE, read_provenance
from seqcore.text.columns import Words
from seqmill.base.json_values import JsonDict
from seqmill.engine.runner import Runner
from seqmill.engine.tables import read_table, read_words
from seqmill.stages.filter.seen_rows import (
    SeenRows,
    TrainingHistory,
    file_marks,
    read_record,
    record_rows,
)
from seqmill.store import StoredFolder, StoredPath
from seqmill.store.journal import read_journals

# In a store of format 1, the files of a cleaned shard and of the held-out source texts' hashes.
_SHARD, _HELD_SOURCES = "rows.arrow", "sources.arrow"


@dataclass(frozen=True)
class EarlierModel:
    title: str
    provenance: JsonDict
    record: TrainingHistory | None  # Folders from 0.1.0, and published models, have none.

    @classmethod
    def read(cls, title: str, folder: Path, home: StoredFolder) -> "EarlierModel":
        verify_checksums(folder, ["seen/*"])
        return cls(title, read_provenance(folder), read_record(folder, home))

    @property
    def has_recipe(self) -> bool:
        """Whether seqmill trained it. Nothing is known of a published model's rows."""
        return "recipe" in self.provenance


@dataclass(frozen=True)
class EarlierModels:
    parent: EarlierModel | None
    # The champion and the other models to avoid. It is slow, since it asks the registry.
    find_others: Callable[[], list[EarlierModel]]


@dataclass(frozen=True)
class _OfferedRows:
    """A cleaned shard without its held-out rows: the most that a run can have trained on."""

    shard: StoredPath
    held_sources: StoredPath | None

    def read(self) -> tuple[np.ndarray, list[Words]]:
        sides = read_words(read_table(self.shard.path))
        held = read_table(self.held_sources.path)["source"] if self.held_sources else []
        rows = np.flatnonzero(~np.isin(sides[0].hashes()[0], np.asarray(held, np.uint64)))
        return rows, [side.take(rows) for side in sides]


def _data_units(weights: str, runner: Runner) -> list[StoredFolder]:
    """Return the cleaning and filter units of a run that made those weights, if all are there."""
    store = runner.store
    for journal in reversed(read_journals(store)):
        names = [name.split("/") for name in sorted(journal.uses)]
        trained = (store.find(stage, key) for stage, key in names if stage == "train")
        if any(unit and unit.files.get(WEIGHTS_FILE) == weights for unit in trained):
            wanted = [(stage, key) for stage, key in names if stage in ("clean", "filter")]
            if runner.journal:
                runner.journal.claim(map("/".join, wanted))
            if all(units := list(store.map(lambda name: store.find(*name), wanted))):
                return list(filter(None, units))
    return []


def _from_the_store(provenance: JsonDict, runner: Runner) -> SeenRows | None:
    units, recipe = _data_units(provenance["weights_sha256"], runner), provenance["recipe"]
    held = next((unit.file(_HELD_SOURCES) for unit in units if _HELD_SOURCES in unit.files), None)
    if not (shards := [unit for unit in units if _SHARD in unit.files and "rows" in unit.metadata]):
        return None
    parts = [_OfferedRows(shard.file(_SHARD), held) for shard in shards]
    rows = sum(sum(shard.metadata["rows"].values()) for shard in shards)
    return record_rows(runner, "filter", recipe["task"], parts, rows, len(recipe["languages"]))


def _training_runs(provenance: JsonDict) -> Iterator[JsonDict]:
    """Yield the provenance of the model, and of each ancestor that gave it weights."""
    while "recipe" in provenance:
        yield provenance
        parent = provenance["recipe"].get("parent") or {}
        provenance = parent if parent.get("gave_weights") else {}


def training_history(model: EarlierModel | None, runner: Runner) -> TrainingHistory:
    """Return the model's record. If it has none, rebuild one from its runs' units in the store."""
    if not model:
        return TrainingHistory()
    if model.record:
        return replace(model.record, title=model.title)
    runs, files = [], dict[str, list[str]]()
    for provenance in _training_runs(model.provenance):
        if rows := _from_the_store(provenance, runner):
            runs.append(rows)
            continue
        recipe = provenance["recipe"]
        sources = (each for each in recipe["sources"] if each["split"] == "train")
        marks = files.setdefault(recipe["task"], [])
        for file in (file for each in sources for file in each["files"]):
            marks += file_marks(file["sha256"], file["bytes"], file["lines"])
    return TrainingHistory(runs, files, title=model.title)
