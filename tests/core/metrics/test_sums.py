import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from seqcore.metrics.sums import add_up, label_sums, metrics_of, spans, tag_sums
from seqcore.metrics.translation import d2l_bleu


@given(
    st.lists(st.tuples(*[st.sampled_from(["a", "b/c", "d"])] * 2), min_size=1), st.integers(0, 9)
)
def test_accuracy_and_f1_of_any_slices_are_scikit_learns(pairs, cut):
    found, wanted = zip(*pairs, strict=True)
    slices = label_sums(found[:cut], wanted[:cut]), label_sums(found[cut:], wanted[cut:])
    expected = {
        "accuracy": accuracy_score(wanted, found),
        "f1": f1_score(wanted, found, average="macro"),
    }
    assert metrics_of(add_up(slices)) == pytest.approx(expected)


def test_a_span_counts_only_when_it_is_whole():
    tags = ["B-X", "I-X", "B-X", "I-Y", "O", "I-X", "E-X", "I-X", "S-Y", "NOUN"]
    assert spans(tags) == {
        (0, 1, "X"),
        (2, 2, "X"),
        (3, 3, "Y"),
        (5, 6, "X"),
        (7, 7, "X"),
        (8, 8, "Y"),
    }
    found, wanted = [["B-X", "O", "B-Y"], ["O"]], [["B-X", "I-X", "B-Y"], ["B-Y"]]
    assert metrics_of(tag_sums(found, wanted))["span_f1"] == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    ("output", "reference", "order", "expected"),
    [
        ("il est mouillé .", "il est calme .", 2, 0.658),  # The book's own example.
        ("A B B C D", "A B C D E F", 3, math.exp(-0.2) * 0.8**0.5 * 0.75**0.25 / 3**0.125),
        ("va !", "va !", 4, 1),
        ("! va", "va !", 2, 0),
        ("", "va !", 2, 0),
    ],
)
def test_the_books_sentence_bleu(output, reference, order, expected):
    assert d2l_bleu(output.split(), reference.split(), order) == pytest.approx(expected, abs=5e-4)
