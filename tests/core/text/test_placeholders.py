import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.errors import InputError
from seqcore.text.placeholders import Glossary, Masked, holds

SPANS = [
    *("https://a.example/x_(y)?q=1&r=Z", "www.example.org/A", "Jo.Doe@example.org", "{user_Name}"),
    *("{{ count }}", "${HOME}", "%(name)s", "%1$d", "1,234.50", "2024-01-31", "12:30", "7", "21"),
    *("%03d", "%-5s", "%lu", "%8.6f", "{a  b}"),
]


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_masked_whole_and_without_the_mark_after_it(span):
    assert list(Masked.of(f"See ({span}), or {span}.").spans.values())[-1] == span


@given(st.lists(st.sampled_from(SPANS), max_size=6, unique=True), st.data())
def test_each_span_comes_back_once_whatever_the_model_does_with_the_stand_ins(spans, data):
    masked = Masked.of(line := " and ".join(["Go", *spans]))
    assert masked.restore(masked.text) == line
    written = data.draw(st.permutations([*masked.spans, "va", "et"]))
    restored = masked.restore(" ".join(written[: data.draw(st.integers(0, len(written)))]))
    for span in sorted(spans, key=len, reverse=True):
        assert restored.count(span) == 1
        restored = restored.replace(span, "")
    assert set(restored.split()) <= {"va", "et"}


def test_the_longest_term_wins_as_whole_words_in_any_case():
    terms = {
        "red": "rouge",
        "Red Cross": "Croix-Rouge",
        "cat": "chat",
        "l'eau": "water",
        "猫": "cat",
    }
    found = Glossary(terms).targets("The RED  cross bred red cats, l’eau 小猫咪.")
    assert list(found) == ["Croix-Rouge", "rouge", "water", "cat"]
    with pytest.raises(InputError, match="two translations"):
        Glossary({"cat": "chat", "Cat": "chatte"})


def test_a_number_inside_a_term_is_left_to_the_glossary():
    glossary = Glossary({"ISO 27001": "die Norm"})
    masked = Masked.of("ISO 27001 costs 12,500.", glossary)
    assert (masked.text, glossary.targets(masked.text)) == ("ISO 27001 costs 21.", ["die Norm"])
    assert masked.restore("die Norm kostet 21.") == "die Norm kostet 12,500."


def test_an_output_holds_a_term_only_with_its_gaps_and_its_capitals():
    assert not any(holds("tell us sogar", term) for term in ("US", "so gar", "el"))
    assert all(holds("Cat, the US e - mail l’eau", t) for t in ("cat", "US", "e-mail", "l'eau"))
