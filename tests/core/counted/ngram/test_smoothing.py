import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import counted
import ngram_oracle
from seqcore.base.errors import ConfigError
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.config import NgramConfig

SIZE = 8  # No training row has the last id.
ROW = st.lists(st.integers(3, SIZE - 2), max_size=8)
SHARDS = st.lists(st.lists(ROW, max_size=12), min_size=1, max_size=3).filter(any)
QUERIES = st.lists(st.lists(st.integers(3, SIZE - 1), max_size=7), min_size=1, max_size=3)
PRUNE = st.sampled_from([(), (0, 1), (0, 0, 1), (0, 1, 2)])


def check(shards, queries, size, count, **settings):
    rows = [row for shard in shards for row in shard]
    found = counted.model(shards, size, count, **settings)
    plain = ngram_oracle.Model(rows, range(2, size), **settings)
    queries, expected = queries + rows[:3], []
    for row in queries:
        for end, word in enumerate([*row, 2]):
            context = [1, *row[:end]]
            expected.append(plain.probability(context, word))
            every = [0, 0, *(plain.probability(context, each) for each in range(2, size))]
            for padded in (context, [0, 0, *context]):
                assert found.following(np.array([padded]))[0] == pytest.approx(every, abs=1e-6)
    scored = np.exp(found.log_probs(Ragged.from_lists(queries)))
    assert scored == pytest.approx(expected, rel=1e-5, abs=1e-12)
    return plain


@pytest.mark.parametrize("smoothing", ["kneser_ney", "mle", "add_k", "stupid_backoff"])
@given(SHARDS, QUERIES, st.integers(1, 6), st.integers(1, 5), PRUNE)
def test_any_split_gives_the_textbook_model(smoothing, shards, queries, order, count, prune):
    prune = () if smoothing == "add_k" else prune[:order]
    settings = {"order": order, "smoothing": smoothing, "prune": prune}
    settings |= {"add_k": {"add_k": 0.3}, "stupid_backoff": {"backoff": 0.7}}.get(smoothing, {})
    check(shards, queries, SIZE, count, **settings)


@pytest.mark.parametrize("prune", [(), (0, 0, 1)])
def test_discounts_are_estimated_from_a_corpus_that_allows_it(prune):
    shards = (np.random.default_rng(1).zipf(1.6, (3, 150, 5)) % 150 + 3).tolist()
    plain = check(shards, [[4, 3, 150, 3, 3]], 153, 4, order=3, prune=prune)
    assert all(each[1] != 0.5 for each in plain.discounts.values())


@pytest.mark.parametrize("smoothing", ["kneser_ney", "mle", "add_k"])
@given(SHARDS, QUERIES, st.integers(1, 6), st.integers(1, 5), PRUNE)
def test_each_contexts_probabilities_sum_to_one(smoothing, shards, queries, order, count, prune):
    model = counted.model(
        shards, SIZE, count, order=order, smoothing=smoothing, prune=prune[:order]
    )
    for row in queries + shards[0]:
        for end in range(len(row) + 1):
            assert model.following(np.array([[1, *row[:end]]])).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"prune": (0, 1)}, {"smoothing": "add_k"}, {"smoothing": "mle", "prune": (0, 1)}],
)
def test_the_weights_are_the_same_bytes_for_any_partitions(settings):
    shards = (np.random.default_rng(2).zipf(1.3, (3, 150, 6)) % 200 + 3).tolist()
    models = (counted.model(shards, 203, count, **settings) for count in (1, 2, 7, 40))
    weights = ([v.tobytes() for level in m.levels for v in vars(level).values()] for m in models)
    assert len(set(map(tuple, weights))) == 1


@pytest.mark.parametrize("key", ["add_k", "backoff"])
def test_a_setting_of_another_smoothing_is_refused(key):
    with pytest.raises(ConfigError, match="is for smoothing"):
        NgramConfig(**{key: 0.1})


def test_pruning_leaves_out_what_was_seen_too_seldom():
    rows = [[4, 5, 6], [4, 5, 6], [4, 5, 4]]
    model = counted.model([rows], SIZE, order=3, prune=(0, 0, 1))
    assert [len(level.words) for level in model.levels[1:]] == [6, 3]


@pytest.mark.parametrize("prune", [(1,), (0, 2, 1), (0, 0, 0, 0)])
def test_pruning_that_cannot_be_done_is_refused(prune):
    with pytest.raises(ConfigError, match="prune"):
        NgramConfig(prune=prune)
