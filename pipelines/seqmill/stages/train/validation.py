"""Scores the valid set during training. The workers share its rows, and all get the result."""

import copy
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import torch

from seqcore.base.background import in_background
from seqcore.inference.network import NetworkModel
from seqcore.metrics.scoring import add_text_sums
from seqcore.metrics.sums import Sums, add_up
from seqcore.metrics.table import metrics_of
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqcore.models.devices import autocast
from seqcore.models.interfaces import Network
from seqcore.tasks import TASKS
from seqcore.training.execution import training_dtype
from seqcore.training.worker_group import WorkerGroup
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.train.paragraphs import with_splitting
from seqmill.stages.train.spec import Metrics, Training

Sides = Sequence[Sequence[str]]
Measure = Callable[[NetworkModel[Any], Sides], Sums]

_BATCH_ROWS = 256  # Batches do not depend on the number of workers, so neither do the scores.


def _measurer(
    model: NetworkModel[Any], training: Training, rows: int, group: WorkerGroup
) -> tuple[Measure, list[slice]]:
    """Return the function that scores a batch, and the batches."""
    settings = model.settings
    if not TASKS[settings.task].translates:
        batches = [slice(at, at + _BATCH_ROWS) for at in range(0, rows, _BATCH_ROWS)]
        return lambda scored, batch: scored.measure(batch), batches

    scorer = Scorer.for_model(settings.languages[1], settings.clean, training.bleu_tokenizer)
    scorer.require_usable()

    def translate(scored: NetworkModel[Any], batch: Sides) -> Sums:
        rows = add_text_sums(scored.measure_rows(batch), batch[1], scorer, EvaluateConfig())
        return add_up(row.sums for row in rows)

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
    table = pa.concat_tables(read_table(file.path) for file in training.valid)
    sides, sample = [side.to_pylist() for side in side_columns(table, "raw")], training.sample
    measure, batches = _measurer(model, training, len(table), group)
    dtype = validation_dtype(model, training, group)
    # The sample's shards are read in the background, as they are not needed before a checkpoint.
    share = in_background(sample.share_of_paragraphs if sample and group.is_rank_zero else float)

    def validate(network: Network) -> Metrics:
        scored = copy.copy(model)
        scored.model, scored.search_dtype = network, dtype
        if sample:  # Validation splits lines into sentences if the finished translator will.
            scored.settings = with_splitting(model.settings, group.gather(share.result())[0])
        with autocast(group.device, dtype):
            own = range(group.rank, len(batches), group.size)
            local = {i: measure(scored, [side[batches[i]] for side in sides]) for i in own}
        sums = ChainMap(*group.gather(local))
        return metrics_of(add_up(sums[index] for index in range(len(batches))))

    return validate
