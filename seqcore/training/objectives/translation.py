"""The objective of translation: predict each target token from the source and earlier tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import EncoderDecoder
from seqcore.models.packing import PackedTokens, flat_ids, packs_tightly, to_device
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqcore.training.batching import Position, sorted_batches
from seqcore.training.objective import Update
from seqcore.training.objectives.cross_entropy import output_loss
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.objectives.subword_dropout import split_at_random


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


def pair_batches(
    pairs: TranslationPairs, tokens: int, device: torch.device, copies: int = 1, width: int = 0
) -> Iterator[PairBatch]:
    """Yield all rows in batches of at most `tokens` tokens, counting every copy.

    With a `width`, every row is padded to it.
    """
    is_tight = packs_tightly(device) and not width
    sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths).clip(min=width)
    for rows in sorted_batches(sizes, tokens // copies, is_padded=not is_tight):
        batch = pairs.take(rows)
        source = PackedTokens.of(batch.source, device, is_tight, width)
        inputs = PackedTokens.of(batch.inputs, device, is_tight, width)
        targets = to_device(flat_ids(batch.targets, is_tight, width), device)
        yield PairBatch(source.repeat(copies), inputs.repeat(copies), targets)


@dataclass(frozen=True)
class TranslationObjective(NetworkObjective[EncoderDecoder, PairBatch]):
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.

    def updates(self, start: Position) -> Iterator[Update[PairBatch]]:
        config = self.config
        width = config.max_length + 1 if config.fixed_length else 0
        copies = self.loss_options.copies
        for sides, after in self.plan(start):
            if config.subword_dropout:
                random = self.random(after)
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            pairs = TranslationPairs.of(sides[0], sides[1], config.max_length)
            own_pairs = pairs.take(self.own_rows(len(pairs.source)))
            batches = list(pair_batches(own_pairs, self.tokens_at_once, self.device, copies, width))
            tokens = len(pairs.targets.values)
            yield Update(batches, {"loss": tokens, "nll": tokens}, tokens, after)

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        model, options = self.model, self.loss_options
        hidden = model(batch.source, batch.inputs).unflatten(0, (options.copies, -1))
        weight, bias = model.output_weight, model.output_bias
        loss, nll = output_loss(hidden, weight, batch.targets, options, bias)
        return {"loss": loss, "nll": nll}
