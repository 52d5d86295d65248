"""A small network of every family for each of its tasks, with generated rows to train on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.models.building import build_translator, build_with_head, build_word_vectors
from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.families import FAMILIES
from seqcore.models.heads import CausalLm, LabelClassifier, MaskedLm
from seqcore.training.batching import Shard
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.labelling import LabellingObjective
from seqcore.training.objectives.masked_lm import MaskedLmObjective
from seqcore.training.objectives.next_token import RowsObjective, RunningTextObjective
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.objectives.word_contexts import WordContextObjective
from seqcore.training.worker_group import WorkerGroup

_VOCABULARY, _LABELS, _ROWS = 48, 3, 96
_SIZES = VocabularySizes(_VOCABULARY, _VOCABULARY, shared=True, labels=_LABELS)
_COUNTS = {"counts": [10] * _VOCABULARY}


def _text(seed: int) -> Ragged:
    """Return rows that count upwards, which a network learns in a few steps."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 14, _ROWS)
    rows = Ragged(
        np.repeat(random.integers(4, _VOCABULARY - 14, _ROWS), lengths), offsets_of(lengths)
    )
    return rows.with_values(rows.values + rows.positions())


TEXT, _OTHER_TEXT = _text(0), _text(1)
_ROW_LABELS = Ragged(TEXT.lengths % _LABELS + 1, np.arange(_ROWS + 1))
_TAGS = TEXT.with_values(TEXT.values % _LABELS + 1)


@dataclass(frozen=True)
class _Task:
    role: str  # The network that a family needs for it.
    build: Callable[[ModelConfig], Any]
    objective: Any
    sides: list[Ragged]
    arguments: Mapping[str, Any] = field(default_factory=dict)


def _headed(head: Any) -> Callable[[ModelConfig], Any]:
    return lambda config: build_with_head(head, config, _SIZES)


_LM, _LABELLER = _headed(CausalLm), _headed(LabelClassifier)
_TASKS = {
    "translate": _Task(
        "translator", lambda x: build_translator(x, _SIZES), TranslationObjective, [TEXT, TEXT]
    ),
    "lm": _Task("one_way", _LM, RunningTextObjective, [TEXT], _COUNTS),
    "lm-rows": _Task("one_way", _LM, RowsObjective, [TEXT, _ROW_LABELS], _COUNTS),
    "mlm": _Task("two_way", _headed(MaskedLm), MaskedLmObjective, [TEXT, _OTHER_TEXT]),
    "classify": _Task("two_way", _LABELLER, LabellingObjective, [TEXT, _ROW_LABELS]),
    "tag": _Task("two_way", _LABELLER, LabellingObjective, [TEXT, _TAGS], {"is_tagging": True}),
    "classify-one-way": _Task("one_way", _LABELLER, LabellingObjective, [TEXT, _ROW_LABELS]),
    "tag-one-way": _Task(
        "one_way", _LABELLER, LabellingObjective, [TEXT, _TAGS], {"is_tagging": True}
    ),
    "embed": _Task(
        "vectors", lambda x: build_word_vectors(x, _SIZES), WordContextObjective, [TEXT], _COUNTS
    ),
}


@dataclass(frozen=True)
class Case:
    task: str
    kind: str

    def __str__(self) -> str:
        return f"{self.task}-{self.kind}"

    def trainer(
        self,
        group: WorkerGroup,
        callbacks: TrainerCallbacks | None = None,
        dropout: float = 0.0,
        **settings: Any,
    ) -> Trainer[Any]:
        """Return a trainer whose network starts from the same weights on every device."""
        task = _TASKS[self.task]
        shape: dict[str, Any] = {"layers": 2, "dim": 32, "heads": 2, "context": 6}
        is_two_way = task.role != "one_way"
        torch.manual_seed(0)
        model = task.build(
            ModelConfig(kind=self.kind, dropout=dropout, bidirectional=is_two_way, **shape)
        ).to(group.device)
        defaults: dict[str, Any] = {
            "steps": 6,
            "batch_tokens": 128,
            "sequence_length": 8,
            "precision": "fp32",
        }
        defaults |= {"schedule": "constant", "warmup": 1, "learning_rate": 0.003, "log_every": 1}
        defaults |= {"negatives": 4 * (self.task == "embed"), "subsample": 0, "compile": False}
        config = TrainConfig(**defaults | settings).resolved(model.config.dim, kind=self.kind)
        shards = [Shard(_ROWS, lambda: task.sides)]
        objective = task.objective(model, shards, config, group, 1, **task.arguments)
        return Trainer(model, objective, config, group, 1, callbacks or TrainerCallbacks())


CASES = [
    Case(name, kind)
    for name, task in _TASKS.items()
    for kind, family in FAMILIES.items()
    if getattr(family, task.role)
]
