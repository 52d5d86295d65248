import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from seqcore.base.errors import InputError
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.wordwise import split_words


def splitter_for(language="en", **settings):
    return TokenizerConfig(**settings).splittings((language,))[0].splitter()


def tokens(splitter, lines, whole_words=()):
    words = clean(text_array(lines), CleanConfig())
    return split_words(words, splitter, whole_words).to_lists().to_pylist()


MOSES = {code: (splitter_for(code, kind="moses"), MosesTokenizer(code)) for code in ("en", "fr")}
WORDS = (
    "Mr. No. 5 1,000, so The end. U.S. shouldn't l'eau 'tis said.' (yes) ... ,5 .com é. <b> dogs'"
)
LINES = st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=5).map(" ".join), max_size=6)


@given(LINES, st.sampled_from(list(MOSES)))
def test_moses_by_distinct_word_equals_moses_by_line(lines, language):
    splitter, moses = MOSES[language]
    assert tokens(splitter, lines) == [moses.tokenize(line, escape=False) for line in lines]


def test_moses_knows_contractions_and_titles_and_restores_the_text():
    splitter, line = MOSES["en"][0], 'Mr. Li shouldn\'t pay $5 (yet), "<2de>" said <2de>'
    [found] = tokens(splitter, [line], ["<2de>"])
    assert found[:4] == ["Mr.", "Li", "shouldn", "'t"]
    assert found[-1] == "<2de>"
    assert splitter.join(found).startswith("Mr. Li shouldn't pay $5 (yet), ")


def test_a_choice_of_punctuation():
    splitter = splitter_for(kind="word", punctuation=".:()^")
    [found] = tokens(splitter, ["Note: (at 12:30) a,b."])
    assert found == ["Note", ":", "(", "at", "12:30", ")", "a,b", "."]
    assert splitter.join(found) == "Note: (at 12:30) a,b."


def test_nltk_by_import_path_sees_whole_lines_but_not_reserved_words():
    splitter = splitter_for(kind="custom", function="nltk.tokenize:wordpunct_tokenize")
    found = tokens(splitter, ["<2de> It's <2de>", "", "a-b c"], ["<2de>"])
    assert found == [["<2de>", "It", "'", "s", "<2de>"], [], ["a", "-", "b", "c"]]


def test_a_function_that_fails_is_named_with_its_input():
    with pytest.raises(InputError, match="math:sqrt failed on 'a b'"):
        tokens(splitter_for(kind="custom", function="math:sqrt"), ["a b"])


@pytest.mark.parametrize(
    ("splits", "expected"), [(False, ["می\u200cروم", "!"]), (True, ["می", "\u200c", "روم", "!"])]
)
def test_moses_keeps_a_joiner_inside_its_word(splits, expected):
    splitter = splitter_for("fa", kind="moses", split_at_joiners=splits)
    assert tokens(splitter, ["می\u200cروم!"]) == [expected]
