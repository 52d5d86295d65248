import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.long_sentences import in_parts, joined


def characters(parts):
    return np.array(list(map(len, parts)))


@given(st.text("ab Z.,!。猫1”", max_size=80), st.integers(1, 20))
def test_parts_fit_and_lose_nothing(line, limit):
    parts = in_parts(line, limit, characters)
    assert max(map(len, parts)) <= limit
    assert joined(parts).replace(" ", "") == line.replace(" ", "")


def test_a_sentence_is_cut_at_pauses_then_at_spaces():
    line = "Yes, and it was so, all the time."
    assert in_parts(line, 20, characters) == ["Yes, and it was so,", "all the time."]
    assert in_parts("我来了，你好吗，好。", 6, characters) == ["我来了，", "你好吗，好。"]
    url = "https://example.com/a/b/c"
    assert in_parts(f"Go {url} now", len(url), characters) == ["Go", url, "now"]


@pytest.mark.parametrize(
    "marked",
    [
        "One.| Two.",
        "我来了。|他说：“走吧。”|OK。",
        "你好!|“我很好”",
        "猫です。|コーヒー|です",
        "네.| 학생입니다.",
        "สวัสดี| ขอบคุณ",
        "He wrote 猫.| Then he left.",
    ],
)
def test_parts_are_joined_as_their_script_wants(marked):
    assert joined([each.strip() for each in marked.split("|")]) == marked.replace("|", "")
