"""Shrinks a count table of words to what SentencePiece can learn from, without favouring any.

Keeping only the most frequent words would not do. In a language without spaces, nearly every line
is a word that occurs once, so that language would be left out.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.byte_kernels import hash_strings
from seqcore.tokenizers.special_tokens import WORD_START
from seqcore.tokenizers.vocabulary import count_table

# SentencePiece skips a longer word, and a line without spaces is a single word.
MAX_WORD_CHARS = 1000
_BYTES_AROUND_WORD = 4  # SentencePiece writes "▁" before each word, and a separator after it.


def _uniform(words: pa.Table, which: int) -> np.ndarray:
    """Return the first or second of each word's two fixed random numbers between 0 and 1."""
    hashes = hash_strings(words["token"])[which]
    return ((hashes >> np.uint64(12)) + 0.5) / 2**52


def _spellings(words: pa.Table) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(words["token"], 0, MAX_WORD_CHARS)


def sample_words(words: pa.Table, max_chars: int) -> tuple[pa.Table, int]:
    """Return a sample of about `max_chars` characters, and the least count to give its words.

    This is priority sampling. Frequent words are always drawn, and a rare one that is drawn stands
    for those that are not. The sample of several tables' samples is that of the tables.
    """
    priorities = words["count"].to_numpy() / _uniform(words, 0)
    order = np.argsort(-priorities, kind="stable")
    ends = np.cumsum(pc.utf8_length(_spellings(words)).to_numpy()[order] + 1)
    # The word that crosses the limit stays, or a later merge could put a shorter one in its place.
    last = np.searchsorted(ends, max_chars)
    return words.take(order[: last + 1]), round(priorities[order[last]]) if last < len(words) else 0


def weighted_characters(words: Sequence[str], counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the words' code points, with "▁" before each word, and each one's word count."""
    codes = np.frombuffer(WORD_START.join(["", *words]).encode("utf-32-le"), np.int32)
    lengths = np.fromiter(map(len, words), np.int64, len(words)) + 1
    return codes, np.repeat(counts.astype(np.int64), lengths)


def scaled_down(words: pa.Table, max_bytes: int) -> pa.Table:
    """Scale the counts to those of a text of `max_bytes`, if their own text is longer."""
    counts = words["count"].to_numpy()
    size = int(counts @ (pc.binary_length(_spellings(words)).to_numpy() + _BYTES_AROUND_WORD))
    if size <= max_bytes:
        return words
    # Rounding at random keeps a fair share of the words whose count falls below 1.
    scaled = np.floor(counts * (max_bytes / size) + _uniform(words, 1))
    return count_table(words["token"], scaled).filter(pc.field("count") > 0)
