"""Rows that look like a header, and ids that look like text."""

import random

import pytest

from seqcore.base.errors import InputError
from workspace import Workspace

THINGS = "house Haus, garden Garten, window Fenster, book Buch, train Zug, kitchen Küche"
PAIRS = [
    (f"We have not seen the {a} or the {b} today.", f"Wir haben heute weder {x} noch {y} gesehen.")
    for a, x in map(str.split, THINGS.split(", "))
    for b, y in map(str.split, THINGS.split(", "))
]


def read(tmp_path, rows):
    space = Workspace(tmp_path)
    space.write("a.tsv", "".join("\t".join(row) + "\n" for row in rows))
    return [row[1:] for row in space.job("a.tsv", languages=["en", "de"]).read()]


@pytest.mark.parametrize("above", [[], [("Home", "Startseite")]])
def test_a_language_switch_cannot_turn_a_file_round(tmp_path, above):
    with pytest.raises(InputError, match=r"swapped.*`columns` to \[1, 2\]"):
        read(tmp_path, [*above, ("German version", "English version"), *PAIRS])


def test_strings_that_could_be_names_are_rows_below_other_rows(tmp_path):
    rows = [*PAIRS[:7], ("Original text", "Translation"), *PAIRS[7:]]
    assert read(tmp_path, rows) == [("kept", *row) for row in rows]


def test_directions_count_although_the_first_rows_all_have_another(tmp_path):
    rows = [("en-fr", f"The cat {n} sleeps.", f"Le chat {n} dort.") for n in range(250)]
    found = read(tmp_path, rows + [("en-de", *pair) for pair in PAIRS])
    assert [row[0] for row in found[:250]] == ["other_language"] * 250
    assert found[250:] == [("kept", *pair) for pair in PAIRS]


@pytest.mark.parametrize("form", ["Gen 1:{}", "({})", "doc 0 seg {}"])
def test_a_count_with_words_or_brackets_is_no_side(tmp_path, form):
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubdgklm", k=5)) for _ in range(500)]
    rows = [(form.format(n), " ".join(chance.sample(words, 8))) for n in range(40)]
    with pytest.raises(InputError, match="unclear which columns"):
        read(tmp_path, rows)
