import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.parts import in_parts, joined


def characters(parts):
    return np.array(list(map(len, parts)))


@given(st.text("ab Z.,!。猫1”", max_size=80), st.integers(1, 20))
def test_parts_fit_and_lose_nothing(line, limit):
    parts = in_parts(line, limit, characters)
    assert max(map(len, parts)) <= limit
    assert joined(parts).replace(" ", "") == line.replace(" ", "")


def test_a_line_is_cut_at_sentences_then_at_pauses():
    line = "It is, e.g. here. “Is it so?” Yes, and it was so, all the time."
    parts = ["It is, e.g. here.", "“Is it so?”", "Yes, and it was so,", "all the time."]
    assert in_parts(line, 20, characters) == parts
    assert joined(parts) == line
    assert joined(in_parts("我来了。你好吗？好。", 5, characters)) == "我来了。你好吗？好。"
