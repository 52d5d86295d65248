"""Published translators: encoder-decoders, and causal language models behind a prompt."""

from dataclasses import replace

import torch
from torch import Tensor

from seqcore.backends.transformers.generation import (
    CachedState,
    CausalNetwork,
    GeneratingNetwork,
    left_padded,
)
from seqcore.backends.transformers.network import grid_places
from seqcore.backends.transformers.weights import inner_layers
from seqcore.models.devices import to_device
from seqcore.models.interfaces import TranslatorNetwork
from seqcore.models.packing import PackedTokens


def _inner_weights(module: torch.nn.Module) -> int:
    return sum(each.weight.numel() for each in inner_layers(module).values())


class EncoderDecoderTranslator(GeneratingNetwork, TranslatorNetwork):
    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        ids, is_real = self.as_matrix(source)
        # The decoder is causal and its padding comes last, so it needs no mask.
        given = {"input_ids": ids, "decoder_input_ids": self.as_matrix(inputs)[0]}
        places = grid_places(inputs)
        return self.run_for(places, **given, attention_mask=is_real.long(), use_cache=False)[0]

    def weights_by_side(self) -> tuple[int, int]:
        source = _inner_weights(self.model.get_encoder())
        return source, _inner_weights(self.model) - source

    def start(self, source: Tensor) -> CachedState:
        is_real = source != self.special.pad
        ids = source.masked_fill(~is_real, self._filler)
        encoded = self.model.get_encoder()(input_ids=ids, attention_mask=is_real.long())[0]
        opening = to_device([(self.special.start, *self.special.target.before)], source.device)
        state = CachedState(None, is_real, encoded, torch.arange(len(ids), device=ids.device))
        return self._opened(state, opening.repeat(len(source), 1))

    def _feed(self, state: CachedState, ids: Tensor) -> tuple[Tensor, CachedState]:
        output = self.model(
            encoder_outputs=(state.encoded,),
            attention_mask=state.is_real.long(),
            decoder_input_ids=ids,
            cache=state.cache,
            use_cache=True,
        )
        return output.logits[:, -1], replace(state, cache=output.cache)

    def _positions_used(self, state: CachedState) -> int:
        return int(state.cache.get_seq_length())


class PromptedTranslator(CausalNetwork, TranslatorNetwork):
    """Reads the prompt and the target as one row, and predicts only the target."""

    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        prompt, reply = left_padded(*self.as_matrix(source)), self.as_matrix(inputs)
        # The prompt's last token takes the place of the target's first input.
        ids, is_real = (torch.cat([x, y[:, 1:]], dim=1) for x, y in zip(prompt, reply, strict=True))
        places, before, width = grid_places(inputs), prompt[0].shape[1] - 1, reply[0].shape[1]
        places = places + (places // width + 1) * before
        return self.run_for(places, **self.inputs_of(ids, is_real), use_cache=False)[0]

    def weights_by_side(self) -> tuple[int, int]:
        return _inner_weights(self.model), _inner_weights(self.model)
