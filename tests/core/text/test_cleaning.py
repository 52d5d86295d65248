import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array

dirty_lines = st.lists(st.text("aBİΣΟé1., \t\r\x00\x07\x1c\x85\xa0\u202f\u2028\ufeff\u200b\u200d"))


def cleaned(lines, **settings):
    return clean(text_array(lines), CleanConfig(**settings)).text().to_pylist()


@given(dirty_lines, st.booleans())
def test_cleaning_matches_the_oracle(lines, lowercase):
    assert cleaned(lines, lowercase=lowercase) == [oracle.clean(line, lowercase) for line in lines]


def test_every_character_is_kept_spaced_or_removed_as_the_oracle_says():
    points = [point for point in range(sys.maxunicode + 1) if not 0xD800 <= point <= 0xDFFF]
    lines = ["x".join(map(chr, points[start : start + 64])) for start in range(0, len(points), 64)]
    assert cleaned(lines) == [oracle.clean(line) for line in lines]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("\ufeffCours\u202f!\r", "cours !"),
        ("İstanbul, 3.14 ΟΔΟΣ!", "i̇stanbul, 3.14 οδος!"),
        ("می\u200cخواهم", "می\u200cخواهم"),
    ],
)
def test_examples(raw, expected):
    assert cleaned([raw], lowercase=True) == [expected]


@pytest.mark.parametrize(
    ("options", "raw", "expected"),
    [
        (
            {"html_entities": True},
            "a&nbsp;&amp;amp;&#233;&#x41; ?a&copy=1 &no;",
            "a &éA ?a&copy=1 &no;",
        ),
        ({"html_entities": True}, "a&#10;b&shy;c &amp;lt;", "a bc <"),
        ({"normalize": "NFC"}, "e\u0301 e\u200b\u0301 ﬁ", "é é ﬁ"),
        ({"normalize": "NFKC", "lowercase": True}, "ﬁ Ａ１ ™", "fi a1 tm"),
        ({"letters_only": True}, "It's 12 o'clock, हिंदी!", "It s o clock हिंदी"),
        ({"letters_only": True}, "«می\u200cروم» අ්\u200dය", "می\u200cروم අ්\u200dය"),
        ({"letters_only": True}, "\u200ca 👨\u200d👩 1\u200cb", "a b"),
        ({"letters_only": True, "split_at_joiners": True}, "می\u200cروم", "می روم"),
    ],
)
def test_further_cleaning_and_that_a_second_pass_changes_nothing(options, raw, expected):
    found = clean(text_array([raw, expected]), CleanConfig(**options)).text().to_pylist()
    assert found == [expected, expected]


@given(st.lists(st.text("ΑΣσe\u0301\u1100\u1161ﬁİ ", max_size=6), max_size=5))
def test_no_word_is_changed_by_its_neighbours(lines):
    cleaned = clean(text_array(lines), CleanConfig(normalize="NFKC", lowercase=True))
    expected = [[unicodedata.normalize("NFKC", w).lower() for w in line.split()] for line in lines]
    assert cleaned.to_lists().to_pylist() == expected
