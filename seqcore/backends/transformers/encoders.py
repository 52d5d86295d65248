"""Published encoders, under Transformers' own heads for masked tokens, rows and words."""

import torch
from torch import Tensor

from seqcore.backends.transformers.network import PublishedNetwork, grid_places
from seqcore.models.interfaces import LabelPredictor, MaskPredictor, RowEncoder
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import BLANK


class PublishedEncoder(PublishedNetwork, RowEncoder):
    reads_segments = False  # Whether its tokenizer tells the texts of a pair apart.

    def inputs_of(self, tokens: PackedTokens, segments: Tensor) -> dict[str, Tensor]:
        ids, is_real = self.as_matrix(tokens)
        ids = ids.masked_fill(ids == BLANK, self.special.mask)
        inputs = {"input_ids": ids, "attention_mask": is_real.long()}
        if self.reads_segments and self.takes("token_type_ids"):
            inputs["token_type_ids"] = segments[tokens.layout.indices] * is_real
        return inputs

    def forward(self, tokens: PackedTokens, segments: Tensor) -> Tensor:
        states: Tensor = self.model.base_model(**self.inputs_of(tokens, segments))[0]
        return states.flatten(0, 1)[grid_places(tokens)]


class PublishedMaskedLm(PublishedEncoder, MaskPredictor):
    def predict(
        self, tokens: PackedTokens, segments: Tensor, indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = self.inputs_of(tokens, segments)
        logits, output = self.run_for(grid_places(tokens)[indices], **inputs)
        undecided = torch.zeros(len(tokens.layout.lengths), 2, device=logits.device)
        return logits, output.get("seq_relationship_logits", undecided)


class PublishedLabeller(PublishedEncoder, LabelPredictor):
    def logits(self, tokens: PackedTokens, segments: Tensor, indices: Tensor | None) -> Tensor:
        logits: Tensor = self.model(**self.inputs_of(tokens, segments)).logits
        return logits if indices is None else logits.flatten(0, 1)[grid_places(tokens)[indices]]
