from itertools import product

import pytest
import torch

import tiny
from seqcore.base.errors import InputError
from seqcore.decoding.exact import exact_search
from seqcore.decoding.greedy import greedy_search
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import BOS, EOS

SOURCE = torch.tensor([[4, 5, EOS]])


def enumerated(network, tokens, limit):
    for length in range(1, limit + 1):
        rows = torch.tensor([[BOS, *each, EOS] for each in product(tokens, repeat=length)])
        packed = map(PackedTokens.from_padded, (SOURCE.expand(len(rows), -1), rows[:, :-1]))
        log_probs = network.log_probs(network(*packed)).gather(1, rows[:, 1:].reshape(-1, 1))
        yield from zip(
            rows[:, 1:-1].tolist(), log_probs.view(len(rows), -1).sum(1).tolist(), strict=True
        )


@pytest.mark.parametrize("penalty", [0.0, 1.0, 1.5])
@pytest.mark.parametrize("kind", ["transformer", "gru"])
def test_it_finds_what_enumeration_finds(kind, penalty):
    beats_greedy = False
    for seed in range(4):
        network = tiny.model(11, seed, kind=kind)
        found = exact_search(network, SOURCE, 4, penalty, n_best=7, banned=[3])
        every = enumerated(network, range(4, 11), 4)
        best = sorted(every, key=lambda each: -each[1] / (len(each[0]) + 1) ** penalty)[:7]
        assert [each.tokens for each in found] == [tokens for tokens, _ in best]
        assert [each.log_prob for each in found] == pytest.approx([p for _, p in best], rel=1e-5)
        beats_greedy |= greedy_search(network, SOURCE, torch.tensor([4]))[0].tokens != best[0][0]
    assert beats_greedy


def test_a_space_that_is_too_large_is_refused():
    with pytest.raises(InputError, match=r"more than 50,000 prefixes.*Allow fewer tokens than 30"):
        exact_search(tiny.model(2000), SOURCE, 30, length_penalty=1.0)
