"""A GPU's fast paths: variable-length attention, and compiled code.

Each is tried at start-up on a small network, and used only if it gives the plain path's gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.models.causal_transformer import CausalTransformer
from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.devices import Hardware, autocast
from seqcore.models.interfaces import CausalEncoder
from seqcore.models.kernels.softmax import softmax_loss
from seqcore.models.layers import Block
from seqcore.models.transformer import Transformer
from seqcore.training.config import TrainConfig
from seqcore.training.packer import Packer, StaticShapes

_WIDTH_MULTIPLE, _WIDEST_HEAD = 8, 256  # Flash attention's limits on a head.
_TOLERANCE = 0.1  # Rounding to 16 bits gives about 0.02, and a wrong kernel about 1.
# Each shape needs a graph for an encoder's and a decoder's first layer, and for their later ones.
_MAX_GRAPHS = 64
_TRIAL_VOCABULARY = 64


@dataclass(frozen=True)
class FastPaths:
    varlen: bool = False
    compiles: bool = False

    def apply(self, model: nn.Module) -> None:
        for module in model.modules():
            if isinstance(module, CausalEncoder):
                module.trains_with_varlen = self.varlen
            if isinstance(module, Block):
                compute = type(module).compute
                module.compiled = _compiled(compute, self.varlen) if self.compiles else None


@cache
def _compiled(compute: Callable[..., object], is_static: bool) -> Callable[..., object]:
    """Compile one function that serves every block of a class."""
    import torch._dynamo

    torch._dynamo.config.recompile_limit = _MAX_GRAPHS
    # A block's graph is small enough for DDP to overlap, so it need not be cut at DDP's buckets.
    torch._dynamo.config.optimize_ddp = False
    return torch.compile(compute, dynamic=not is_static)


def _trial_network(config: ModelConfig) -> ModelConfig:
    """Return a small Transformer whose attention is like that of `config`."""
    width = config.dim // config.heads if config.family.has_heads else 16
    is_one_way = config.family.has_heads and config.bidirectional is False
    return ModelConfig(
        layers=1, dim=2 * width, heads=2, dropout=0.0, context=16, bidirectional=not is_one_way
    )


def _trial_gradients(
    small: ModelConfig, paths: FastPaths, device: torch.device, dtype: torch.dtype
) -> Tensor:
    random = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        sizes = VocabularySizes(_TRIAL_VOCABULARY, _TRIAL_VOCABULARY, shared=True)
        model = (
            Transformer(small, sizes)
            if small.bidirectional
            else CausalTransformer(small, small.dim)
        )
        text = torch.randn(3, 10, small.dim).to(device)
        output = torch.randn(small.dim, _TRIAL_VOCABULARY).to(device)
    paths.apply(model.to(device))
    with autocast(device, dtype):
        if isinstance(model, CausalTransformer):
            # The second segment has some cached tokens, but not as many as it could see.
            _, memory = model.read(text, model.fresh_memory(len(text)))
            hidden = model.read(text.flip(1), memory.detach())[0].flatten(0, 1)
        else:
            sides = [
                Ragged(random.integers(4, _TRIAL_VOCABULARY, sum(x)), offsets_of(np.array(x)))
                for x in ([5, 150, 1], [9, 40, 140])
            ]
            packer = Packer(device, shapes=StaticShapes() if paths.varlen else None)
            hidden = model(*packer.pack(*sides))[: len(sides[1].values)]
        logits = (hidden @ output / small.dim**0.5)[None]
        targets = torch.arange(len(hidden), device=device) % _TRIAL_VOCABULARY
        _, gradient = softmax_loss(logits.detach().clone(), targets, 0.1, 0.0, paths.compiles)
    logits.backward(gradient)
    return torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])


@cache
def _failure(
    small: ModelConfig, paths: FastPaths, device: torch.device, dtype: torch.dtype
) -> str | None:
    try:
        plain, fast = (_trial_gradients(small, x, device, dtype) for x in (FastPaths(), paths))
        error = float((fast - plain).norm() / plain.norm())
    except Exception as cause:  # A compiler or a kernel can fail with any exception.
        return f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
    return None if error < _TOLERANCE else f"its gradients are off by {error:.0%}"


def has_fast_kernels(device: torch.device) -> bool:
    """Flash attention and Triton need Ampere or later, which are the GPUs that have bf16."""
    return device.type != "cpu" and Hardware.of(device).dtype == torch.bfloat16


def choose_fast_paths(
    config: ModelConfig, train: TrainConfig, device: torch.device, dtype: torch.dtype
) -> tuple[FastPaths, list[str]]:
    """Return the paths that work, and a warning for each that failed."""
    paths, warnings = FastPaths(), []
    width = config.dim // config.heads
    suits_flash = width % _WIDTH_MULTIPLE == 0 and width <= _WIDEST_HEAD and dtype.itemsize == 2
    has_packed_rows = config.family.has_heads and not train.fixed_length
    trials = {
        "varlen": ("Variable-length attention", has_packed_rows and suits_flash),
        "compiles": ("Compiling", train.compile is None),
    }
    for field, (name, is_wanted) in trials.items():
        if is_wanted and has_fast_kernels(device):
            faster = replace(paths, **{field: True})
            if failure := _failure(_trial_network(config), faster, device, dtype):
                warnings.append(f"{name} failed at start-up, so slower code runs: {failure}")
            else:
                paths = faster
    return replace(paths, compiles=True) if train.compile else paths, warnings
