"""Moses tokenization of real news text, which is in SEQMILL_TEST_DATA."""

import gzip
import os
from pathlib import Path

import pytest

import oracle
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.tokenizers.moses import MosesSplitter
from seqcore.tokenizers.wordwise import split_words

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")]


@pytest.mark.parametrize("language", ["en", "de", "fr"])
def test_moses_by_distinct_word_equals_moses_by_line_on_news(language):
    from sacremoses import MosesTokenizer

    text = gzip.decompress((DATA / f"news/newstest2013.{language}.gz").read_bytes()).decode()
    lines, moses = list(map(oracle.clean, text.split("\n"))), MosesTokenizer(language)
    found = split_words(clean(text_array(lines), CleanConfig()), MosesSplitter(language), ())
    assert found.to_lists().to_pylist() == [moses.tokenize(line, escape=False) for line in lines]
