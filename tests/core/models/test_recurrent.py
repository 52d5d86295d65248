"""The fused kernels, against the gate equations of torch's documentation."""

import pytest
import torch
from torch import sigmoid, tanh

import families
from seqcore.models.config import ModelConfig
from seqcore.models.packing import PackedTokens
from seqcore.models.recurrent import OneWayRecurrent, TwoWayRecurrent

KINDS = ["rnn", "gru", "lstm"]


def step(kind, kernel, suffix, x, h, c):
    w_ih, w_hh, b_ih, b_hh = (
        getattr(kernel, f"{name}_l0{suffix}")
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    from_x, from_h = w_ih @ x + b_ih, w_hh @ h + b_hh
    if kind == "rnn":
        return tanh(from_x + from_h), c
    if kind == "gru":
        (x_r, x_z, x_n), (h_r, h_z, h_n) = from_x.chunk(3), from_h.chunk(3)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        return (1 - z) * tanh(x_n + r * h_n) + z * h, c
    i, f, g, o = (from_x + from_h).chunk(4)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def through(kind, kernel, suffix, xs, h=None, c=None):
    zeros, outputs = torch.zeros(kernel.hidden_size), []
    h, c = (zeros if each is None else each for each in (h, c))
    for x in xs:
        h, c = step(kind, kernel, suffix, x, h, c)
        outputs.append(h)
    return torch.stack(outputs), h, c


def encoded(kind, encoder, xs):
    """Return one row's outputs, and each layer's last h and c."""
    lasts = []
    for layer in encoder.layers:
        ways = [through(kind, layer.kernel, "", xs)]
        if layer.directions == 2:
            outputs, *last = through(kind, layer.kernel, "_reverse", xs.flip(0))
            ways.append((outputs.flip(0), *last))
        xs, h, c = (torch.cat(parts, dim=-1) for parts in zip(*ways, strict=True))
        lasts.append(torch.stack([h, c] if kind == "lstm" else [h]))
    return xs, torch.stack(lasts)


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("stack", [OneWayRecurrent, TwoWayRecurrent])
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_states_and_gradients_follow_the_equations(kind, stack, has_lengths):
    torch.manual_seed(0)
    encoder, x = stack(ModelConfig(kind=kind, layers=3, dim=8, dropout=0), 5), torch.randn(3, 4, 5)
    lengths = torch.tensor([2, 4, 1] if has_lengths else [4] * 3)
    outputs, memory = encoder.run(x, None, lengths if has_lengths else None)
    ours = [(outputs[row, :n], memory[row]) for row, n in enumerate(lengths)]
    expected = [encoded(kind, encoder, x[row, :n]) for row, n in enumerate(lengths)]
    torch.testing.assert_close(ours, expected)
    losses = (sum(part.sin().sum() for row in rows for part in row) for rows in (ours, expected))
    torch.testing.assert_close(
        *(torch.autograd.grad(each, encoder.parameters()) for each in losses)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_without_attention_the_last_state_starts_the_decoder_and_joins_each_input(kind):
    network = families.build("translate", kind, {"attention": "none", "bidirectional": False}).model
    source, inputs = torch.tensor([[4, 5, 6, 2]]), torch.tensor([[1, 7, 8]])
    _, lasts = encoded(kind, network.encoder, network.tokens(source[0]))
    xs = torch.cat([network.tokens(inputs[0]), lasts[-1, 0].expand(3, -1)], dim=1)
    for layer, last in zip(network.decoder, lasts, strict=True):
        xs, _, _ = through(kind, layer.kernel, "", xs, *last)
    found = network._teacher_force(
        PackedTokens.from_padded(source), PackedTokens.from_padded(inputs)
    ).features
    torch.testing.assert_close(found[0, :, : xs.shape[1]], xs)
