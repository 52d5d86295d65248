"""The recurrent encoder-decoder.

The encoder's last state starts the decoder. Without attention, it is also joined to each of the
decoder's inputs. With attention, the first decoder layer's output is the query, and the context
vector goes to the higher layers and the output (Wu et al. 2016). No context is fed back to the
first layer, so each layer can take a whole target in one call of its fused kernel.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.interfaces import EncoderDecoder
from seqcore.models.layers import Dropout, Linear
from seqcore.models.packing import PackedTokens
from seqcore.models.pooling import Additive, DotProduct, GaussianKernel, pool
from seqcore.models.recurrent import OneWayRecurrent, RecurrentLayer, TwoWayRecurrent


@dataclass(frozen=True)
class RecurrentState:
    memory: Tensor  # (rows, layers, parts, dim)
    values: Tensor  # (rows, source tokens, dim). Without attention, only the last state.
    keys: Tensor
    is_visible: Tensor  # (rows, 1, source tokens)

    def select(self, rows: Tensor) -> "RecurrentState":
        return RecurrentState(*(each.index_select(0, rows) for each in vars(self).values()))


class _DecoderOutput(NamedTuple):
    features: Tensor  # (rows, time, 2 * dim): the top layer's output and the context vector.
    weights: Tensor  # (rows, time, source tokens)
    state: RecurrentState


def _project(layer: nn.Module, x: Tensor) -> Tensor:
    projected: Tensor = layer(x.flatten(0, 1)).unflatten(0, x.shape[:2])
    return projected


class RecurrentTranslator(EncoderDecoder):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__(config, sizes, has_bias=True)
        dim, self.has_attention = config.dim, config.attention != "none"
        encoder = TwoWayRecurrent if config.bidirectional else OneWayRecurrent
        self.encoder = encoder(config, self.tokens.width)
        first, rest = self.target_tokens.width, config.decoder_depth - 1
        widths = [first] + [2 * dim] * rest if self.has_attention else [first + dim] + [dim] * rest
        self.decoder = nn.ModuleList(RecurrentLayer(config, width) for width in widths)
        if self.has_attention:
            self.source_norm = nn.LayerNorm(dim)
            self.query, self.key = Linear(dim, dim), Linear(dim, dim)
            scorers = {"additive": Additive(dim), "dot": DotProduct()}
            self.scorer = scorers.get(config.attention) or GaussianKernel(dim**0.25)
        self.readout = Linear(2 * dim, config.embedding_width)
        self.norm, self.dropout = nn.LayerNorm(config.embedding_width), Dropout(config.dropout)

    def source_layers(self) -> list[nn.Module]:
        return [self.encoder, self.key] if self.has_attention else [self.encoder]

    def _encode(self, source: PackedTokens) -> RecurrentState:
        layout = source.layout
        x = layout.to_rows(self.tokens(source.ids))
        states, last = self.encoder.run(x, None, layout.lengths)
        if (surplus := self.config.layers - len(self.decoder)) != 0:
            # The two stacks' top layers are matched, and any extra one starts from the lowest.
            last = torch.stack([last[:, max(surplus + x, 0)] for x in range(len(self.decoder))], 1)
        is_visible = layout.is_real()[:, None]
        if not self.has_attention:
            return RecurrentState(last, last[:, -1, :1], last[:, -1, :0], is_visible)
        values = self.source_norm(states)
        return RecurrentState(last, values, _project(self.key, values), is_visible)

    def _decode(self, x: Tensor, state: RecurrentState) -> _DecoderOutput:
        x = x if self.config.one_hot else self.dropout(x)
        context, weights = state.values[:, :1].expand(-1, x.shape[1], -1), x[..., :0]
        x = x if self.has_attention else torch.cat([x, context], dim=2)
        memories = []
        for index, layer in enumerate(self.decoder):
            if index:
                x = self.dropout(torch.cat([x, context], dim=2) if self.has_attention else x)
            x, memory = layer(x, state.memory[:, index])
            memories.append(memory)
            if self.has_attention and not index:
                scores = self.scorer(_project(self.query, x), state.keys)
                context, weights = pool(scores, state.values, state.is_visible)
        next_state = replace(state, memory=torch.stack(memories, 1))
        return _DecoderOutput(torch.cat([x, context], dim=2), weights, next_state)

    def _hidden(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.norm(self.readout(self.dropout(features)).tanh())
        return hidden

    def _teacher_force(self, source: PackedTokens, inputs: PackedTokens) -> _DecoderOutput:
        x = inputs.layout.to_rows(self.target_tokens(inputs.ids))
        return self._decode(x, self._encode(source))

    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        features = self._teacher_force(source, inputs).features
        return self._hidden(inputs.layout.to_tokens(features, len(inputs.ids)))

    def attention(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        return self._teacher_force(source, inputs).weights

    @torch.no_grad()
    def start(self, source: Tensor) -> RecurrentState:
        return self._encode(PackedTokens.from_padded(source))

    @torch.no_grad()
    def advance(self, state: RecurrentState, tokens: Tensor) -> tuple[Tensor, RecurrentState]:
        features, _, state = self._decode(self.target_tokens(tokens[:, None]), state)
        return self.log_probs(self._hidden(features[:, 0])), state
