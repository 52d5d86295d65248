"""The objective of translation: predict each target token from the source and earlier tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.interfaces import TranslatorNetwork
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import SpecialIds
from seqcore.training.batching import Position, row_sizes
from seqcore.training.objective import Updates
from seqcore.training.objectives.cross_entropy import token_losses
from seqcore.training.objectives.network import FLOPS_PER_WEIGHT, NetworkObjective
from seqcore.training.objectives.subword_dropout import split_at_random


@dataclass(frozen=True)
class TranslationPairs:
    """Sentence pairs as the model's inputs and targets, for teacher forcing."""

    source: Ragged
    inputs: Ragged
    targets: Ragged  # The token after each input token.

    @classmethod
    def of(
        cls, source: Ragged, target: Ragged, special: SpecialIds, max_length: int | None = None
    ) -> "TranslationPairs":
        """Frame both sides. A cut target gets no end, which would teach stopping early."""
        targets = special.target.around(target)
        if max_length:
            source, is_cut = source.truncated(max_length), target.lengths > max_length
            kept = len(special.target.before) + max_length + 1
            targets = targets.truncated(np.where(is_cut, kept, targets.lengths))
        inputs = targets.framed(first=special.start).truncated(targets.lengths)
        return cls(special.source.around(source), inputs, targets)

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
class TranslationObjective(NetworkObjective[TranslatorNetwork, PairBatch]):
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.

    @cached_property
    def _weights_by_side(self) -> tuple[int, int]:
        return self.model.weights_by_side()

    def updates(self, start: Position) -> Updates[PairBatch]:
        config = self.config
        for sides, after in self.plan(start):
            if config.subword_dropout:
                random = self.random(after)
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            sources, tokens = self._token_counts(*sides)
            inner = np.dot(self._weights_by_side, (sources, tokens))
            flops = self.flops(0, tokens) + FLOPS_PER_WEIGHT * float(inner)
            batches_of, counts = partial(self._batches, sides), {"loss": tokens, "nll": tokens}
            flops *= self.loss_options.copies
            yield self.share(row_sizes(sides), batches_of, counts, tokens, flops, after)

    def _token_counts(self, source: Ragged, target: Ragged) -> tuple[int, int]:
        """Count the tokens of each side, as `TranslationPairs` will frame and cut them."""
        special, limit = self.model.special, self.config.max_length
        sources = source.lengths.clip(max=limit) + len(special.source)
        ended = np.where(
            target.lengths > limit, limit + 1, target.lengths + len(special.target.after)
        )
        return int(sources.sum()), int((ended + len(special.target.before)).sum())

    def _batches(self, sides: Sequence[Ragged], rows: np.ndarray) -> list[PairBatch]:
        source, target = (side.take(rows) for side in sides)
        pairs = TranslationPairs.of(source, target, self.model.special, self.config.max_length)
        sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths)
        return [self._batch(pairs.take(chosen)) for chosen in self.packer.split(sizes)]

    def _batch(self, pairs: TranslationPairs) -> PairBatch:
        source, inputs = self.packer.pack(pairs.source, pairs.inputs)
        targets, copies = (
            inputs.lay_out(pairs.targets, self.model.special.pad),
            self.loss_options.copies,
        )
        return PairBatch(
            source.repeat(copies), inputs.repeat(copies), to_device(targets, self.device)
        )

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        model, options = self.model, self.loss_options
        states = model(batch.source, batch.inputs).unflatten(0, (options.copies, -1))
        return token_losses(model, states, batch.targets, options)
