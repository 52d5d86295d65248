"""What the driver gives the workers that train a network, and what they send back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from seqcore.inference.model_folder import ModelSettings
from seqcore.text.directions import Direction
from seqcore.training.batching import MIXING_VERSION, window_count
from seqcore.training.config import TrainConfig
from seqmill.engine.user_code import UserCode
from seqmill.sources.packs import Places
from seqmill.stages.train.paragraphs import RowSample
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, StoredPath, digest_if_known, digest_of

STAGE_NAME = "train"
STEP_VERSION = 1
HISTORY = "history.json"

Metrics = dict[str, float]


@dataclass(frozen=True)
class TrainingShard:
    ids: StoredFolder
    weight: float
    mask: StoredPath | None  # Running text needs it, to know where lines were dropped.
    direction: int | None = None  # Its place among the model's, if there are several.
    is_reversed: bool = False


@dataclass(frozen=True)
class ValidRows:
    """The valid rows of one of several directions."""

    direction: Direction
    files: Sequence[StoredPath]
    is_reversed: bool


@dataclass(frozen=True)
class Training:
    """Everything that decides a network's weights. Its field names are part of the keys."""

    settings: ModelSettings
    vocabularies: Vocabularies
    shards: Sequence[TrainingShard]
    valid: Sequence[StoredPath] | Sequence[ValidRows]
    config: TrainConfig
    seed: int
    first_weights: StoredPath | None  # The parent model's folder, with the digest of its weights.
    first_vectors: StoredPath | None  # The folder of a model of word vectors.
    # A translator's sample decides whether validation splits lines into sentences. It is drawn
    # from `shards`, so the keys leave it out.
    sample: RowSample | None = None
    bleu_tokenizer: str | None = None  # For validation, if it is not the language's usual one.
    rows_too_long: int = 0  # It is only reported, so the keys leave it out too.
    own_metric: UserCode | None = None  # The user's metric that `best_by` names, if it names one.
    # For its messages only: by the digest of each valid file, the places of its chunks.
    valid_places: Mapping[str | None, Sequence[Places]] | None = None

    @property
    def _trajectory(self) -> list[object]:
        """What decides the weights at each step, regardless of when training stops."""
        config = self.config.checkpoint_settings()
        settings = replace(self.settings, borrows_vocabulary=False)  # `vocabularies` implies it.
        keyed = replace(
            self, settings=settings, config=config, sample=None, rows_too_long=0, valid_places=None
        )
        return [STEP_VERSION, keyed]

    @property
    def checkpoint_key(self) -> str:
        """The key shared by runs that differ only in when they stop or where they run."""
        rows = [shard.ids.metadata["rows"] for shard in self.shards]
        windows = window_count(rows, [shard.weight for shard in self.shards])
        # A checkpoint's position is valid only for the way in which windows and parts were mixed.
        is_mixed = windows > 1 or bool(self.settings.directions) or self.config.parts_per_update > 1
        return digest_of([*self._trajectory, *[MIXING_VERSION] * is_mixed])

    @property
    def key(self) -> str | None:
        config = self.config
        return digest_if_known([self._trajectory, config.steps, config.patience, config.calibrate])


@dataclass(frozen=True, kw_only=True)
class WorkersStarted:
    """The workers' first message."""

    hardware: str
    gpus: int
    warnings: Sequence[str]
    lacks_output_layer: bool  # The parent model has no output layer to start from.
    step: int  # That of the checkpoint that training resumes from, or 0.
    history: list[tuple[int, Metrics]]  # The metrics up to that step.


@dataclass(frozen=True)
class StepReached:
    """Sent about once a second, and before each validation."""

    step: int
    last_step: int  # With `train.minutes`, this is an estimate.
    epoch: int
    is_validating: bool


WorkerMessage = WorkersStarted | StepReached | tuple[int, Metrics]  # The last: a step's metrics.
