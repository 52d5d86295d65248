"""Text in capitals, for a model that knows only the words below."""

import pytest

from seqcore.text.capitals import Recaser, in_capitals, is_in_capitals, with_runs_in_capitals
from seqcore.text.codes.marks import Marks

KNOWN = "a man man's is in I very large Paris NATO it Straße die ılık İzmir s"


def costs(words):
    return [(5.0, 1) if word in KNOWN.split() else (5.0 * len(word), len(word)) for word in words]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "A MAN'S NATO IS IN PARIS. IT IS LARGE", "A man's NATO is in Paris. It is large"),
        ("en", "NATO", None),
        ("de", "DIE STRASSE", "Die Straße"),
        ("tr", "İZMİR ILIK", "İzmir ılık"),
    ],
)
def test_each_word_gets_the_spelling_that_the_model_knows(language, text, expected):
    assert is_in_capitals(text)
    assert Recaser(language, costs).recased(text) == expected


@pytest.mark.parametrize("text", ["A man", "I", "NHKのニュースです", "A 1 B", "猫"])
def test_these_are_not_in_capitals(text):
    assert not is_in_capitals(text)


def test_capitals_follow_the_language():
    assert in_capitals("Maße und Masse <unk>", "de") == "MAẞE UND MASSE <unk>"
    assert (in_capitals("ılık iş", "tr"), in_capitals("καλημέρα", "el")) == ("ILIK İŞ", "ΚΑΛΗΜΕΡΑ")


def test_a_run_among_ordinary_words_comes_back_and_names_stay():
    marks, text = Marks(), "a VERY LARGE man, UNESCO, NATO, `LARGE`, VERY_LARGE or IT"
    recased = Recaser("en", costs).runs(text, marks)
    assert marks.unmask(recased) == text.replace("VERY LARGE", "very large")
    assert marks.unmask(with_runs_in_capitals(recased, marks, "en")) == text


def test_a_fragment_loses_an_added_capital_and_stop_but_a_noun_keeps_its_own():
    fragment = Recaser("de", costs).as_fragment
    assert (fragment("Die Straße.", "the road"), fragment("Straße.", "road")) == (
        "die Straße",
        "Straße",
    )
    assert fragment("Die Straße.", "The road.") == "Die Straße."
