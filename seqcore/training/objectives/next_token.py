"""Language modelling as a task: predict each token from those before it."""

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
from seqcore.training.objectives.sampled_softmax import SampledTokens, chances_of
from seqcore.training.streams import TextStreams, plan_stretches


@dataclass(frozen=True)
class TextBatch:
    inputs: Tensor  # (rows, time)
    targets: Tensor  # (rows * time,), as places among the candidates if there are any.
    labels: Tensor
    lanes: Tensor  # Each row's place in the whole update.
    goes_on: bool
    candidates: SampledTokens | None


@dataclass(frozen=True)
class NextTokenObjective(NetworkObjective[CausalLm, TextBatch]):
    """A shard has the text, and then perhaps each row's label."""

    counts: Sequence[int] = ()  # Each token's, for a sampled softmax.

    @cached_property
    def _lanes(self) -> int:
        return max(self.config.batch_tokens // self.config.sequence_length, 1)

    @cached_property
    def _memory(self) -> Tensor:
        """What each lane has read. Those of other workers stay zero."""
        carries = self.config.sampling == "consecutive"
        return self.model.encoder.fresh_memory(self._lanes if carries else 0)

    def _plan(self, start: Position) -> Iterator[tuple[TextStreams, np.ndarray, Position]]:
        config = self.config
        if config.sampling != "rows":
            shape = self._lanes, config.sequence_length, config.sampling == "consecutive"
            for found, after in plan_stretches(self.shards, *shape, self.seed, start):
                yield found, np.zeros(len(found.inputs)), after
            return
        for (text, *labels), after in self.planned(start):
            inputs, targets = (
                each.cut_to(config.max_length + 1).padded(PAD)
                for each in (text.framed(first=EOS), text.framed(last=EOS))
            )
            ids = labels[0].values if labels else np.zeros(len(text))
            yield TextStreams(inputs, targets, goes_on=False), ids, after

    def updates(self, start: Position) -> Iterator[Update[TextBatch]]:
        negatives, device = self.config.negatives, self.worker_group.device
        chances = chances_of(self.counts, negatives) if negatives else None
        for found, labels, after in self._plan(start):
            targets, candidates = found.targets, None
            tokens = np.count_nonzero(targets != PAD)
            if chances is not None:
                candidates = SampledTokens.draw(targets, chances, self.random(after), device)
                targets = candidates.places[targets]
            mine, most = self.share(len(targets)), max(self.tokens_at_once // targets.shape[1], 1)
            batches = []
            for rows in (mine[at : at + most] for at in range(0, len(mine), most)):
                arrays = found.inputs[rows], targets[rows].ravel(), labels[rows], rows
                inputs, wanted, given, lanes = (to_device(each, device) for each in arrays)
                batches.append(TextBatch(inputs, wanted, given, lanes, found.goes_on, candidates))
            yield Update(batches, {"loss": int(tokens), "nll": int(tokens)}, int(tokens), after)

    def losses(self, batch: TextBatch) -> dict[str, Tensor]:
        model, lanes = self.model, batch.lanes
        memory = self._memory[lanes] if batch.goes_on else model.encoder.fresh_memory(len(lanes))
        hidden, memory = model(batch.inputs, memory, batch.labels)
        if len(self._memory):  # One step that overflows must not spoil those after it.
            self._memory[lanes] = memory.detach().to(self._memory.dtype).nan_to_num(0, 0, 0)
        whole = model.output_weight, model.output_bias
        weight, bias = batch.candidates.layer(model) if batch.candidates else whole
        hidden = hidden.flatten(0, 1)[None]
        loss, nll = output_loss(hidden, weight, batch.targets, self.objective, bias)
        return {"loss": loss, "nll": nll}

    def carried(self) -> dict[str, Tensor]:
        return (
            {"memory": self.worker_group.all_reduce_sum(self._memory.clone())}
            if self._memory.numel()
            else {}
        )

    def restore(self, carried: Mapping[str, Tensor]) -> None:
        if carried:
            mine = torch.from_numpy(self.share(self._lanes))
            self._memory[mine] = carried["memory"][mine].to(self._memory.device)
