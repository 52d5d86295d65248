import pytest

from seqcore.base.errors import InputError
from seqcore.text.glossary import Glossary, contains_term


def test_the_longest_term_wins_as_whole_words_in_any_case():
    terms = {
        "red": "rouge",
        "Red Cross": "Croix-Rouge",
        "cat": "chat",
        "l'eau": "water",
        "猫": "cat",
    }
    found = Glossary(terms).targets("The Red  Cross bred RED cats, l’eau 小猫咪.")
    assert list(found) == ["Croix-Rouge", "rouge", "water", "cat"]
    with pytest.raises(InputError, match="two translations"):
        Glossary({"cat": "chat", "cat ": "chatte"})


def test_a_term_with_capitals_matches_only_as_it_is_written():
    glossary = Glossary({"IT": "Informatik", "US": "USA", "us": "uns"})
    assert glossary.targets("It is it, for Us, us and the US IT.") == [
        "uns",
        "uns",
        "USA",
        "Informatik",
    ]


def test_an_output_holds_a_term_only_with_its_gaps_and_its_capitals():
    assert not any(contains_term("tell us sogar", term) for term in ("US", "so gar", "el"))
    assert all(
        contains_term("Cat, the US e - mail l’eau", t) for t in ("cat", "US", "e-mail", "l'eau")
    )
