"""Translation as a task: predict each target token from the source and the tokens before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.models.families import EncoderDecoder
from seqcore.ragged import Ragged
from seqcore.specials import BOS, EOS, PAD
from seqcore.training.batching import Position, Shard, cut_batches, padded_lengths, plan_batches
from seqcore.training.config import TrainConfig
from seqcore.training.loss import output_loss
from seqcore.training.task import Update
from seqcore.training.team import Team

_DEVICE_TOKENS = {"cpu": 4096, "cuda": 8192}


@dataclass(frozen=True)
class PairBatch:
    source: Tensor  # (rows, time), with an <eos> after each row.
    inputs: Tensor  # (rows, time), with a <bos> before each row.
    real: Tensor  # (tokens,): the places in the flattened inputs that are not padding.
    targets: Tensor  # (tokens,): what follows each of them.


def source_tensor(source: Ragged, device: torch.device) -> Tensor:
    return torch.from_numpy(source.framed(last=EOS).padded(PAD)).to(device)


def pair_batches(
    source: Ragged, target: Ragged, tokens: int, device: torch.device
) -> Iterator[PairBatch]:
    """Yield every row once, in batches of similar lengths and at most `tokens` padded tokens."""
    lengths = padded_lengths([source, target])
    for rows in cut_batches(np.argsort(lengths, kind="stable"), lengths, tokens):
        outputs = target.take(rows)
        inputs = outputs.framed(first=BOS).padded(PAD)
        arrays = (inputs, np.flatnonzero(inputs != PAD), outputs.framed(last=EOS).values)
        tensors = (torch.from_numpy(array).to(device, torch.int64) for array in arrays)
        yield PairBatch(source_tensor(source.take(rows), device), *tensors)


def pair_loss(model: EncoderDecoder, batch: PairBatch, smoothing: float) -> tuple[Tensor, Tensor]:
    hidden = model(batch.source, batch.inputs).flatten(0, 1).index_select(0, batch.real)
    return output_loss(hidden, model.output_weight, batch.targets, smoothing)


@dataclass(frozen=True)
class TranslationTask:
    model: EncoderDecoder
    shards: Sequence[Shard]
    config: TrainConfig
    team: Team
    seed: int

    def updates(self, start: Position) -> Iterator[Update[PairBatch]]:
        config, team = self.config, self.team
        at_once = config.device_tokens or _DEVICE_TOKENS[team.device.type]
        plan = plan_batches(
            self.shards,
            tokens=config.batch_tokens,
            max_length=config.max_length,
            seed=self.seed,
            start=start,
        )
        for (source, target), after in plan:
            mine = np.arange(team.rank, len(source), team.size)
            batches = list(pair_batches(source.take(mine), target.take(mine), at_once, team.device))
            tokens = len(target.values) + len(target)
            yield Update(batches, {"loss": tokens, "nll": tokens}, tokens, after)

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        loss, nll = pair_loss(self.model, batch, self.config.label_smoothing)
        return {"loss": loss, "nll": nll}
