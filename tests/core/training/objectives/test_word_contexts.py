import numpy as np
import pytest
import torch
import torch.nn.functional as F

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.word2vec import Word2Vec
from seqcore.tokenizers.special_tokens import EOS, UNK
from seqcore.training.objectives.word_contexts import ContextSampler, context_batches

COUNTS = [0] * 4 + [1] * 60


def pairs_of(drawn, context):
    return [
        (ids[centre], ids[other], block)
        for block, ids in enumerate(drawn.ids)
        for centre, (before, after) in enumerate(drawn.reach[block], context)
        for other in range(centre - before, centre + after + 1)
        if other != centre
    ]


def test_pairs_are_the_words_near_each_other_in_a_line_and_the_nearer_more_often():
    text = np.array([*range(4, 30), EOS, 30, UNK, *range(31, 64)])
    contexts, random = ContextSampler(ModelConfig(context=3), COUNTS, 0), np.random.default_rng(0)
    pairs = [p[:2] for _ in range(200) for p in pairs_of(contexts.draw(text, random), 3)]
    words = range(4, 64)
    near = {(a, b) for a in words for b in words if 0 < abs(a - b) <= 3 and (a < 30) == (b < 30)}
    assert set(pairs) == near
    by_distance = np.bincount([abs(a - b) for a, b in pairs])[1:]
    assert by_distance / by_distance[0] == pytest.approx([1, 2 / 3, 1 / 3], abs=0.04)


def test_subsampling_and_noise_are_gensims():
    from gensim.models import Word2Vec as Gensim

    counts = (20_000 // np.arange(1, 51) ** 2).tolist()
    gensim = Gensim(min_count=1, sample=0.001)
    gensim.build_vocab_from_freq(dict(zip(map(str, range(50)), counts, strict=True)))
    contexts = ContextSampler(ModelConfig(), [0] * 4 + counts, 0.001)
    chances = [gensim.wv.get_vecattr(str(word), "sample_int") / 2**32 for word in range(50)]
    assert contexts.keep_probabilities[4:] == pytest.approx(chances, abs=1e-6)
    noise = contexts.draw(np.full(100_000, 53), np.random.default_rng(0))[2].ravel()
    shares = np.diff(gensim.cum_table, prepend=0) / gensim.cum_table[-1]
    assert np.bincount(noise) / len(noise) == pytest.approx([0] * 4 + list(shares), abs=0.006)


def test_the_guide_to_the_noise_words_gives_what_a_binary_search_does():
    counts = np.array([0] * 4 + [10**6, *range(300, 0, -1)])
    cdf = (counts**0.75 / (counts**0.75).sum()).cumsum()[:-1]
    draws = np.concatenate([np.random.default_rng(0).random(5000), cdf, [0, np.nextafter(1, 0)]])
    ids = ContextSampler(ModelConfig(), counts.tolist(), 0).noise_ids(draws)
    assert ids.tolist() == np.searchsorted(cdf, draws, "right").tolist()


@pytest.mark.parametrize("objective", ["skipgram", "cbow"])
def test_the_loss_is_the_papers_example_by_example(objective):
    config = ModelConfig(kind="word2vec", dim=6, context=2, objective=objective)
    network, contexts = (
        Word2Vec(config, VocabularySizes(64, 64, True)),
        ContextSampler(config, COUNTS, 0),
    )
    inputs, outputs = network.vectors, torch.nn.init.normal_(network.output_table)
    drawn = contexts.draw(np.array([*range(4, 25), EOS, 40, EOS, 41, 42]), np.random.default_rng(0))
    pairs = pairs_of(drawn, 2)
    examples = [(inputs[centre], other, block) for centre, other, block in pairs]
    if objective == "cbow":
        examples = [
            (inputs[[other for c, other, _ in pairs if c == centre]].mean(0), centre, block)
            for centre, block in {(centre, block) for centre, _, block in pairs}
        ]
    expected = sum(
        -F.logsigmoid(x @ outputs[wanted]) - 5 * F.logsigmoid(-outputs[drawn[2][block]] @ x).mean()
        for x, wanted, block in examples
    )
    [blocks] = context_batches(drawn, np.arange(len(drawn[0])), torch.device("cpu"))
    assert contexts.examples(drawn[1]) == len(examples)
    torch.testing.assert_close(network(blocks, 5), expected)
