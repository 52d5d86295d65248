from itertools import product

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tiny
from seqcore.base.errors import SeqmillError
from seqcore.base.ragged import Ragged
from seqcore.decoding.beam import beam_search
from seqcore.decoding.config import DecodeConfig, SamplingConfig
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.quotas import QuotaDecoder
from seqcore.decoding.sampling import Sampler
from seqcore.decoding.search import _gpu_batches, search_rows
from seqcore.models.config import PRESETS
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

SOURCE = torch.tensor([[4, 5, 3, 2], [5, 2, PAD, PAD], [3, 3, 2, PAD]])


def exhaustive(model, source, limit, length_penalty):
    """Score every possible output by the teacher-forced forward pass, best first."""
    scored = []
    for length in range(1, limit + 1):
        outputs = torch.tensor(list(product([3, 4, 5], repeat=length)))
        column = torch.ones(len(outputs), 1, dtype=torch.long)
        inputs = torch.cat([column * BOS, outputs], 1)
        log_probs = tiny.logits(model, source.expand(len(outputs), -1), inputs).log_softmax(-1)
        totals = log_probs.gather(2, torch.cat([outputs, column * EOS], 1)[..., None]).sum((1, 2))
        scored += zip(
            (totals / (length + 1) ** length_penalty).tolist(), outputs.tolist(), strict=True
        )
    return sorted(scored, reverse=True)


@pytest.mark.parametrize("seed", range(4))
def test_quotas_leave_the_best_outputs_that_keep_them(seed):
    model, copied = tiny.model(6, seed, tie_embeddings=False), {4: 3, 5: 5}
    found = beam_search(QuotaDecoder(model, copied), SOURCE, [4] * 3, width=256, n_best=3)
    for source, hypotheses in zip(SOURCE, found, strict=True):
        allowed = [
            output
            for _, output in exhaustive(model, source[source != PAD], 4, 1.0)
            if all(output.count(x) <= source.tolist().count(copied[x]) for x in copied)
        ]
        assert [each.tokens for each in hypotheses] == allowed[:3]


@pytest.mark.parametrize("length_penalty", [0.0, 0.6, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_beam_as_wide_as_the_space_equals_exhaustive_search(seed, length_penalty):
    model, limits = tiny.model(6, seed, tie_embeddings=False), [4, 2, 3]
    found = beam_search(
        model, SOURCE, torch.tensor(limits), width=200, length_penalty=length_penalty, n_best=5
    )
    for source, limit, hypotheses in zip(SOURCE, limits, found, strict=True):
        scores, outputs = zip(*exhaustive(model, source, limit, length_penalty)[:5], strict=True)
        assert [each.tokens for each in hypotheses] == list(outputs)
        assert [each.score(length_penalty) for each in hypotheses] == pytest.approx(
            scores, abs=1e-4
        )


@pytest.mark.parametrize("seed", range(6))
def test_greedy_search_takes_the_likeliest_token_and_equals_a_beam_of_one(seed):
    model, limits = tiny.model(6, seed, tie_embeddings=False), torch.tensor([9, 4, 7])
    greedy = greedy_search(model, SOURCE, limits)
    for source, limit, hypothesis in zip(SOURCE, limits, greedy, strict=True):
        written = []
        while len(written) < limit:
            logits = tiny.logits(model, source[None], torch.tensor([[BOS, *written]]))[0, -1]
            first = EOS if written else EOS + 1
            if (token := logits[first:].argmax().item() + first) == EOS:
                break
            written.append(token)
        assert hypothesis.tokens == written
    beams = beam_search(model, SOURCE, limits, width=1)
    assert [best.tokens for [best] in beams] == [each.tokens for each in greedy]


@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_a_short_line_translates_alike_alone_and_beside_a_long_one(seed, width):
    model = tiny.model(12, seed, tie_embeddings=False)
    both = torch.tensor([[7, EOS] + [PAD] * 59, [5] * 60 + [EOS]])
    [[alone]] = beam_search(model, both[:1, :2], torch.tensor([12]), width=width)
    [beside], _ = beam_search(model, both, torch.tensor([12, 130]), width=width)
    assert alone.tokens == beside.tokens


def test_banned_tokens_are_never_written():
    model, limits = tiny.model(6), torch.tensor([5, 5, 5])
    found = greedy_search(model, SOURCE, limits, banned=[3, 4])
    found += [best for [best] in beam_search(model, SOURCE, limits, width=3, banned=[3, 4])]
    assert {token for each in found for token in each.tokens} == {5}


def test_scores_that_are_not_numbers_end_the_search_with_an_error():
    model = tiny.model(6)
    model.tokens.table.data[4, 0] = torch.nan
    with pytest.raises(SeqmillError, match="not finite"):
        beam_search(model, SOURCE, torch.full((3,), 9), width=3)


def test_narrow_integers_are_read_as_what_they_are():
    model, tokens = tiny.model(6), torch.full((3,), BOS)
    wide, narrow = (model.advance(model.start(SOURCE), t)[0] for t in (tokens, tokens.int()))
    assert torch.equal(wide, narrow)


ROWS = Ragged.from_lists([[4, 5, 3][: 1 + n % 3] * (1 + n % 5) for n in range(11)])


def test_a_batch_that_runs_out_of_memory_is_halved_with_the_same_outputs(monkeypatch):
    def outputs():
        return [best.tokens for [best] in search_rows(model, ROWS, DecodeConfig(), tiny.CPU)]

    def start(source):
        if len(source) > room:
            raise torch.OutOfMemoryError
        return type(model).start(model, source)

    model, room = tiny.model(6), 3
    expected = outputs()
    monkeypatch.setattr(model, "start", start)
    assert outputs() == expected
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        outputs()


def test_a_gpus_batches_grow_with_its_memory_and_shrink_with_length():
    with torch.device("meta"):
        model = tiny.model(32768, **PRESETS["big"])
    lengths = np.repeat([10, 200], 5000)
    small, large = (_gpu_batches(model, lengths, DecodeConfig(), gb * 10**9) for gb in (8, 78))
    assert sorted(np.concatenate(small)) == list(range(10_000))
    assert lengths[small[0][0]] == 200
    assert 5 * len(small[0]) < len(large[0])
    assert 5 * len(small[0]) < max(map(len, small))
    assert max(map(len, large)) > 1000


@pytest.mark.parametrize("seed", range(5))
def test_sampling_draws_as_torch_does(seed):
    torch.manual_seed(seed)
    log_probs = torch.randn(9, 50).sort(descending=True).values.log_softmax(1)
    [state] = np.random.SeedSequence([seed, 0]).generate_state(1)
    generator = torch.Generator().manual_seed(int(state))
    expected = torch.multinomial(log_probs.double().exp(), 1, generator=generator)
    assert Sampler(SamplingConfig(seed=seed))(log_probs).tolist() == expected[:, 0].tolist()


@pytest.mark.parametrize("beam", [1, 3])
def test_a_search_in_16_bits_casts_each_weight_once(beam):
    model, casts = tiny.model(), []
    weight = model.decoder.layers[0].expand.weight

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            casts.append("to" in func.__name__ and args[0] is weight)
            return func(*args, **kwargs or {})

    with torch.autocast("cpu", torch.bfloat16), Counting():
        search_rows(model, ROWS, DecodeConfig(beam=beam), tiny.CPU)
    assert sum(casts) == 1
