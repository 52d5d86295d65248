import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from seqcore.text import native
from seqcore.text.columns import Words, text_array

# Long words that share their first eight bytes, and short ones that differ only by a NUL.
WORD = st.sampled_from(["", "\0", "abcdefgh", "abcdefghijklmnopq"]).flatmap(
    lambda start: st.text("a\0é \t\n\x0b\r\x1c", max_size=6).map(start.__add__)
)
LINES = st.lists(st.lists(WORD, max_size=4).map("".join), max_size=6)


def plain_split(line):
    return [word.decode() for word in line.encode().split()]


@pytest.mark.parametrize("is_compiled", [True, False])
@given(LINES)
def test_splitting_and_replacing_match_plain_python(is_compiled, lines):
    assert native.library() is not None
    with pytest.MonkeyPatch.context() as patch:
        if not is_compiled:
            patch.setattr(native, "library", lambda: None)
        words = Words.split(text_array(["before", *lines, "after"])[1:-1])
        distinct = words.dictionary.to_pylist()
        cut = words.replace(Words.split(text_array([each.replace("a", " ") for each in distinct])))
    expected = list(map(plain_split, lines))
    assert words.to_lists().to_pylist() == expected
    assert distinct == list(dict.fromkeys(word for row in expected for word in row))
    assert cut.to_lists().to_pylist() == [plain_split(line.replace("a", " ")) for line in lines]


@given(LINES)
def test_the_compiled_hashes_are_the_plain_ones(lines):
    words = Words.split(text_array(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "library", lambda: None)
        plain = words.hashes()
    assert words.hashes().tolist() == plain.tolist()


def test_a_dictionary_that_outgrows_its_table_keeps_every_word_apart():
    distinct = [f"{'prefix' * (n % 4)}{n}" for n in range(20_000)]
    words = Words.split(text_array([" ".join(distinct), " ".join(distinct[::-1])]))
    assert words.dictionary.to_pylist() == distinct
    assert words.rows.to_lists() == [list(range(20_000)), list(range(20_000))[::-1]]


@given(st.lists(st.text("ab ", max_size=6), max_size=30))
def test_rows_hash_alike_exactly_when_their_text_is_alike(lines):
    alone = [Words.split(text_array([line])).hashes()[:, 0].tolist() for line in lines]
    assert Words.split(text_array(lines)).hashes().T.tolist() == alone
    pairs = {(oracle.clean(line), tuple(hashed)) for line, hashed in zip(lines, alone, strict=True)}
    assert len(pairs) == len({text for text, _ in pairs}) == len({hashed for _, hashed in pairs})
