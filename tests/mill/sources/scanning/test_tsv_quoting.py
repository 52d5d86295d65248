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


CELL = st.text(st.sampled_from(list('ab ,"\n\t')), max_size=6).map(lambda t: f"x {t} y")


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.booleans(),
)
def test_what_pandas_writes_with_tabs_gives_the_cells_text(tmp_path_factory, pairs, quoting, index):
    saved = pd.DataFrame(pairs, columns=["en", "fr"]).to_csv(sep="\t", quoting=quoting, index=index)
    assert saved_texts(Workspace(tmp_path_factory.mktemp("any")), "a.tsv", saved) == cleaned(pairs)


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
