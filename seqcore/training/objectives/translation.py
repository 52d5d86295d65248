"""Translation as a task: predict each target token from the source and the tokens before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import EncoderDecoder
from seqcore.models.packing import Packed, flat_ids, packs_tightly, to_device
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqcore.training.batching import Position, sorted_batches
from seqcore.training.objective import Update
from seqcore.training.objectives.cross_entropy import LossOptions, output_loss
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.subword_dropout import split_at_random


@dataclass(frozen=True)
class Pairs:
    """Rows as the model reads and writes them."""

    source: Ragged  # Each ends in <eos>.
    inputs: Ragged  # Each starts with <bos>.
    targets: Ragged  # What follows each input token.

    @classmethod
    def of(cls, source: Ragged, target: Ragged, max_length: int | None = None) -> "Pairs":
        """A target that is cut has no <eos>, which would teach the model to stop early."""
        inputs, targets = target.framed(first=BOS), target.framed(last=EOS)
        if max_length:
            source = source.cut_to(max_length)
            inputs, targets = inputs.cut_to(max_length + 1), targets.cut_to(max_length + 1)
        return cls(source.framed(last=EOS), inputs, targets)

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.source.take(rows), self.inputs.take(rows), self.targets.take(rows))


@dataclass(frozen=True)
class PairBatch:
    source: Packed
    inputs: Packed
    targets: Tensor  # (tokens,): for one copy of the inputs.


def pair_batches(
    pairs: Pairs, tokens: int, device: torch.device, copies: int = 1, width: int = 0
) -> Iterator[PairBatch]:
    """Yield every row once, in batches that take at most `tokens` with all their copies.

    With a `width`, every row is padded to it.
    """
    is_tight = packs_tightly(device) and not width
    sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths).clip(min=width)
    for rows in sorted_batches(sizes, tokens // copies, is_padded=not is_tight):
        some = pairs.take(rows)
        source, inputs = (Packed.of(s, device, is_tight, width) for s in (some.source, some.inputs))
        targets = to_device(flat_ids(some.targets, is_tight, width), device)
        yield PairBatch(source.repeat(copies), inputs.repeat(copies), targets)


def pair_loss(model: EncoderDecoder, batch: PairBatch, how: LossOptions) -> tuple[Tensor, Tensor]:
    hidden = model(batch.source, batch.inputs).unflatten(0, (how.copies, -1))
    return output_loss(hidden, model.output_weight, batch.targets, how, model.output_bias)


@dataclass(frozen=True)
class TranslationObjective(NetworkObjective[EncoderDecoder, PairBatch]):
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.

    def updates(self, start: Position) -> Iterator[Update[PairBatch]]:
        config = self.config
        width = config.max_length + 1 if config.fixed_length else 0
        how = self.tokens_at_once, self.worker_group.device, self.objective.copies, width
        for sides, after in self.planned(start):
            if config.subword_dropout:
                random = self.random(after)
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            pairs = Pairs.of(sides[0], sides[1], config.max_length)
            batches = list(pair_batches(pairs.take(self.share(len(pairs.source))), *how))
            tokens = len(pairs.targets.values)
            yield Update(batches, {"loss": tokens, "nll": tokens}, tokens, after)

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        loss, nll = pair_loss(self.model, batch, self.objective)
        return {"loss": loss, "nll": nll}
