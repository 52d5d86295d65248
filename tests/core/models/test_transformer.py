import pytest
import torch
from torch import nn

import tiny
from seqcore.specials import PAD

SOURCE = torch.tensor([[4, 5, 6, 7, 2], [8, 2, PAD, PAD, PAD]])
INPUTS = torch.tensor([[1, 9, 10, 11], [1, 4, 4, 5]])
VARIANTS = [{}, {"norm": "post"}, {"tie_embeddings": False}, {"shared": False}]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_a_target_fed_whole_or_token_by_token_gives_the_same_log_probabilities(settings):
    model = tiny.model(**settings)
    whole = (model(SOURCE, INPUTS) @ model.output_weight.T).log_softmax(-1)
    state, rows = model.start(SOURCE), torch.arange(2)
    for position, selection in enumerate([[0, 1], [1, 0, 1], [2, 1, 0], [1]]):
        state, rows = state.select(torch.tensor(selection)), rows[selection]
        log_probs, state = model.advance(state, INPUTS[rows, position])
        torch.testing.assert_close(log_probs, whole[rows, position])


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_padding_changes_nothing(settings):
    model = tiny.model(**settings)
    torch.testing.assert_close(model(SOURCE, INPUTS)[1:], model(SOURCE[1:, :2], INPUTS[1:]))


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_a_decoder_layer_equals_torchs_own(norm):
    ours = tiny.model(norm=norm).decoder[0]
    theirs = nn.TransformerDecoderLayer(16, 2, 64, 0.0, batch_first=True, norm_first=norm == "pre")
    for mine, other in [
        (ours.self_attention, theirs.self_attn),
        (ours.source_attention, theirs.multihead_attn),
    ]:
        other.in_proj_weight.data = torch.cat([mine.query.weight, mine.key_value.weight])
        other.out_proj = mine.output
    theirs.linear1, theirs.linear2 = ours.expand, ours.contract
    x, memory, visible = torch.randn(2, 4, 16), torch.randn(2, 5, 16), SOURCE != PAD
    future = torch.ones(4, 4, dtype=torch.bool).triu(1)
    result, _ = ours.decode(x, ours.source_attention.remember(memory), visible[:, None, None], None)
    torch.testing.assert_close(result, theirs(x, memory, future, memory_key_padding_mask=~visible))
