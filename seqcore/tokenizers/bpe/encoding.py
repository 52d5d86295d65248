"""Splits words into the pieces that SentencePiece's BPE would, several times as fast."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqcore.base.native_library import call
from seqcore.base.ragged import Ragged
from seqcore.text.columns import text_array
from seqcore.text.native import buffers_of
from seqcore.text.string_index import StringIndex
from seqcore.tokenizers.word_sample import WORD_START


class BpeEncoder:
    def __init__(
        self,
        ids: Mapping[str, int],
        scores: Mapping[str, float],
        byte_ids: Sequence[int],
        unknown: int,
    ) -> None:
        """`ids` and `scores` are those of the pieces of text. Without bytes, each is `unknown`."""
        self._pieces = StringIndex(text_array(list(ids)))
        ranks = np.unique_inverse([-scores[piece] for piece in ids]).inverse_indices
        as_ids = (np.array(each, np.int32) for each in (list(ids.values()), byte_ids))
        self._tables = ranks.astype(np.uint32), *as_ids, unknown

    def encode(self, kernels: ctypes.CDLL, words: pa.Array) -> Ragged:
        text, edges = buffers_of(words)
        # At worst, each byte is a piece. Memory that is never written to costs nothing.
        ids = np.empty(len(text) + len(WORD_START.encode()) * len(words), np.int32)
        offsets = np.empty(len(words) + 1, np.int64)
        model = *self._pieces.table, *self._tables
        call(kernels, "encode_words", *model, text, edges, len(words), ids, offsets)
        return Ragged(ids[: offsets[-1]], offsets)
