"""The objectives of language modelling: predict each token from those before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.heads import CausalLm
from seqcore.models.interfaces import RowPredictor, VocabularyHead
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.batching import Position
from seqcore.training.execution import ExtraMemory
from seqcore.training.objective import B, Update, Updates
from seqcore.training.objectives.cross_entropy import output_loss, token_losses
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.sampled_softmax import SampledTokens, sampling_probabilities
from seqcore.training.streams import TextSegments, plan_segments

P = TypeVar("P", bound=RowPredictor)


@dataclass(frozen=True)
class Targets:
    ids: Tensor  # (tokens,): token ids, or indices into `candidates` if it is set.
    candidates: SampledTokens | None


@dataclass(frozen=True)
class _NextTokenObjective(NetworkObjective[P, B]):
    counts: Sequence[int] = ()  # The vocabulary's counts, for a sampled softmax.

    @cached_property
    def _probabilities(self) -> np.ndarray:
        return sampling_probabilities(self.counts, self.config.negatives)

    def _draw(self, targets: np.ndarray, after: Position) -> SampledTokens | None:
        if not self.config.negatives:
            return None
        return SampledTokens.draw(targets, self._probabilities, self.random(after), self.device)

    def _flops(self, tokens: int, candidates: SampledTokens | None) -> float:
        scored = len(candidates.ids) / len(self.counts) if candidates else 1
        return self.flops(tokens, round(tokens * scored))

    def _targets(self, ids: np.ndarray, candidates: SampledTokens | None) -> Targets:
        ids = candidates.indices[ids] if candidates else ids
        return Targets(to_device(ids, self.device), candidates)

    def _losses(self, hidden: Tensor, targets: Targets) -> dict[str, Tensor]:
        model, candidates = self.model, targets.candidates
        if not candidates:
            return token_losses(model, hidden[None], targets.ids, self.loss_options)
        assert isinstance(model, VocabularyHead)
        weight, bias = candidates.output_layer(model)
        loss, nll = output_loss(hidden[None], weight, targets.ids, self.loss_options, bias)
        return {"loss": loss, "nll": nll}


@dataclass(frozen=True)
class PackedBatch:
    inputs: PackedTokens
    labels: Tensor  # (tokens,)
    targets: Targets


@dataclass(frozen=True)
class RowsObjective(_NextTokenObjective[RowPredictor, PackedBatch]):
    """Reads each row alone. A shard's sides are the text and, if rows are labelled, the labels."""

    def updates(self, start: Position) -> Updates[PackedBatch]:
        limit, special = self.config.max_length + 1, self.model.special
        for (text, *labels), after in self.plan(start):
            inputs = text.framed(first=special.line_start).truncated(limit)
            targets = text.framed(last=special.eos).truncated(limit)
            label_ids = labels[0].values if labels else np.zeros(len(text), np.int64)
            by_token = inputs.with_values(np.repeat(label_ids, inputs.lengths))
            candidates, tokens = self._draw(targets.values, after), len(targets.values)
            batches_of = partial(self._batches, (inputs, by_token, targets), candidates)
            counts, flops = {"loss": tokens, "nll": tokens}, self._flops(tokens, candidates)
            yield self.share(inputs.lengths, batches_of, counts, tokens, flops, after)

    def _batches(
        self, columns: Sequence[Ragged], candidates: SampledTokens | None, rows: np.ndarray
    ) -> list[PackedBatch]:
        batches = []
        for chosen in self.packer.split(columns[0].lengths[rows]):
            inputs, labels, targets = (each.take(rows[chosen]) for each in columns)
            [packed] = self.packer.pack(inputs)
            label_ids = to_device(packed.lay_out(labels), self.device)
            target_ids = packed.lay_out(targets, self.model.special.pad)
            batches.append(PackedBatch(packed, label_ids, self._targets(target_ids, candidates)))
        return batches

    def losses(self, batch: PackedBatch) -> dict[str, Tensor]:
        return self._losses(self.model.read_rows(batch.inputs, batch.labels), batch.targets)


@dataclass(frozen=True)
class SegmentBatch:
    inputs: Tensor  # (rows, time)
    targets: Targets
    lanes: slice | None  # The rows of this worker's memory that the batch leaves its state in.
    is_continuation: bool  # Whether it also starts from those rows.


@dataclass(frozen=True)
class RunningTextObjective(_NextTokenObjective[CausalLm, SegmentBatch]):
    """Reads segments of text. Each row of an update is a lane, which may continue in the next."""

    @property
    def _lane_count(self) -> int:
        return max(self.config.batch_tokens // self.config.sequence_length, 1)

    @property
    def _own_lanes(self) -> range:
        return range(self._lane_count)[self.worker_group.part.rows(self._lane_count)]

    @property
    def _is_consecutive(self) -> bool:
        return self.config.sampling == "consecutive"

    @cached_property
    def _memory(self) -> Tensor:
        """The model's memory of each of this worker's lanes."""
        return self.model.encoder.fresh_memory(len(self._own_lanes) * self._is_consecutive)

    @property
    def extra_memory(self) -> ExtraMemory:
        # A pass copies each lane's memory three times: to read it, to extend it and to return it.
        copies = 3 * self.model.encoder.fresh_memory(1).nbytes
        return ExtraMemory(self._memory.nbytes, copies / self.config.sequence_length)

    def updates(self, start: Position) -> Updates[SegmentBatch]:
        shape = self._lane_count, self.config.sequence_length, self._is_consecutive
        load_all = self.worker_group.load_together
        for segments, after in plan_segments(self.shards, *shape, self.seed, start, load_all):
            tokens = int(np.count_nonzero(segments.targets != PAD))
            candidates = self._draw(segments.targets, after)
            batch_of = partial(self._batch, segments, candidates)
            batches = list(map(batch_of, self._split(*segments.inputs.shape)))
            spare = partial(batch_of, range(1), is_spare=True)
            counts, flops = {"loss": tokens, "nll": tokens}, self._flops(tokens, candidates)
            yield Update(batches, spare, counts, tokens, flops, after)

    def _split(self, lanes: int, time: int) -> list[range]:
        """Cut this worker's share of the first `lanes` lanes into micro-batches of equal size."""
        own = range(self._own_lanes.start, min(self._own_lanes.stop, lanes))
        count = -(-len(own) // max(self.execution.tokens_at_once // time, 1))
        return [own[len(own) * i // count : len(own) * (i + 1) // count] for i in range(count)]

    def _batch(
        self,
        segments: TextSegments,
        candidates: SampledTokens | None,
        lanes: range,
        is_spare: bool = False,
    ) -> SegmentBatch:
        inputs = to_device(segments.inputs[lanes], self.device)
        targets = self._targets(segments.targets[lanes].ravel(), candidates)
        if is_spare or not self._is_consecutive:
            return SegmentBatch(inputs, targets, None, False)
        first = lanes.start - self._own_lanes.start
        return SegmentBatch(
            inputs, targets, slice(first, first + len(lanes)), segments.is_continuation
        )

    def losses(self, batch: SegmentBatch) -> dict[str, Tensor]:
        rows = len(batch.inputs)
        if batch.is_continuation:  # The backward pass needs the values that are overwritten below.
            memory = self._memory[batch.lanes].clone()
        else:
            memory = self.model.encoder.fresh_memory(rows)
        hidden, memory = self.model(batch.inputs, memory, batch.inputs.new_zeros(rows))
        if batch.lanes:  # A step that overflows must not pass NaN on to later steps.
            self._memory[batch.lanes].copy_(memory.detach()).nan_to_num_(0, 0, 0)
        return self._losses(hidden.flatten(0, 1), batch.targets)

    def state(self) -> dict[str, Tensor]:
        return {"memory": self._memory} if self._is_consecutive else {}
