"""Training settings. They are apart from the trainer, so that reading a job imports no torch."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from seqcore.base.errors import require_at_least, require_fraction, require_positive
from seqcore.models.families import FAMILIES, Family

# An update that is sorted by length has rows of one length, which is a poor sample of the corpus.
# So one of at least `_LARGE_UPDATE` tokens joins parts of about `_PART_TOKENS`, each sorted alone.
_LARGE_UPDATE, _PART_TOKENS = 8192, 2048
USUAL_CODE_RATE = 0.15


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    steps: int = 4000
    minutes: float | None = None
    patience: int | None = None
    batch_tokens: int = 2048
    sort_by_length: bool = True
    device_tokens: int | None = None
    max_length: int = 1024
    too_long: Literal["drop", "truncate"] = "drop"
    fixed_length: bool = False
    sampling: Literal["consecutive", "random", "rows"] = "consecutive"
    sequence_length: int = 64
    negatives: int = 0
    subsample: float = 0.001
    mask_rate: float = 0.15
    next_sentence: bool | None = None
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float | None = None
    warmup: int | None = None
    schedule: Literal["linear", "cosine", "inverse_sqrt", "constant"] = "linear"
    weight_decay: float = 0.01
    label_smoothing: float = 0.1
    consistency: float = 0.0
    subword_dropout: float = 0.0
    reverse_epochs: int = 0
    code_rate: float | None = None  # None is `USUAL_CODE_RATE`, for a model that can learn codes.
    clip_norm: float = 1.0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool | None = None
    checkpoint_every: int = 500
    keep_checkpoints: int = 2
    average: int = 1
    calibrate: bool = False
    log_every: int = 10
    best_by: str = "bleu"
    workers: int | Literal["auto"] = "auto"
    strategy: Literal["auto", "replicate", "shard"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def __post_init__(self) -> None:
        require_at_least(self, steps=1, batch_tokens=1, device_tokens=1, max_length=1)
        if self.workers != "auto":
            require_at_least(self, workers=1)
        require_at_least(self, checkpoint_every=1, keep_checkpoints=1, log_every=1)
        require_at_least(self, average=1, patience=1, sequence_length=1, negatives=0)
        require_at_least(self, reverse_epochs=0)
        require_at_least(self, warmup=0, weight_decay=0, clip_norm=0, consistency=0)
        require_fraction(self, "label_smoothing", "subword_dropout", "subsample", "mask_rate")
        if self.code_rate is not None:
            require_fraction(self, "code_rate")
        require_positive(self, "learning_rate", "minutes", "mask_rate")

    @property
    def parts_per_update(self) -> int:
        is_mixed = self.sort_by_length and self.batch_tokens >= _LARGE_UPDATE
        return self.batch_tokens // _PART_TOKENS if is_mixed else 1

    def resolved(self, dim: int, is_fine_tuning: bool = False, kind: str = "") -> "TrainConfig":
        """Fill in a rate that suits the model's width and a warm-up that suits the run's length."""
        family = FAMILIES.get(kind, Family())
        return replace(
            self,
            learning_rate=self.learning_rate or family.learning_rate(dim, is_fine_tuning),
            next_sentence=family.is_bert if self.next_sentence is None else self.next_sentence,
            warmup=min(math.ceil(self.steps / 10), 4000) if self.warmup is None else self.warmup,
        )

    def checkpoint_settings(self) -> "TrainConfig":
        """Return these settings with defaults for the keys that change no checkpoint.

        Runs for which this returns equal settings can resume from each other's checkpoints.
        """
        keys = ["patience", "calibrate", "keep_checkpoints", "log_every"]
        keys += ["workers", "strategy", "device", "device_tokens", "compile"]
        if self.schedule not in ("linear", "cosine") and not self.minutes:
            keys.append("steps")  # The learning rates do not depend on the run's length.
        return replace(self, **{key: getattr(TrainConfig, key) for key in keys})
