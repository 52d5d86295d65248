import pytest
import torch
from torch import nn

import tiny
from seqcore.base.ragged import Ragged
from seqcore.models.config import PRESETS
from seqcore.models.layers import EncodedSource, ResidualStream, RowAttention
from seqcore.models.packing import PackedTokens
from seqcore.models.positions import rotate, sinusoids
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.packer import Packer

SOURCE = torch.tensor([[4, 5, 6, 7, 2], [8, 2, PAD, PAD, PAD]])
INPUTS = torch.tensor([[1, 9, 10, 11], [1, 4, 4, 5]])
VARIANTS = [
    {},
    {"norm": "post"},
    {"tie_embeddings": False},
    {"shared": False},
    {"positions": "rotary"},
    {"positions": "learned", "max_positions": 3},
    {"dim": 12},  # Too narrow for the kernels.
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_a_target_fed_whole_or_token_by_token_gives_the_same_log_probabilities(settings):
    model = tiny.model(**settings)
    whole = tiny.logits(model, SOURCE, INPUTS).log_softmax(-1)
    state, rows = model.start(SOURCE), torch.arange(2)
    for position, selection in enumerate([[0, 1], [1, 0, 1] * 4, [2, 1, 0], [1]]):
        state, rows = state.select(torch.tensor(selection)), rows[selection]
        model.advance(state, INPUTS[rows, 0])  # A step that is thrown away leaves no trace.
        log_probs, state = model.advance(state, INPUTS[rows, position])
        torch.testing.assert_close(log_probs, whole[rows, position])


@pytest.mark.parametrize("is_tight", [False, True])
@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_packing_padding_and_copies_change_nothing(settings, is_tight):
    model, sides = tiny.model(**settings), ([[4, 5, 6, 7, 2], [8, 2]], [[1, 9], [1, 4, 4, 5]])
    source, inputs = (
        each.repeat(2)
        for each in Packer(tiny.CPU, is_padded=not is_tight).pack(*map(Ragged.from_lists, sides))
    )
    together = model(source, inputs)[inputs.ids != PAD] @ model.output_weight.T
    alone = [
        tiny.logits(model, torch.tensor([s]), torch.tensor([t]))[0]
        for s, t in zip(*sides, strict=True)
    ]
    torch.testing.assert_close(together, torch.cat(alone * 2))


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rotary"])
def test_the_order_of_the_source_matters(positions):
    model = tiny.model(positions=positions)
    first, second = tiny.logits(model, torch.tensor([[4, 5, 2], [5, 4, 2]]), INPUTS[[0, 0]])
    assert (first - second).abs().max() > 1e-4


def test_rotary_scores_depend_on_distance_alone():
    turns = sinusoids(torch.arange(9), 9, 8)
    queries, keys = (rotate(torch.randn(1, 16).expand(9, -1), turns) for _ in range(2))
    scores = queries @ keys.T
    torch.testing.assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert len(scores[0].unique()) == 9


@pytest.mark.parametrize(
    ("preset", "vocabulary", "millions"),
    [("tiny", 9712, 2.6), ("base", 32768, 61), ("big", 32768, 210)],
)
def test_presets_have_their_known_sizes(preset, vocabulary, millions):
    with torch.device("meta"):
        model = tiny.model(vocabulary, **PRESETS[preset])
    assert sum(each.numel() for each in model.parameters()) / 1e6 == pytest.approx(
        millions, rel=0.02
    )


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_a_decoder_layer_equals_torchs_own(norm):
    ours = tiny.model(norm=norm).decoder.layer_list[0]
    reference = nn.TransformerDecoderLayer(
        16, 1, 64, 0.0, batch_first=True, norm_first=norm == "pre"
    )
    own, source = ours.self_attention, ours.source_attention
    reference.self_attn.in_proj_weight = own.query_key_value.weight
    reference.multihead_attn.in_proj_weight.data = torch.cat(
        [source.query.weight, source.key_value.weight]
    )
    reference.self_attn.out_proj.weight = own.output.weight
    reference.multihead_attn.out_proj.weight = source.output.weight
    for other, mine in ((reference.linear1, ours.expand), (reference.linear2, ours.contract)):
        other.weight, other.bias = mine.weight, mine.bias

    x, memory = torch.randn(8, 16), torch.randn(10, 16)
    target_rows, source_rows = (PackedTokens.from_padded(each).layout for each in (INPUTS, SOURCE))
    stream = ResidualStream(x, reference.norm1(x) if norm == "pre" else x)
    result = ours(
        stream,
        RowAttention(target_rows, target_rows, True),
        EncodedSource(memory, target_rows, source_rows),
    )
    future = torch.ones(4, 4, dtype=torch.bool).triu(1)
    expected = reference(x.view(2, 4, 16), memory.view(2, 5, 16), future, None, None, SOURCE == PAD)
    torch.testing.assert_close(result.residual, expected.flatten(0, 1))
