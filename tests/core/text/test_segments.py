import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.segments import split_to_fit
from seqcore.text.spacing import join_texts


def characters(parts):
    return np.array(list(map(len, parts)))


@given(st.text("ab Z.,!。猫1”", max_size=80), st.integers(1, 20))
def test_parts_fit_and_lose_nothing(line, limit):
    parts = split_to_fit(line, limit, characters)
    assert max(map(len, parts)) <= limit
    assert join_texts(parts).replace(" ", "") == line.replace(" ", "")


def test_a_sentence_is_cut_at_pauses_then_at_spaces():
    line = "Yes, and it was so, all the time."
    assert split_to_fit(line, 20, characters) == ["Yes, and it was so,", "all the time."]
    assert split_to_fit("我来了，你好吗，好。", 6, characters) == ["我来了，", "你好吗，好。"]
    url = "https://example.com/a/b/c"
    assert split_to_fit(f"Go {url} now", len(url), characters) == ["Go", url, "now"]
