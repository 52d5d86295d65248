"""The base class of the networks that wrap a Transformers model."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from seqcore.backends.transformers.lora import merged_weights
from seqcore.backends.transformers.weights import distinct, inner_layers, repeated_layers
from seqcore.models.config import ModelConfig
from seqcore.models.interfaces import Network
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.published.library import PublishedParts
from seqcore.tokenizers.special_tokens import SpecialIds


def grid_places(tokens: PackedTokens) -> Tensor:
    """Return each packed token's place in the flattened matrix (rows, longest) of its batch."""
    layout = tokens.layout
    places = torch.arange(layout.indices.numel(), device=tokens.ids.device)
    return layout.to_tokens(places.view(*layout.indices.shape, 1), len(tokens.ids))[:, 0]


class PublishedNetwork(Network):
    """It takes packed rows, and pads them as Transformers needs. Its backend sets `model`."""

    takes_matrices = False  # The id of seqmill's <pad> is an ordinary token here.
    model: Any

    def __init__(
        self, config: ModelConfig, parts: PublishedParts, special: SpecialIds, auto_class: str
    ) -> None:
        super().__init__(config)
        self.special, self.auto_class, self.positions = special, auto_class, parts.positions
        text = parts.config.get_text_config()
        self._shape = text.vocab_size, text.hidden_size
        self._filler = vars(text).get("pad_token_id") or 0
        # T5, and models that were trained in bf16, have activations that are too large for fp16.
        self._overflows = "t5" in text.model_type or parts.config.dtype == torch.bfloat16

    @property
    def output_shape(self) -> tuple[int, int]:
        return self._shape

    def blocks(self) -> list[nn.Module]:
        return list(repeated_layers(self.model).values())

    def recompute_blocks(self) -> None:
        if self.model.supports_gradient_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def inner_matrices(self) -> dict[str, Tensor]:
        return {f"model.{name}.weight": x.weight for name, x in inner_layers(self.model).items()}

    def safe_dtype(self, fastest: torch.dtype) -> torch.dtype:
        return torch.float32 if fastest == torch.float16 and self._overflows else fastest

    def weights_to_store(self) -> dict[str, Tensor]:
        return distinct(merged_weights(self.model))

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.model.forward).parameters

    def as_matrix(self, tokens: PackedTokens) -> tuple[Tensor, Tensor]:
        """Return the ids (rows, longest), padded at the end, and which of them are real."""
        is_real = tokens.layout.is_real()
        return tokens.ids[tokens.layout.indices].masked_fill(~is_real, self._filler), is_real

    def run_for(self, places: Tensor, **inputs: Any) -> tuple[Tensor, Any]:
        """Return the logits at these places of the flattened batch, and all of the output.

        The output layer is a large share of the work, so it gets only those tokens. Whatever the
        model then does to its logits, such as scaling or capping them, still happens.
        """
        calls = []

        def select(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            calls.append(True)
            return (arguments[0].flatten(0, 1)[places], *arguments[1:])

        with self.model.get_output_embeddings().register_forward_pre_hook(select):
            output = self.model(**inputs)
        return output[0] if calls else output[0].flatten(0, 1)[places], output
