from itertools import product

import pytest
import torch

import tiny
from seqcore.decoding.constrained import constrained_search
from seqcore.decoding.ensemble import Ensemble
from seqcore.tokenizers.special_tokens import BOS, EOS

SOURCE = torch.tensor([[4, 5, EOS]])


@torch.inference_mode()
def steps(decoder, tokens):
    state = decoder.start(SOURCE)
    for token in [BOS, *tokens]:
        log_probs, state = decoder.advance(state, torch.tensor([token]))
        yield log_probs[0]


def log_prob(decoder, tokens):
    return sum(
        each[t].item() for each, t in zip(steps(decoder, tokens), [*tokens, EOS], strict=True)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["transformer", "gru"])
def test_each_output_holds_the_phrases_and_has_its_true_probability(kind, seed):
    network, phrases = tiny.model(9, seed, kind=kind), [[8, 4, 8], [6]]
    found = constrained_search(network, SOURCE, 3, phrases, width=4, n_best=3, word_tails=[7])
    assert len(found) == 3
    for each in found:
        text = "".join(map(str, each.tokens))
        assert ("848" in text, "6" in text, len(text) <= 7) == (True,) * 3
        assert each.log_prob == pytest.approx(log_prob(network, each.tokens), rel=1e-4)


def test_a_wide_search_is_no_worse_than_the_best_place_for_the_phrase():
    network = tiny.model(7, 1)
    [best] = constrained_search(network, SOURCE, 2, [[6, 5]], width=20, banned=[3])
    free = product(range(4, 7), repeat=2)
    every = [[*rest[:at], 6, 5, *rest[at:]] for rest in free for at in range(3)]
    assert best.log_prob >= max(log_prob(network, each) for each in every) - 1e-4


def test_an_ensemble_gives_the_mean_probability_of_any_families():
    members, tokens = [tiny.model(9, 0), tiny.model(9, 1, kind="lstm")], [4, 7, 5]
    mean = sum(torch.stack(list(steps(each, tokens))).exp() for each in members) / 2
    torch.testing.assert_close(torch.stack(list(steps(Ensemble(members), tokens))).exp(), mean)
