"""word2vec's loss, from the two tables of vectors to one sum.

Text comes in short blocks whose words share their negative samples. Scoring all pairs of a block is
then one matrix product, and a word's vector is fetched once per block rather than once per pair.
"""

from ctypes import Structure, c_double, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.models.kernels import native


@dataclass(frozen=True)
class ContextBlocks:
    ids: Tensor  # (blocks, context + centres + context)
    reach: Tensor  # (blocks, centres, 2): how many neighbours a centre has before it and after it.
    noise: Tensor  # (blocks, noise words): the ids of the negative samples.

    @property
    def context(self) -> int:
        return (self.ids.shape[1] - self.reach.shape[1]) // 2

    def is_pair(self) -> Tensor:
        """Return which ids are each centre's neighbours: (blocks, centres, ids of a block)."""
        places = torch.arange(self.ids.shape[1], device=self.ids.device)
        offsets = places - places[self.context : -self.context, None]
        before, after = self.reach.split(1, dim=2)
        return (offsets >= -before) & (offsets <= after) & (offsets != 0)


def plain_negative_sampling_loss(
    inputs: Tensor, outputs: Tensor, blocks: ContextBlocks, is_skip_gram: bool, noise_weight: float
) -> Tensor:
    centres = blocks.ids[:, blocks.context : -blocks.context]
    is_pair = blocks.is_pair().to(inputs.dtype)
    pairs = is_pair.sum(2)
    sources, targets = (centres, blocks.ids) if is_skip_gram else (blocks.ids, centres)
    x = F.embedding(sources, inputs)
    scored = F.embedding(torch.cat([targets, blocks.noise], dim=1), outputs)
    real, noise = scored.split([targets.shape[1], blocks.noise.shape[1]], dim=1)
    if is_skip_gram:
        examples, losses = pairs, F.softplus(-(x @ real.mT)) * is_pair
    else:
        x, examples = is_pair @ x / pairs.clamp(min=1)[..., None], pairs.clamp(max=1)
        losses = F.softplus(-(x * real).sum(2)) * examples
    noise_losses = F.softplus(x @ noise.mT).sum(2) * examples
    return losses.sum() + noise_losses.sum() * noise_weight


class _NegativeSamplingArguments(Structure):
    _fields_ = [
        *native.fields(c_int64, "blocks centres context noise_words words dim is_skip_gram"),
        *native.fields(c_double, "noise_weight loss_grad"),
        *native.fields(c_void_p, "ids reach noise inputs outputs slopes"),
        *native.fields(c_void_p, "losses input_grad output_grad"),
    ]


class _NativeNegativeSampling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        outputs: Tensor,
        blocks: ContextBlocks,
        is_skip_gram: bool,
        noise_weight: float,
    ) -> Tensor:
        (count, centres, _), noise_words = blocks.reach.shape, blocks.noise.shape[1]
        sizes = count, centres, blocks.context, noise_words, *inputs.shape
        ctx.arguments = _NegativeSamplingArguments(*sizes, is_skip_gram, noise_weight)
        targets = 2 * blocks.context + 1 if is_skip_gram else 1
        ctx.tensors = {name: each.long().contiguous() for name, each in vars(blocks).items()}
        for ids in (blocks.ids, blocks.noise):
            if ids.numel() and not 0 <= ids.min() <= ids.max() < len(inputs):
                raise IndexError("an id is not one of the tables' rows")
        ctx.tensors["slopes"] = inputs.new_empty(count, centres, noise_words + targets)
        losses = inputs.new_empty(count)
        tensors = {"inputs": inputs, "outputs": outputs, "losses": losses, **ctx.tensors}
        native.run("negative_sampling_loss", ctx.arguments, inputs.dtype, **tensors)
        ctx.save_for_backward(inputs, outputs)
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, loss_grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, outputs = ctx.saved_tensors  # Sharding may move them after the forward pass.
        grads = {"input_grad": torch.empty_like(inputs), "output_grad": torch.empty_like(outputs)}
        ctx.arguments.loss_grad = loss_grad.item()
        tensors = {"inputs": inputs, "outputs": outputs, **grads}
        native.run("negative_sampling_gradients", ctx.arguments, inputs.dtype, **tensors)
        return *grads.values(), None, None, None


def negative_sampling_loss(
    inputs: Tensor, outputs: Tensor, blocks: ContextBlocks, is_skip_gram: bool, noise_weight: float
) -> Tensor:
    """Return the summed loss, in which each noise word counts `noise_weight` times.

    inputs, outputs: (words, dim).
    """
    widths = blocks.reach.shape[1], blocks.noise.shape[1]
    if inputs.dtype == torch.float32 and all(native.supports(inputs, each) for each in widths):
        tables = inputs.contiguous(), outputs.contiguous()
        return _NativeNegativeSampling.apply(*tables, blocks, is_skip_gram, noise_weight)
    return plain_negative_sampling_loss(inputs, outputs, blocks, is_skip_gram, noise_weight)
