"""Rows over the length limit, given to the models that read them whole."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import families

WORDS = " ".join(families.LINES).split()
TEXTS = st.lists(st.sampled_from(WORDS), max_size=30).map(" ".join)


@pytest.fixture(scope="module")
def model():
    return families.train(families.build("classify", "transformer", max_length=6))


def test_a_classifier_reads_a_long_row_to_its_end(model, caplog):
    row = "big dogs chase old cars home " + "blue birds fly south now " * 30
    assert model.predict(["we sing", row, "", row[:28]]) == ["very human", "wild", "", "pet"]
    assert model.predict([]) == []
    assert not caplog.text


def test_a_long_rows_label_is_that_of_the_mean_of_all_its_states(model):
    rows = [" ".join(WORDS[:count]) for count in (3, 7, len(WORDS))]
    for features, ranked in zip(model.features(rows), model.rank(rows), strict=True):
        wanted = model.model.label_layer(torch.from_numpy(features.sentence)).softmax(0).tolist()
        found = {each.label: each.probability for each in ranked}
        assert found == pytest.approx(
            dict(zip(model.processor.labels, wanted, strict=True)), abs=1e-5
        )


@given(first=TEXTS, second=TEXTS)
def test_every_token_of_a_text_or_a_pair_has_a_vector(model, first, second):
    alone, pair = model.features([first, (first, second)])
    assert [each for each in alone.tokens if each in WORDS] == first.split()
    assert Counter(pair.tokens) >= Counter(f"{first} {second}".split())
    assert np.shape(pair.vectors) == (len(pair.tokens), 32)
