"""The C++ against SentencePiece, which is its fallback and must give the same bytes."""

import random
from unittest.mock import patch

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.columns import text_array
from seqcore.tokenizers import bpe
from seqcore.tokenizers.new_pieces import add_to_sentencepiece
from seqcore.tokenizers.subwords import BpeSplitter, escape, learn_pieces
from seqcore.tokenizers.vocabulary import count_table

# Several scripts, combining marks, kana that count as Han, and SentencePiece's own symbols.
PARTS = [*"aaaabbé1.я\u0301\u200d漢字のカー😀▁▅", "<0x41>", "aaaaaaaaa"]
WORD = st.lists(st.sampled_from(PARTS), min_size=1, max_size=12).map("".join)
COUNTS = st.dictionaries(WORD, st.sampled_from([1, 1, 2, 7, 10**9]), min_size=1, max_size=25)


def learnt(counts, size):
    table = count_table(text_array(list(counts)), np.array(list(counts.values())))
    return learn_pieces("bpe", table, size, 4)


def assert_learnt_as_by_sentencepiece(counts, size):
    assert bpe.library() is not None
    with patch.object(bpe, "library", lambda: None):
        expected = learnt(counts, size)
    assert learnt(counts, size) == expected


@given(COUNTS, st.sampled_from([30, 60, 300, 5000]))
def test_the_model_is_sentencepieces_own(counts, size):
    assert_learnt_as_by_sentencepiece(counts, size)


@pytest.mark.parametrize("size", [600, 3000])  # The first has no room for the rarest characters.
def test_the_model_is_sentencepieces_own_for_text_without_spaces(size):
    chance, alphabet = random.Random(1), [*"、。の", *map(chr, range(0x4E00, 0x5000))]
    weights = [1 / rank for rank in range(1, len(alphabet) + 1)]
    lines = ("".join(chance.choices(alphabet, weights, k=1 + n % 60)) for n in range(2000))
    assert_learnt_as_by_sentencepiece(dict.fromkeys(lines, 1), size)


@given(COUNTS, st.sampled_from([40, 400]), st.lists(WORD, max_size=8))
def test_words_are_split_as_by_sentencepiece(counts, size, others):
    model = add_to_sentencepiece(learnt(counts, size), ["ß", "ç"])
    # Some words are long enough for the heap, and there are enough of them for the C++.
    words = [*counts, *others, "", "xyßç\0z", "".join(others) * 20, "a" * 255, "a" * 256]
    words += [""] * 2000
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(
        list(map(escape, words)), num_threads=1
    )
    splitter = BpeSplitter(model, [])
    with patch.object(sentencepiece.SentencePieceProcessor, "encode", side_effect=AssertionError):
        assert splitter.split(text_array(["before", *words])[1:]).rows.to_lists() == expected
