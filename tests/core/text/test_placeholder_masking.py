import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.placeholder_masking import MaskedText

SPANS = [
    *("https://a.example/x_(y)?q=1&r=Z", "www.example.org/A", "Jo.Doe@example.org", "{user_Name}"),
    *("{{ count }}", "${HOME}", "%(name)s", "%1$d", "1,234.50", "2024-01-31", "12:30", "7", "21"),
    *("%03d", "%-5s", "%lu", "%8.6f", "{a  b}"),
]


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_masked_whole_and_without_the_mark_after_it(span):
    assert list(MaskedText.of(f"See ({span}), or {span}.").spans.values())[-1] == span


@given(st.lists(st.sampled_from(SPANS), max_size=6, unique=True), st.data())
def test_each_span_comes_back_once_whatever_the_model_does_with_the_stand_ins(spans, data):
    masked = MaskedText.of(line := " and ".join(["Go", *spans]))
    assert masked.restore(masked.text) == line
    written = data.draw(st.permutations([*masked.spans, "va", "et"]))
    restored = masked.restore(" ".join(written[: data.draw(st.integers(0, len(written)))]))
    for span in sorted(spans, key=len, reverse=True):
        assert restored.count(span) == 1
        restored = restored.replace(span, "")
    assert set(restored.split()) <= {"va", "et"}
