"""The objective of translation: predict each target token from the source and earlier tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.models.devices import to_device
from seqcore.models.interfaces import TranslatorNetwork
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.slot_ids import SlotIds
from seqcore.tokenizers.special_tokens import SpecialIds
from seqcore.training.batching import Position, row_sizes
from seqcore.training.config import USUAL_CODE_RATE
from seqcore.training.objective import Updates
from seqcore.training.objectives.added_codes import CodeAdder
from seqcore.training.objectives.cross_entropy import LossOptions, token_losses
from seqcore.training.objectives.network import FLOPS_PER_WEIGHT, NetworkObjective
from seqcore.training.objectives.subword_dropout import split_at_random


class RowFrames(NamedTuple):
    """The ids around each row's sides. They differ from direction to direction."""

    before_source: Ragged
    after_source: Ragged
    before_target: Ragged
    after_target: Ragged
    start: Ragged

    @classmethod
    def of(cls, specials: Sequence[SpecialIds]) -> "RowFrames":
        """Return one row for each of the directions that have these special ids."""
        rows = [
            (x.source.before, x.source.after, x.target.before, x.target.after, (x.start,))
            for x in specials
        ]
        return cls(*map(Ragged.from_lists, zip(*rows, strict=True)))

    def take(self, rows: np.ndarray) -> "RowFrames":
        return RowFrames(*(each.take(rows) for each in self))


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
        frames = RowFrames.of([special]).take(np.zeros(len(source), int))
        return cls.in_frames(source, target, frames, max_length)

    @classmethod
    def in_frames(
        cls, source: Ragged, target: Ragged, frames: RowFrames, max_length: int | None
    ) -> "TranslationPairs":
        """Frame both sides. A cut target gets no end, which would teach stopping early."""
        targets = frames.before_target.append_rows(target).append_rows(frames.after_target)
        if max_length:
            source, is_cut = source.truncated(max_length), target.lengths > max_length
            kept = frames.before_target.lengths + max_length + 1
            targets = targets.truncated(np.where(is_cut, kept, targets.lengths))
        inputs = frames.start.append_rows(targets).truncated(targets.lengths)
        source = frames.before_source.append_rows(source).append_rows(frames.after_source)
        return cls(source, inputs, targets)

    def take(self, rows: np.ndarray) -> "TranslationPairs":
        return TranslationPairs(
            self.source.take(rows), self.inputs.take(rows), self.targets.take(rows)
        )


def _half_reversed(source: Ragged, target: Ragged, random: np.random.Generator) -> list[Ragged]:
    """Swap the sides of about half of the rows, for bidirectional training (Ding et al. 2021)."""
    both, rows = Ragged.concatenate([source, target]), np.arange(len(source))
    shifts = random.integers(2, size=len(rows)) * len(rows)
    return [both.take(rows + shifts), both.take(rows + len(rows) - shifts)]


@dataclass(frozen=True)
class PairBatch:
    source: PackedTokens
    inputs: PackedTokens
    targets: Tensor  # (tokens,): for one copy of the inputs.
    options: LossOptions


@dataclass(frozen=True)
class TranslationObjective(NetworkObjective[TranslatorNetwork, PairBatch]):
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.
    # The special ids of each direction, if the shards have directions.
    by_direction: Sequence[SpecialIds] = ()
    slots: Sequence[SlotIds] = ()  # One for each side, if the model learns to keep codes.

    @cached_property
    def _code_adder(self) -> CodeAdder:
        rate = self.config.code_rate or USUAL_CODE_RATE
        return CodeAdder.of(self.slots, self.shards, rate, self.config.max_length)

    @cached_property
    def _weights_by_side(self) -> tuple[int, int]:
        return self.model.weights_by_side()

    @cached_property
    def _frames(self) -> RowFrames:
        return RowFrames.of(self.by_direction or [self.model.special])

    def updates(self, start: Position) -> Updates[PairBatch]:
        config = self.config
        for (source, target, *directions), after in self.plan(start):
            sides, random, options = [source, target], self.random(after), self.loss_options
            if self.slots:
                sides = self._code_adder.add(source, target, random)
            if after.epoch < config.reverse_epochs:
                sides = _half_reversed(sides[0], sides[1], random)
                # The reversed rows keep the network from overfitting, at half the cost.
                options = replace(options, consistency=0.0)
            if config.subword_dropout:
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            of_rows = directions[0].values if directions else np.zeros(len(source), int)
            frames = self._frames.take(of_rows)
            sources, tokens = self._token_counts(sides, frames)
            inner = np.dot(self._weights_by_side, (sources, tokens))
            flops = (self.flops(0, tokens) + FLOPS_PER_WEIGHT * float(inner)) * options.copies
            batches_of = partial(self._batches, sides, frames, options)
            counts = {"loss": tokens, "nll": tokens}
            yield self.share(row_sizes(sides), batches_of, counts, tokens, flops, after)

    def _token_counts(self, sides: Sequence[Ragged], frames: RowFrames) -> tuple[int, int]:
        """Count the tokens of each side, as `TranslationPairs` will frame and cut them."""
        (source, target), limit = (side.lengths for side in sides), self.config.max_length
        around_sources = len(frames.before_source.values) + len(frames.after_source.values)
        ended = np.where(target > limit, limit + 1, target + frames.after_target.lengths)
        sources = int(source.clip(max=limit).sum()) + around_sources
        return sources, int(ended.sum()) + len(frames.before_target.values)

    def _batches(
        self, sides: Sequence[Ragged], frames: RowFrames, options: LossOptions, rows: np.ndarray
    ) -> list[PairBatch]:
        source, target = (side.take(rows) for side in sides)
        pairs = TranslationPairs.in_frames(
            source, target, frames.take(rows), self.config.max_length
        )
        sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths)
        return [self._batch(pairs.take(chosen), options) for chosen in self.packer.split(sizes)]

    def _batch(self, pairs: TranslationPairs, options: LossOptions) -> PairBatch:
        source, inputs = self.packer.pack(pairs.source, pairs.inputs)
        targets, copies = inputs.lay_out(pairs.targets, self.model.special.pad), options.copies
        return PairBatch(
            source.repeat(copies), inputs.repeat(copies), to_device(targets, self.device), options
        )

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        model, options = self.model, batch.options
        states = model(batch.source, batch.inputs).unflatten(0, (options.copies, -1))
        return token_losses(model, states, batch.targets, options)
