"""BPE in C++, with the same results as SentencePiece, which is the fallback."""

import ctypes
from functools import cache
from pathlib import Path

from seqcore.base.native_library import load_library
from seqcore.text import native


@cache
def library() -> ctypes.CDLL | None:
    headers = [native.FOLDER / "word_table.h"]
    return native.library() and load_library(Path(__file__).parent, headers=headers)
