"""Simple recurrent, GRU and LSTM encoders, on torch's fused kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seqcore.models.config import ModelConfig
from seqcore.models.interfaces import CausalEncoder, Encoder
from seqcore.models.layers import Dropout
from seqcore.models.packing import PackedTokens

_KERNELS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class RecurrentLayer(nn.Module):
    """One recurrent layer. With two directions, each has half of dim.

    Its state is (rows, parts, dim). The parts are the output and, in an LSTM, the cell.
    """

    def __init__(self, config: ModelConfig, inputs: int, directions: int = 1) -> None:
        super().__init__()
        parts = 2 if config.kind == "lstm" else 1
        self.directions, self.state_shape = directions, (parts, config.dim)
        self.kernel = _KERNELS[config.kind](
            inputs, config.dim // directions, batch_first=True, bidirectional=directions == 2
        )

    def forward(
        self, x: Tensor, state: Tensor | None = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return outputs for x (rows, time, inputs), and each row's state after `lengths` steps."""
        initial = None
        if state is not None:
            parts = state.transpose(0, 1)[:, None].contiguous().unbind()
            initial = parts if len(parts) == 2 else parts[0]
        rows: Any = x.to(next(self.parameters()).dtype)
        if lengths is not None:
            rows = pack_padded_sequence(rows, lengths.cpu(), batch_first=True, enforce_sorted=False)
        # Stay in fp32: rounding errors add up over time, and under autocast cuDNN would use fp16.
        with torch.autocast(x.device.type, enabled=False):
            outputs, last = self.kernel(rows, initial)
        if lengths is not None:
            outputs, _ = pad_packed_sequence(outputs, batch_first=True, total_length=x.shape[1])
        last = torch.stack(last if isinstance(last, tuple) else [last])
        return outputs, last.permute(2, 0, 1, 3).flatten(2)


class RecurrentStack(Encoder):
    directions: int
    memory_shape: tuple[int, ...]

    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        widths = [inputs] + [config.dim] * (config.layers - 1)
        layers = [RecurrentLayer(config, width, self.directions) for width in widths]
        self.layers = nn.ModuleList(layers)
        self.memory_shape = (len(layers), *layers[0].state_shape)
        self.dropout = Dropout(config.dropout)

    def run(
        self, x: Tensor, memory: Tensor | None, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the top layer's outputs, and every layer's last state."""
        states = []
        for index, layer in enumerate(self.layers):
            # Dropout would erase a one-hot token altogether.
            x = x if self.config.one_hot and not index else self.dropout(x)
            x, state = layer(x, None if memory is None else memory[:, index], lengths)
            states.append(state)
        return x, torch.stack(states, dim=1)

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        layout = tokens.layout
        return layout.to_tokens(self.run(layout.to_rows(x), None, layout.lengths)[0], len(x))


class TwoWayRecurrent(RecurrentStack):
    directions = 2


class OneWayRecurrent(RecurrentStack, CausalEncoder):
    directions = 1

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.run(x, memory, None)
