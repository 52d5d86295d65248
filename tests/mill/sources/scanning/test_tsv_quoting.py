"""Quotes in tab-separated files, which may be text or may have been added by a program."""

import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from reading import saved_texts
from workspace import Workspace, numbered_pairs


def cleaned(pairs):
    return [tuple(map(oracle.clean, pair)) for pair in pairs]


# A cell with both a tab and a line end can look like two whole rows of a plain file.
TEXTS = [st.text(st.sampled_from(list(f'ab ,"{mark}')), max_size=6) for mark in "\n\t"]
CELL = st.one_of(TEXTS).map(lambda text: f"x {text} y")


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.booleans(),
)
def test_what_pandas_writes_with_tabs_gives_the_cells_text(tmp_path_factory, pairs, quoting, index):
    saved = pd.DataFrame(pairs, columns=["en", "fr"]).to_csv(sep="\t", quoting=quoting, index=index)
    assert saved_texts(Workspace(tmp_path_factory.mktemp("any")), "a.tsv", saved) == cleaned(pairs)


def test_quotes_around_a_tab_and_a_line_end_are_text_only_if_the_lines_are_whole_rows(folder):
    assert saved_texts(folder, "a.tsv", 'en\tfr\n"a\nb\t\tc"\td\n') == [("a b c", "d")]
    assert saved_texts(folder, "a.tsv", 'en\tfr\n"a\tb\nc"\td\n') == [('"a', "b"), ('c"', "d")]


def test_a_quoted_cell_is_noticed_far_into_a_file_and_rows_keep_their_lines(folder):
    content = numbered_pairs(2000) + '"He said ""yes""."\t"Il a dit\noui."\nlast\tdernier\n'
    folder.write("a.tsv", content)
    assert folder.job("a.tsv").read()[-2:] == [
        (2001, "kept", 'He said "yes".', "Il a dit oui."),
        (2003, "kept", "last", "dernier"),
    ]


def test_excels_unicode_text_quotes_cells_with_commas_too(folder):
    saved = 'Go.\tVa.\r\n"Yes, go."\t"Oui, va."\r\n'.encode("utf-16")
    assert saved_texts(folder, "a.txt", saved, encoding="utf-16")[1] == ("Yes, go.", "Oui, va.")


@pytest.mark.parametrize(
    "row",
    [
        ('"Go."', '"Va."'),
        ('"Yes, go."', '"Oui, va."'),
        ('"Look," she said.', '"Regarde", dit-elle.'),
        ('"Who?" "Me."', '"Qui ?" "Moi."'),
        ('A 5" nail', 'Un clou de 5"'),
        ('"It starts', 'Et finit"'),
        ('"It never ends', "Jamais"),
        ('Use "" for none', '""'),
    ],
)
def test_quotes_in_a_plain_file_stay_text(folder, row):
    pairs = [("One, two.", "Un, deux."), row, ("Three.", "Trois."), row]
    assert saved_texts(folder, "a.tsv", "".join(f"{a}\t{b}\n" for a, b in pairs)) == pairs
