import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from seqcore.metrics.labels import label_sums, spans, tag_sums
from seqcore.metrics.sums import add_up
from seqcore.metrics.table import metrics_of


@given(
    st.lists(st.tuples(*[st.sampled_from(["a", "b/c", "d"])] * 2), min_size=1), st.integers(0, 9)
)
def test_accuracy_and_f1_of_any_batches_are_scikit_learns(pairs, cut):
    found, wanted = zip(*pairs, strict=True)
    batches = label_sums(found[:cut], wanted[:cut]), label_sums(found[cut:], wanted[cut:])
    expected = {
        "accuracy": accuracy_score(wanted, found),
        "f1": f1_score(wanted, found, average="macro"),
    }
    assert metrics_of(add_up(batches)) == pytest.approx(expected)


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
