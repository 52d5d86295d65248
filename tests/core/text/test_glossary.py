import pytest
from seqcore.text.placeholder_masking import MaskedText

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
    found = Glossary(terms).targets("The RED  cross bred red cats, l’eau 小猫咪.")
    assert list(found) == ["Croix-Rouge", "rouge", "water", "cat"]
    with pytest.raises(InputError, match="two translations"):
        Glossary({"cat": "chat", "Cat": "chatte"})


def test_a_number_inside_a_term_is_left_to_the_glossary():
    glossary = Glossary({"ISO 27001": "die Norm"})
    line = "ISO 27001 costs 12,500."
    masked = MaskedText.of(line, unmasked=list(glossary.find(line)))
    assert (masked.text, glossary.targets(masked.text)) == ("ISO 27001 costs 21.", ["die Norm"])
    assert masked.restore("die Norm kostet 21.") == "die Norm kostet 12,500."


def test_an_output_holds_a_term_only_with_its_gaps_and_its_capitals():
    assert not any(contains_term("tell us sogar", term) for term in ("US", "so gar", "el"))
    assert all(
        contains_term("Cat, the US e - mail l’eau", t) for t in ("cat", "US", "e-mail", "l'eau")
    )
