"""The base class of the models that run a torch network."""

from collections.abc import Sequence
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.models.devices import inference_dtype
from seqcore.models.interfaces import TokenPredictor
from seqcore.text.cleaning import clean
from seqcore.text.columns import line_array
from seqcore.training.objectives.network import N
from seqcore.training.packer import Packer, padding_cost

TOKENS_AT_ONCE = 4096
_ALL_LOGITS = 2**26


def best_device(use_gpu: bool = True) -> torch.device:
    return torch.device("cuda" if use_gpu and torch.cuda.is_available() else "cpu")


def tokens_at_once(network: TokenPredictor) -> int:
    """Return the size of a batch to score. It is smaller if all of its logits exist at once."""
    return (
        TOKENS_AT_ONCE
        if network.output_layer
        else min(_ALL_LOGITS // network.output_shape[0], TOKENS_AT_ONCE)
    )


def target_log_probs(
    network: TokenPredictor, hidden: Tensor, targets: Tensor, logits_at_once: int
) -> Tensor:
    """Return each target's log-probability, in the targets' shape. hidden: (targets, width)."""
    size = max(logits_at_once // network.output_shape[0], 1)
    batches = zip(hidden.split(size), targets.reshape(-1, 1).split(size), strict=True)
    log_probs = [network.log_probs(states).gather(1, ids) for states, ids in batches]
    return torch.cat(log_probs).view(targets.shape)


class NetworkModel(LoadedModel, Generic[N]):
    def __init__(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device, network: N
    ) -> None:
        """Wrap a network. Its backend may give it its weights later."""
        self.settings, self.processor, self.device = settings, processor, device
        self.tokenizer, self.cleaning = processor.tokenizers[0], settings.clean
        self.model = network
        self.search_dtype = network.safe_dtype(inference_dtype(device))
        self.model.to(device).eval()

    def _packer(self) -> Packer:
        if self.model.takes_matrices:
            return Packer(self.device, TOKENS_AT_ONCE, is_padded=self.device.type != "cpu")
        cost = padding_cost(self.device)
        return Packer(self.device, TOKENS_AT_ONCE, counts_padding=True, pass_cost=cost)

    def _encode(self, lines: Sequence[str], side: int = 0) -> Ragged:
        return self.processor.tokenizers[side].encode(clean(line_array(lines), self.cleaning))

    def prepare_shard(self, sides: list[Ragged], reasons: np.ndarray) -> list[Ragged]:
        """Return a shard's ids as the objective takes them.

        `reasons` has the filter's `Reason` for each row of the chunk, which shows where running
        text has gaps.
        """
        return sides
