"""The base class of the models that run a torch network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Generic

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from seqcore.base.ragged import Ragged
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.models.devices import inference_dtype
from seqcore.models.interfaces import VocabularyHead
from seqcore.text.cleaning import clean
from seqcore.text.columns import line_array
from seqcore.training.objectives.network import N
from seqcore.training.objectives.sampled_softmax import smoothed_counts

TOKENS_AT_ONCE = 4096


def best_device(use_gpu: bool = True) -> torch.device:
    return torch.device("cuda" if use_gpu and torch.cuda.is_available() else "cpu")


def target_log_probs(
    network: VocabularyHead, hidden: Tensor, targets: Tensor, logits_at_once: int
) -> Tensor:
    """Return each target's log-probability, in the targets' shape. hidden: (targets, width)."""
    size = max(logits_at_once // len(network.output_weight), 1)
    batches = zip(hidden.split(size), targets.reshape(-1, 1).split(size), strict=True)
    log_probs = [network.log_probs(states).gather(1, ids) for states, ids in batches]
    return torch.cat(log_probs).view(targets.shape)


class NetworkModel(LoadedModel, Generic[N]):
    def __init__(
        self, settings: ModelSettings, processor: TextProcessor, device: torch.device, network: N
    ) -> None:
        """Wrap a network that has random weights."""
        self.settings, self.processor, self.device = settings, processor, device
        self.tokenizer, self.cleaning = processor.tokenizers[0], settings.clean
        self.model = network
        self.search_dtype = inference_dtype(device)
        if isinstance(self.model, VocabularyHead) and self.model.output_bias is not None:
            # The output starts at the tokens' frequencies, which would take many steps to learn.
            counts = smoothed_counts(processor.tokenizers[-1].vocabulary.counts)
            self.model.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.mean())))
        self.model.to(device).eval()

    def load_weights(self, path: Path) -> None:
        self.model.load_state_dict(load_file(path))

    def _encode(self, lines: Sequence[str], side: int = 0) -> Ragged:
        return self.processor.tokenizers[side].encode(clean(line_array(lines), self.cleaning))

    def prepare_shard(self, sides: list[Ragged], reasons: np.ndarray) -> list[Ragged]:
        """Return a shard's ids as the objective takes them.

        `reasons` has the filter's `Reason` for each row of the chunk, which shows where running
        text has gaps.
        """
        return sides
