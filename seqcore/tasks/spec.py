"""`TaskSpec`: everything that differs from one task to another.

Reading a job file must not import torch, so a task imports its network, its model class and its
objective inside the methods that build them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from seqcore.models.families import FAMILIES, NetworkRole

if TYPE_CHECKING:
    import numpy as np
    import torch

    from seqcore.inference.loaded_model import LoadedModel
    from seqcore.inference.model_folder import ModelSettings
    from seqcore.inference.network import NetworkModel
    from seqcore.inference.text_processor import TextProcessor
    from seqcore.models.config import ModelConfig
    from seqcore.tokenizers.config import TokenizerConfig
    from seqcore.training.batching import Shard
    from seqcore.training.config import TrainConfig
    from seqcore.training.objectives.network import NetworkObjective
    from seqcore.training.worker_group import WorkerGroup

    # The first argument is the task's network, and the last is the seed.
    MakeObjective = Callable[
        [Any, Sequence[Shard], TrainConfig, WorkerGroup, int], NetworkObjective[Any, Any]
    ]
    Answers = Sequence[str] | Sequence[float] | np.ndarray

M = TypeVar("M", bound="LoadedModel")
Params = Mapping[str, Any]  # The options of a request to a served model.

# The names of a row's last side, when that side is not a text.
TAGS, LABEL = "tags", "label"
# Defaults of [train] for the tasks whose encoder reads whole rows.
ENCODER_DEFAULTS = {"label_smoothing": 0.0, "sort_by_length": False, "too_long": "truncate"}


class TaskSpec(ABC, Generic[M]):
    """A task's rows, defaults, checks, network, objective, metrics and serving.

    `M` is the class of its loaded models.
    """

    description: ClassVar[str]  # Starts a model's description. The languages follow it.
    command: ClassVar[str]  # The command that a finished run suggests for its model.

    # Rows.
    language_counts: ClassVar[tuple[int, ...]] = (1,)  # How many texts a row may have.
    label_side: ClassVar[str | None] = None  # LABEL, TAGS, or None if rows hold only text.
    labels_are_optional: ClassVar[bool] = False  # A job may add a label with `data.labelled`.
    translates: ClassVar[bool] = False  # The model writes the second text from the first.
    joins_texts: ClassVar[bool] = False  # A row's texts share one sequence, and its length limit.
    splits_long_rows: ClassVar[bool] = False  # Training cuts long rows up instead of dropping them.
    packs_files: ClassVar[bool] = True  # Small files may share a chunk.

    # Models.
    default_kind: ClassVar[str]
    networks: ClassVar[tuple[NetworkRole, ...]]  # A family must have one of these.
    counted_kind: ClassVar[str | None] = None  # A model that is estimated from counts.
    starts_from_any_encoder: ClassVar[bool] = False  # `model.from` may be for another task.

    # Settings.
    train_defaults: ClassVar[Mapping[str, object]] = {}
    # These turn the length rules off, since a whole review or paragraph is a good row.
    filter_defaults: ClassVar[Mapping[str, object]] = {
        "max_words": 10**8,
        "max_chars": 10**8,
        "max_word_ratio": 1e8,
    }
    # Keys of [train] that only some tasks read. Turning on another task's exclusive option is an
    # error, and setting a key that only other tasks read gets a warning.
    exclusive_train_options: ClassVar[tuple[str, ...]] = ()
    train_keys_read: ClassVar[tuple[str, ...]] = ()
    min_length: ClassVar[int] = 1  # The lowest `train.max_length` that leaves room for text.

    # Metrics. The first of each list is the default.
    best_by: ClassVar[tuple[str, ...]]  # Those that can choose the best checkpoint.
    gate_by: ClassVar[tuple[str, ...]]  # Those that a gate can compare.
    scores_own_tokens: ClassVar[bool] = False  # Every metric depends on cleaning and vocabulary.

    # What `serve` gives for each line.
    answer_type: ClassVar[Literal["text", "number", "vector"]] = "text"

    @property
    def kinds(self) -> list[str]:
        """The values of `model.kind` that can do this task."""
        families = [kind for kind, family in FAMILIES.items() if family.has_any(self.networks)]
        return [self.counted_kind, *families] if self.counted_kind else families

    @property
    def tags_words(self) -> bool:
        return self.label_side == TAGS

    @property
    def learns_word_vectors(self) -> bool:
        return "vectors" in self.networks

    def defaults(self) -> dict[str, dict[str, object]]:
        """Return the task's default settings, by the name of the job's table."""
        train = {**self.train_defaults, "best_by": self.best_by[0]}
        return {"train": train, "filter": dict(self.filter_defaults)}

    def check(self, train: TrainConfig, tokenizer: TokenizerConfig) -> None:
        """Raise a `ConfigError` for settings that do not suit this task."""

    def network_config(self, config: ModelConfig) -> ModelConfig:
        """Return the settings with `one_hot` and `bidirectional` resolved for this task."""
        if self.networks == ("one_way",):
            config = replace(config, bidirectional=False)
        return config.resolved()

    def reads_running_text(self, train: TrainConfig) -> bool:
        """Say whether training reads lines as one text, rather than each row alone."""
        return False

    @abstractmethod
    def new_model(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device
    ) -> NetworkModel[Any]:
        """Return a model around a new network, to which its backend can then give weights."""

    def open_counted(
        self, settings: ModelSettings, processor: TextProcessor, weights: Path
    ) -> LoadedModel:
        """Open a model of `counted_kind`."""
        raise NotImplementedError

    @abstractmethod
    def objective(self, processor: TextProcessor, config: TrainConfig) -> MakeObjective:
        """Return the class of the training objective, with any arguments of its own bound."""

    def new_objective(
        self,
        model: NetworkModel[Any],
        shards: Sequence[Shard],
        config: TrainConfig,
        worker_group: WorkerGroup,
        seed: int,
    ) -> NetworkObjective[Any, Any]:
        make = self.objective(model.processor, config)
        return make(model.model, shards, config, worker_group, seed)

    @abstractmethod
    def serve(self, model: M, lines: list[str], params: Params) -> Answers:
        """Return one answer for each line of a request. `request_defaults` names its `params`."""

    def request_defaults(self, settings: ModelSettings) -> Params:
        """Return the `params` that a request may have, each with its default."""
        return {}
