"""Translation as a task: predict each target token from the source and the tokens before it."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from seqcore.models.families import EncoderDecoder
from seqcore.models.packing import Packed, flat_ids, packs_tightly, to_device
from seqcore.ragged import Ragged
from seqcore.specials import BOS, EOS
from seqcore.training.batching import Position, Shard, cut_batches, plan_batches
from seqcore.training.config import TrainConfig
from seqcore.training.loss import Objective, output_loss
from seqcore.training.subword_dropout import split_at_random
from seqcore.training.task import Update
from seqcore.training.team import Team

_CPU_TOKENS, _MOST_GPU_TOKENS = 6144, 32768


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
    pairs: Pairs, tokens: int, device: torch.device, copies: int = 1
) -> Iterator[PairBatch]:
    """Yield every row once, in batches that take at most `tokens` with all their copies."""
    is_tight = packs_tightly(device)
    sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths)
    order = np.argsort(sizes, kind="stable")
    for rows in cut_batches(order, sizes, tokens // copies, is_padded=not is_tight):
        some = pairs.take(rows)
        source, inputs = (Packed.of(s, device, is_tight) for s in (some.source, some.inputs))
        targets = to_device(flat_ids(some.targets, is_tight), device)
        yield PairBatch(source.repeat(copies), inputs.repeat(copies), targets)


def pair_loss(model: EncoderDecoder, batch: PairBatch, how: Objective) -> tuple[Tensor, Tensor]:
    hidden = model(batch.source, batch.inputs).unflatten(0, (how.copies, -1))
    return output_loss(hidden, model.output_weight, batch.targets, how)


def _fitting_tokens(model: EncoderDecoder, device: torch.device) -> int:
    """Return how many tokens to hold at once: what suits a CPU's cache, or half a GPU's memory."""
    if device.type == "cpu":
        return _CPU_TOKENS
    config = model.config
    # Weights, gradients, two moments and 16-bit copies; then what fp32 layers save for backward.
    fixed = 20 * sum(parameter.numel() for parameter in model.parameters())
    per_token = config.layers * (120 * config.dim + 8 * config.ff_width)
    free = torch.cuda.get_device_properties(device).total_memory - fixed
    return int(np.clip(free // 2 // per_token, 512, _MOST_GPU_TOKENS))


def _can_compile_for(device: torch.device) -> bool:
    """Say whether Triton serves this device. It builds its launchers with a C compiler."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    return find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


@dataclass(frozen=True)
class TranslationTask:
    model: EncoderDecoder
    shards: Sequence[Shard]
    config: TrainConfig
    team: Team
    seed: int
    halves: Sequence[np.ndarray] = ()  # Each side's table for subword dropout.

    @cached_property
    def objective(self) -> Objective:
        config = self.config
        compiles = _can_compile_for(self.team.device) if config.compile is None else config.compile
        if compiles:
            self.model.compile_layers()
        return Objective(config.label_smoothing, config.consistency, compiles)

    def updates(self, start: Position) -> Iterator[Update[PairBatch]]:
        config, team = self.config, self.team
        at_once = config.device_tokens or _fitting_tokens(self.model, team.device)
        for sides, after in plan_batches(self.shards, config, self.seed, start):
            if config.subword_dropout:
                random = np.random.default_rng([self.seed, *astuple(after)])
                sides = [
                    split_at_random(side, halves, config.subword_dropout, random)
                    for side, halves in zip(sides, self.halves, strict=True)
                ]
            pairs = Pairs.of(sides[0], sides[1], config.max_length)
            mine = pairs.take(np.arange(team.rank, len(pairs.source), team.size))
            batches = list(pair_batches(mine, at_once, team.device, self.objective.copies))
            tokens = len(pairs.targets.values)
            yield Update(batches, {"loss": tokens, "nll": tokens}, tokens, after)

    def losses(self, batch: PairBatch) -> dict[str, Tensor]:
        loss, nll = pair_loss(self.model, batch, self.objective)
        return {"loss": loss, "nll": nll}
