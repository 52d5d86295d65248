"""What must hold for every task in the table."""

import subprocess
import sys
from dataclasses import replace

import pytest

from seqcore.metrics.table import METRICS
from seqcore.tasks import TASKS
from seqcore.text.filters.config import FilterConfig
from seqcore.training.config import TrainConfig


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_names_only_kinds_metrics_and_keys_that_exist(task):
    assert task.default_kind in task.kinds
    assert {*task.best_by, *task.gate_by} <= set(METRICS)
    defaults = task.defaults()
    train = replace(TrainConfig(), **defaults["train"])
    assert {*task.exclusive_train_options, *task.train_keys_read} <= set(vars(train))
    assert set(defaults["filter"]) <= set(vars(FilterConfig()))


def test_the_table_imports_neither_torch_nor_sacrebleu():
    """A served n-gram model's environment has neither."""
    script = "import sys, seqcore.loading; print({'torch', 'sacrebleu'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
