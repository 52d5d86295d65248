"""The objective of language modelling: predict each token from those before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from seqcore.models.heads import CausalLm
from seqcore.models.packing import to_device
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import Position
from seqcore.training.objective import Update
from seqcore.training.objectives.cross_entropy import output_loss
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.sampled_softmax import SampledTokens, sampling_probabilities
from seqcore.training.streams import TextSegments, plan_segments


@dataclass(frozen=True)
class TextBatch:
    is_continuation: bool
    candidates: SampledTokens | None
    inputs: Tensor  # (rows, time)
    targets: Tensor  # (rows * time,): token ids, or indices into `candidates` if it is set.
    labels: Tensor
    streams: Tensor  # Each row's index in the whole update, and so in the saved memory.


@dataclass(frozen=True)
class NextTokenObjective(NetworkObjective[CausalLm, TextBatch]):
    """A shard's sides are the text and, if rows are labelled, the labels."""

    counts: Sequence[int] = ()  # The vocabulary's counts, for a sampled softmax.

    @cached_property
    def _stream_count(self) -> int:
        return max(self.config.batch_tokens // self.config.sequence_length, 1)

    @cached_property
    def _memory(self) -> Tensor:
        """The model's memory of each stream of text. The rows of other workers stay zero."""
        is_consecutive = self.config.sampling == "consecutive"
        return self.model.encoder.fresh_memory(self._stream_count if is_consecutive else 0)

    def _segments(self, start: Position) -> Iterator[tuple[TextSegments, np.ndarray, Position]]:
        config = self.config
        if config.sampling != "rows":
            shape = self._stream_count, config.sequence_length, config.sampling == "consecutive"
            for segments, after in plan_segments(self.shards, *shape, self.seed, start):
                yield segments, np.zeros(len(segments.inputs)), after
            return
        for (text, *labels), after in self.plan(start):
            inputs, targets = (
                each.truncated(config.max_length + 1).padded(PAD)
                for each in (text.framed(first=EOS), text.framed(last=EOS))
            )
            ids = labels[0].values if labels else np.zeros(len(text))
            yield TextSegments(inputs, targets, is_continuation=False), ids, after

    def updates(self, start: Position) -> Iterator[Update[TextBatch]]:
        negatives, device = self.config.negatives, self.device
        probabilities = sampling_probabilities(self.counts, negatives) if negatives else None
        for segments, labels, after in self._segments(start):
            targets, candidates = segments.targets, None
            tokens = int(np.count_nonzero(targets != PAD))
            if probabilities is not None:
                candidates = SampledTokens.draw(targets, probabilities, self.random(after), device)
                targets = candidates.indices[targets]
            own, size = self.own_rows(len(targets)), max(self.tokens_at_once // targets.shape[1], 1)
            batches = []
            for rows in (own[first : first + size] for first in range(0, len(own), size)):
                arrays = segments.inputs[rows], targets[rows].ravel(), labels[rows], rows
                tensors = [to_device(each, device) for each in arrays]
                batches.append(TextBatch(segments.is_continuation, candidates, *tensors))
            yield Update(batches, {"loss": tokens, "nll": tokens}, tokens, after)

    def losses(self, batch: TextBatch) -> dict[str, Tensor]:
        model, streams, resumes = self.model, batch.streams, batch.is_continuation
        memory = self._memory[streams] if resumes else model.encoder.fresh_memory(len(streams))
        hidden, memory = model(batch.inputs, memory, batch.labels)
        if len(self._memory):  # A step that overflows must not pass NaN on to later steps.
            self._memory[streams] = memory.detach().to(self._memory.dtype).nan_to_num(0, 0, 0)
        full_layer = model.output_weight, model.output_bias
        weight, bias = batch.candidates.output_layer(model) if batch.candidates else full_layer
        hidden = hidden.flatten(0, 1)[None]
        loss, nll = output_loss(hidden, weight, batch.targets, self.loss_options, bias)
        return {"loss": loss, "nll": nll}

    def state(self) -> dict[str, Tensor]:
        if not self._memory.numel():
            return {}
        return {"memory": self.worker_group.all_reduce_sum(self._memory.clone())}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        if state:
            rows = torch.from_numpy(self.own_rows(self._stream_count))
            self._memory[rows] = state["memory"][rows].to(self._memory.device)
