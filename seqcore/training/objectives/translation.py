"""The objective of translation: predict each target token from the source and earlier tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.interfaces import EncoderDecoder
from seqcore.models.layers import inner_matrices
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqcore.training.batching import Position, row_sizes
from seqcore.training.objective import Updates
from seqcore.training.objectives.cross_entropy import output_loss
from seqcore.training.objectives.network import FLOPS_PER_WEIGHT, NetworkObjective
from seqcore.training.objectives.subword_dropout import split_at_random

_READS_SOURCE = re.compile(r"^encoder\.|^key\.|source_attention\.key_value")


@dataclass(frozen=True)
class TranslationPairs:
    """Sentence pairs as the model's inputs and targets, for teacher forcing."""

    source: Ragged  # Each ends in <eos>.
    inputs: Ragged  # Each starts with <bos>.
    targets: Ragged  # The token after each input token.

    @classmethod
    def of(
        cls, source: Ragged, target: Ragged, max_length: int | None = None
    ) -> "TranslationPairs":
        """Add <bos> and <eos>. A cut target gets no <eos>, which would teach stopping early."""
        inputs, targets = target.framed(first=BOS), target.framed(last=EOS)
        if max_length:
            source = source.truncated(max_length)
            inputs, targets = inputs.truncated(max_length + 1), targets.truncated(max_length + 1)
        return cls(source.framed(last=EOS), inputs, targets)

    def take(self, rows: np.ndarray) -> "TranslationPairs":
        return TranslationPairs(
            self.source.take(rows), self.inputs.take(rows), self.targets.take(rows)
        )


@dataclass(frozen=True)
class PairBatch:
    source: PackedTokens
    inputs: PackedTokens
    targets: Tensor  # (tokens,): for one copy of the inputs.


@dataclass(frozen=True)
class TranslationObjective(NetworkObjective[EncoderDecoder, PairBatch]):
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.

    @cached_property
    def _source_weights(self) -> int:
        """The number of weights that the source's tokens pass through, and the target's do not."""
        matrices = inner_matrices(self.model).items()
        return sum(each.numel() for name, each in matrices if _READS_SOURCE.search(name))

    def updates(self, start: Position) -> Updates[PairBatch]:
        config = self.config
        for sides, after in self.plan(start):
            if config.subword_dropout:
                random = self.random(after)
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            sources, tokens = (
                int((side.lengths.clip(max=config.max_length) + 1).sum()) for side in sides
            )
            flops = self.flops(tokens, tokens)
            flops += FLOPS_PER_WEIGHT * self._source_weights * (sources - tokens)
            batches_of, counts = partial(self._batches, sides), {"loss": tokens, "nll": tokens}
            flops *= self.loss_options.copies
            yield self.share(row_sizes(sides), batches_of, counts, tokens, flops, after)

    def _batches(self, sides: Sequence[Ragged], rows: np.ndarray) -> list[PairBatch]:
        source, target = (side.take(rows) for side in sides)
        pairs = TranslationPairs.of(source, target, self.config.max_length)
        sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths)
        return [self._batch(pairs.take(chosen)) for chosen in self.packer.split(sizes)]

    def _batch(self, pairs: TranslationPairs) -> PairBatch:
        source, inputs = self.packer.pack(pairs.source, pairs.inputs)
        targets, copies = inputs.lay_out(pairs.targets), self.loss_options.copies
        return PairBatch(
            source.repeat(copies), inputs.repeat(copies), to_device(targets, self.device)
        )

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        model, options = self.model, self.loss_options
        hidden = model(batch.source, batch.inputs).unflatten(0, (options.copies, -1))
        weight, bias = model.output_weight, model.output_bias
        loss, nll = output_loss(hidden, weight, batch.targets, options, bias)
        return {"loss": loss, "nll": nll}
