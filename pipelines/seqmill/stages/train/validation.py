"""Scores the valid set during training. The workers share its rows, and all get the result."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from seqcore.inference.network import NetworkModel
from seqcore.metrics.scoring import add_text_sums
from seqcore.metrics.sums import Sums, add_up
from seqcore.metrics.table import metrics_of
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqcore.tasks import TASKS
from seqcore.training.worker_group import WorkerGroup
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.train.spec import Metrics, Training

Sides = Sequence[Sequence[str]]

_BATCH_ROWS = 256  # Batches do not depend on the number of workers, so neither do the scores.


def _validate(
    measure: Callable[[Sides], Sums], sides: Sides, batches: Sequence[slice], group: WorkerGroup
) -> Metrics:
    indices = range(group.rank, len(batches), group.size)
    local = {index: measure([side[batches[index]] for side in sides]) for index in indices}
    sums = ChainMap(*group.gather(local))
    return metrics_of(add_up(sums[index] for index in range(len(batches))))


def validator(
    model: NetworkModel[Any], training: Training, group: WorkerGroup
) -> Callable[[], Metrics]:
    """Return the function that scores the model's current weights. Every worker must call it."""
    table = pa.concat_tables(read_table(file.path) for file in training.valid)
    sides, settings = [side.to_pylist() for side in side_columns(table, "raw")], model.settings
    if not TASKS[settings.task].translates:
        batches = [slice(at, at + _BATCH_ROWS) for at in range(0, len(table), _BATCH_ROWS)]
        return partial(_validate, model.measure, sides, batches, group)

    scorer = Scorer.for_model(settings.languages[1], settings.clean, training.bleu_tokenizer)
    scorer.require_usable()

    def translate(batch: Sides) -> Sums:
        rows = add_text_sums(model.measure_rows(batch), batch[1], scorer, EvaluateConfig())
        return add_up(row.sums for row in rows)

    # Search is slow, so each worker gets an equal share of the rows, as one batch.
    shares = [slice(rank, None, group.size) for rank in range(group.size)]
    return partial(_validate, translate, sides, shares, group)
