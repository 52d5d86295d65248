import numpy as np
import pytest

from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.filters import FilterConfig, Reason, apply_rules
from seqcore.text.words import text_array


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("a " * 250, "b " * 250, Reason.KEPT),
        ("a " * 250, "b " * 251, Reason.TOO_LONG),
        ("a" * 999 + " " + "a" * 1000, "b", Reason.KEPT),
        ("a" * 1000 + " " + "a" * 1000, "b", Reason.TOO_LONG),
        ("a", "b " * 5, Reason.KEPT),
        ("a", "b " * 6, Reason.RATIO),
        ("a " * 300, "b", Reason.TOO_LONG),
        ("We are all going to our grandfather's house tomorrow", "明天我们去爷爷家", Reason.KEPT),
        ("Hi", "明天我们去爷爷家" * 4, Reason.RATIO),
    ],
)
def test_rules_at_their_edges(source, target, expected):
    sides = [clean(text_array([text]), CleanConfig()) for text in (source, target)]
    reasons = np.zeros(1, np.uint8)
    apply_rules(sides, FilterConfig(), reasons)
    assert reasons.tolist() == [expected]
