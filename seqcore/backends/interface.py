"""The `Backend` seam: where a task's network comes from, and how it leaves seqmill.

The networks themselves supply states for the losses, steps for search and blocks to shard, through
the classes in models/interfaces.py. So all backends share the objectives, trainer and searches.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch

from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.network import NetworkModel
from seqcore.inference.text_processor import TextProcessor
from seqcore.models.interfaces import LabelPredictor, MaskPredictor, TranslatorNetwork


class Backend(ABC):
    """The first four methods make networks, to which `load` or `start_from` then gives weights."""

    @abstractmethod
    def translator(self, settings: ModelSettings, text: TextProcessor) -> TranslatorNetwork: ...

    @abstractmethod
    def language_model(
        self, settings: ModelSettings, text: TextProcessor, device: torch.device
    ) -> NetworkModel[Any]:
        """Return the whole model, since backends differ in how a text's context is kept."""

    @abstractmethod
    def masked_model(self, settings: ModelSettings, text: TextProcessor) -> MaskPredictor: ...

    @abstractmethod
    def labeller(self, settings: ModelSettings, text: TextProcessor) -> LabelPredictor: ...

    @abstractmethod
    def load(self, model: NetworkModel[Any], weights: Path) -> None:
        """Give the model its finished weights."""

    @abstractmethod
    def start_from(self, model: NetworkModel[Any], parent: Path, dtype: torch.dtype) -> bool:
        """Give the model the weights in its parent's folder, and make it ready to train.

        Weights that stay frozen may be kept in `dtype`. Return whether the parent lacks the layer
        that predicts tokens.
        """

    @abstractmethod
    def write_ctranslate2(
        self, source: Path, settings: ModelSettings, folder: Path, quantization: str | None
    ) -> None:
        """Write CTranslate2's files for the model folder `source` into the empty `folder`."""

    @abstractmethod
    def write_transformers(self, source: Path, settings: ModelSettings, folder: Path) -> None:
        """Write a model for plain Transformers into the empty `folder`."""
