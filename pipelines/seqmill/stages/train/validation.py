"""Scores the valid set during training. The workers share its rows, and all get the result."""

import copy
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from seqcore.base.background import in_background
from seqcore.inference.network import NetworkModel
from seqcore.inference.translator import Translator
from seqcore.metrics.scoring import add_text_sums
from seqcore.metrics.sums import Sums, add_up, mean_of_each
from seqcore.metrics.table import metrics_of
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqcore.models.devices import autocast
from seqcore.models.interfaces import Network
from seqcore.tasks import TASKS
from seqcore.text.directions import Direction, direction_name
from seqcore.training.execution import training_dtype
from seqcore.training.worker_group import WorkerGroup
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.job_code import load_metric
from seqmill.stages.train.paragraphs import with_splitting
from seqmill.stages.train.spec import Metrics, Training, ValidRows
from seqmill.store import StoredPath

Sides = Sequence[Sequence[str]]
Measure = Callable[[NetworkModel[Any], Sides], Sums]

_BATCH_ROWS = 256  # Batches do not depend on the number of workers, so neither do the scores.
# Several directions share the first number of rows, but each gets at least the second.
_ROWS_IN_ALL, _FEWEST_ROWS = 4096, 100


def _read_sides(files: Sequence[StoredPath], most_rows: int | None = None) -> list[list[str]]:
    table = pa.concat_tables(read_table(file.path) for file in files)
    if most_rows and len(table) > most_rows:
        table = table.take(np.arange(most_rows) * len(table) // most_rows)
    return [side.to_pylist() for side in side_columns(table, "raw")]


def _valid_sides(training: Training) -> dict[Direction, Sides]:
    """Return the texts by direction. With many directions, a sample keeps each checkpoint quick."""
    most = max(_ROWS_IN_ALL // len(training.valid), _FEWEST_ROWS)
    by_direction: dict[Direction, Sides] = {
        each.direction: _read_sides(each.files, most)[:: -1 if each.is_reversed else 1]
        for each in training.valid
        if isinstance(each, ValidRows)
    }
    files = [each for each in training.valid if isinstance(each, StoredPath)]
    return by_direction or {training.settings.languages: _read_sides(files)}


def _place_of(training: Training, texts: Sequence[str]) -> str:
    """Find a valid row's file and line by its texts. Only an error needs them."""
    files = (x for each in training.valid for x in getattr(each, "files", [each]))
    for file in files:
        for row in read_table(file.path).to_pylist():
            if {row["raw_0"], row["raw_1"]} == set(texts) and training.valid_places:
                return training.valid_places[file.digest][row["chunk"]].name(row["line"])
    return "The valid set"


def _measurer(
    training: Training, direction: Direction, rows: int, group: WorkerGroup
) -> tuple[Measure, list[slice]]:
    """Return the function that scores a batch, and the batches."""
    settings = training.settings
    if not TASKS[settings.task].translates:
        batches = [slice(at, at + _BATCH_ROWS) for at in range(0, rows, _BATCH_ROWS)]
        return lambda scored, batch: scored.measure(batch), batches

    scorer = Scorer.for_model(direction[1], settings.clean, training.bleu_tokenizer)
    scorer.require_usable()
    own = load_metric(training.config.best_by, training.own_metric) if training.own_metric else None

    def translate(scored: NetworkModel[Any], batch: Sides) -> Sums:
        assert isinstance(scored, Translator)
        rows = scored.in_direction(*direction).measure_rows(batch)
        sums = [row.sums for row in add_text_sums(rows, batch[1], scorer, EvaluateConfig())]
        if own:
            texts = batch[0], [row.output for row in rows], batch[1]
            with torch.autocast(group.device.type, enabled=False):  # It may run a network too.
                sums += own.row_sums(
                    texts, lambda row: _place_of(training, [x[row] for x in batch])
                )
        return add_up(sums)

    # Search is slow, so each worker gets an equal share of the rows, as one batch.
    return translate, [slice(rank, None, group.size) for rank in range(group.size)]


def validation_dtype(
    model: NetworkModel[Any], training: Training, group: WorkerGroup
) -> torch.dtype:
    """A CPU validates in fp32, as a finished model runs there."""
    dtype = training_dtype(model.model, training.config, group)
    return torch.float32 if group.device.type == "cpu" else dtype


def validator(
    model: NetworkModel[Any], training: Training, group: WorkerGroup
) -> Callable[[Network], Metrics]:
    """Return the function that scores a network like the model's. Every worker must call it."""
    texts, sample = _valid_sides(training), training.sample
    measurers = {x: _measurer(training, x, len(sides[0]), group) for x, sides in texts.items()}
    dtype = validation_dtype(model, training, group)
    # The sample's shards are read in the background, as they are not needed before a checkpoint.
    share = in_background(sample.share_of_paragraphs if sample and group.is_rank_zero else float)

    def score(scored: NetworkModel[Any], direction: Direction) -> Metrics:
        (measure, batches), sides = measurers[direction], texts[direction]
        with autocast(group.device, dtype):
            own = range(group.rank, len(batches), group.size)
            local = {i: measure(scored, [side[batches[i]] for side in sides]) for i in own}
        sums = ChainMap(*group.gather(local))
        return metrics_of(add_up(sums[index] for index in range(len(batches))))

    def validate(network: Network) -> Metrics:
        scored = copy.copy(model)
        scored.model, scored.search_dtype = network, dtype
        if sample:  # Validation splits lines into sentences if the finished translator will.
            scored.settings = with_splitting(model.settings, group.gather(share.result())[0])
        scores = {direction_name(each): score(scored, each) for each in texts}
        if not training.settings.directions:
            return next(iter(scores.values()))
        by_direction = {f"{x}.{name}": value for x in scores for name, value in scores[x].items()}
        return mean_of_each(list(scores.values())) | by_direction

    return validate
