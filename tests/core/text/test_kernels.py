"""Each compiled loop over strings, and its fallback, against plain Python."""

import re
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.ragged import Ragged
from seqcore.text import byte_kernels, native, word_kernels
from seqcore.text.characters import count_characters, have_any_byte
from seqcore.text.columns import Words, text_array
from seqcore.text.string_index import StringIndex

# A slot holds 16 bytes, so these differ just inside and just beyond it, or only by a NUL.
STRING = st.builds(
    str.__add__,
    st.sampled_from(["", "x" * 7, "x" * 15, "x" * 250]),
    st.text("a\0é漢😀", max_size=3),
)
STRINGS = st.lists(STRING, max_size=80)


@pytest.fixture(scope="module", params=["compiled", "plain"])
def each_path(request):
    library = native.library()
    assert library is not None
    with patch.object(native, "library", lambda: library if request.param == "compiled" else None):
        yield


def column(strings):
    """A slice of two chunks of the narrow type, since a kernel must not assume the simple case."""
    return pa.chunked_array([["before", *strings[:2]], [*strings[2:], "after"]], pa.string())[1:-1]


@given(strings=STRINGS)
def test_hashes_are_xxhashs(each_path, strings):
    encoded = [each.encode() for each in strings]
    short = byte_kernels.hash_64(column(strings))
    assert short.tolist() == list(map(xxhash.xxh3_64_intdigest, encoded))
    long = byte_kernels.hash_strings(column(strings))
    assert [each.tobytes() for each in long.T] == list(map(xxhash.xxh3_128_digest, encoded))


@pytest.mark.parametrize(
    "text", [b"", b"\n", b"ab", b"\n" * 300_000, b"abc\n\n\xff" * 100_000], ids=len
)
def test_every_occurrence_of_a_byte_is_found(each_path, text):
    expected = [each.start() for each in re.finditer(b"\n", text)]
    assert byte_kernels.find_byte(text, b"\n").tolist() == expected


@given(strings=STRINGS, wanted=STRINGS)
def test_an_index_finds_the_first_occurrence(each_path, strings, wanted):
    found = StringIndex(text_array(strings)).find(text_array(["before", *wanted])[1:])
    assert found.tolist() == [strings.index(each) if each in strings else -1 for each in wanted]


@given(strings=STRINGS)
def test_strings_are_numbered_as_they_first_occur(each_path, strings):
    indices, distinct = word_kernels.number_strings(column(strings))
    assert distinct.to_pylist() == list(dict.fromkeys(strings))
    assert distinct.take(indices).to_pylist() == strings


@given(
    dictionary=st.lists(STRING, min_size=4, max_size=4),
    rows=st.lists(st.lists(st.integers(0, 3))),
    separator=st.sampled_from([" ", "", "é"]),
)
def test_rows_are_joined_and_summed(each_path, dictionary, rows, separator):
    words = Words(Ragged.from_lists(rows), text_array(dictionary))
    expected = [separator.join(dictionary[each] for each in row) for row in rows]
    assert words.text(separator).to_pylist() == expected
    assert words.total(np.arange(4) - 2).tolist() == [sum(row) - 2 * len(row) for row in rows]


def test_a_value_beyond_its_table_raises(each_path):
    with pytest.raises(IndexError):
        word_kernels.expand_rows(Ragged.from_lists([[0, 2]]), Ragged.from_lists([[5], [6]]))


@given(STRINGS)
def test_characters_are_counted_and_bytes_are_noticed(strings):
    letters = [sum(map(str.isalpha, each)) for each in strings]
    assert count_characters(column(strings), r"\pL").tolist() == letters
    beyond_ascii = have_any_byte(column(strings), range(128, 256))
    assert beyond_ascii.tolist() == [not each.isascii() for each in strings]
