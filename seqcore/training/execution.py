"""How a network is trained on the hardware at hand: precision, strategy and micro-batch."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from seqcore.models.interfaces import Network, TokenPredictor
from seqcore.training.config import TrainConfig
from seqcore.training.fast_paths import FastPaths, choose_fast_paths
from seqcore.training.worker_group import WorkerGroup

_MIN_TOKENS, _MAX_GPU_TOKENS = 512, 32768
_CPU_TOKENS = 6144  # More no longer fit in a CPU's cache.
TRAINING_BYTES = 12  # For a weight's gradient and AdamW's two moments.
_LOGIT_BYTES = 12  # For a logit, its gradient and a copy.
_SHARE_TO_REPLICATE = 0.4  # Of a worker's memory. The rest is for activations and validation.


@dataclass(frozen=True)
class Execution:
    dtype: torch.dtype
    is_sharded: bool
    tokens_at_once: int  # The size of a micro-batch.
    fast_paths: FastPaths
    warnings: tuple[str, ...]


class ExtraMemory(NamedTuple):
    """The bytes that an objective needs beside the network's."""

    fixed: int
    per_token: float


NO_EXTRA_MEMORY = ExtraMemory(0, 0)


def state_bytes(model: nn.Module) -> int:
    return sum(x.nbytes + TRAINING_BYTES * x.numel() * x.requires_grad for x in model.parameters())


def activation_bytes(model: Network, is_sharded: bool) -> int:
    """Return at most how much one token saves for the backward pass, in a translator in fp32."""
    config = model.config
    layer = 120 * config.dim + 8 * config.ff_width
    depth, logits = max(config.layers, config.decoder_depth), 0
    if isinstance(model, TokenPredictor) and not model.output_layer:
        logits = _LOGIT_BYTES * model.output_shape[0]
    if is_sharded:  # Only the blocks' inputs are saved, and one block is recomputed at a time.
        return layer + 16 * config.dim * depth + logits
    return layer * depth + logits


def _memory_per_worker(group: WorkerGroup) -> int:
    is_shared = group.device.type == "cpu"  # A machine's workers share its memory.
    on_host = Counter(each.host for each in group.hardware)
    return min(x.memory // (on_host[x.host] if is_shared else 1) for x in group.hardware)


def _fitting_tokens(
    model: Network, group: WorkerGroup, is_sharded: bool, extra: ExtraMemory
) -> int:
    """Return how many tokens to hold at once: those that fit in half of the free memory."""
    most = _CPU_TOKENS if group.device.type == "cpu" else _MAX_GPU_TOKENS
    # The extra quarter is for the 16-bit copies of the weights, and gradients that are in transit.
    fixed = 1.25 * state_bytes(model) / (group.size if is_sharded else 1) + extra.fixed
    per_token = activation_bytes(model, is_sharded) + extra.per_token
    tokens = (_memory_per_worker(group) - fixed) / 2 / per_token
    return int(np.clip(tokens, _MIN_TOKENS, most))


def training_dtype(model: Network, config: TrainConfig, group: WorkerGroup) -> torch.dtype:
    dtype = group.dtype(config.precision)
    return model.safe_dtype(dtype) if config.precision == "auto" else dtype


def plan_execution(
    model: Network, config: TrainConfig, group: WorkerGroup, extra: ExtraMemory = NO_EXTRA_MEMORY
) -> Execution:
    """Every worker must call this."""
    is_large = state_bytes(model) > _SHARE_TO_REPLICATE * _memory_per_worker(group)
    is_sharded = config.strategy == "shard" or (config.strategy == "auto" and is_large)
    warnings = []
    # cuDNN moves a recurrent layer's weights into one buffer, behind the back of `fully_shard`.
    if is_sharded and any(isinstance(each, nn.RNNBase) for each in model.modules()):
        is_sharded = False
        warnings.append("A recurrent network cannot be sharded, so every worker holds all of it.")
    dtype = training_dtype(model, config, group)
    fast_paths, failures = choose_fast_paths(model.config, config, group.device, dtype)
    tokens = config.device_tokens or _fitting_tokens(model, group, is_sharded, extra)
    return Execution(dtype, is_sharded, tokens, fast_paths, (*warnings, *failures))
