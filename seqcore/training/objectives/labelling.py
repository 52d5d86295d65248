"""The objective of classification and tagging: predict a label for each row, or each word."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import LabelPredictor
from seqcore.training.batching import Position
from seqcore.training.objective import Updates
from seqcore.training.objectives.encoder_inputs import EncoderBatch, EncoderExamples, joined_sizes
from seqcore.training.objectives.network import NetworkObjective


@dataclass(frozen=True)
class LabellingObjective(NetworkObjective[LabelPredictor, EncoderBatch]):
    """A shard's sides are the texts and then the labels: one per row, or per token if tagging."""

    is_tagging: bool = False

    def sizes(self, sides: Sequence[Ragged]) -> np.ndarray:
        return joined_sizes(sides[:-1])

    def updates(self, start: Position) -> Updates[EncoderBatch]:
        for (*texts, labels), after in self.plan(start):
            by_token, by_row = (labels, None) if self.is_tagging else (None, labels.values)
            examples = EncoderExamples.of(
                texts, self.config.max_length, by_token, by_row, self.model.special
            )
            batches_of = partial(examples.batches, packer=self.packer)
            tokens = len(examples.ids.values)
            count = int(np.count_nonzero(examples.targets) + np.count_nonzero(examples.row_targets))
            counts = {"loss": count, "accuracy": count}
            sizes = examples.ids.lengths
            yield self.share(sizes, batches_of, counts, tokens, self.flops(tokens), after)

    def losses(self, batch: EncoderBatch) -> dict[str, Tensor]:
        indices = batch.target_indices if self.is_tagging else None
        logits = self.model.logits(batch.tokens, batch.segments, indices)
        labels = (batch.targets if self.is_tagging else batch.row_targets) - 1
        smoothing = self.config.label_smoothing
        loss = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)
        return {"loss": loss, "accuracy": (logits.argmax(1) == labels).sum().to(loss.dtype)}
