"""Writing a model as an ARPA file, which holds each n-gram's whole probability."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.prefetch import run_prefetched
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.arpa import SPELLINGS
from seqcore.counted.ngram.counting import ngram_ids
from seqcore.counted.ngram.model import UNLISTED, NgramModel
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.special_tokens import PAD, SPECIAL_TOKENS

_LOG_OF_ZERO = -99  # The convention of ARPA files.
_NGRAMS_AT_ONCE = 100_000


def arpa_spellings(tokens: Sequence[str]) -> pa.Array:
    """Return each token's spelling in an ARPA file.

    A space is written as <space>. An ordinary word that is spelled like a marker gets a backslash.
    """
    ordinary = list(tokens[len(SPECIAL_TOKENS) :])
    taken = {*ordinary, *SPELLINGS, "<space>"}
    markers = {*SPELLINGS, "<UNK>", *(["<space>"] if " " in taken else [])}
    renamed = {" ": "<space>"}
    for marker in sorted(markers):
        renamed[marker] = marker
        while renamed[marker] in taken | markers:
            renamed[marker] = f"\\{renamed[marker]}"
    specials = {index: spelling for spelling, index in SPELLINGS.items()}
    first = [specials.get(index, "") for index in range(len(SPECIAL_TOKENS))]
    return text_array(first + [renamed.get(each, each) for each in ordinary])


def _logarithms(values: np.ndarray) -> pa.Array:
    logs = np.log10(values, out=np.full(len(values), float(_LOG_OF_ZERO)), where=values > 0)
    return pa.array(logs.astype(np.float32)).cast(pa.large_string())


def _listed(model: NgramModel, order: int, start: int) -> np.ndarray:
    """Return the indices of the n-grams to write, in the block that begins at `start`."""
    own = model.levels[order - 1].own[start : start + _NGRAMS_AT_ONCE]
    nodes = start + np.flatnonzero(own != UNLISTED)
    return nodes[nodes != PAD] if order == 1 else nodes


def _lines(model: NgramModel, order: int, start: int, spellings: pa.Array) -> pa.Buffer:
    levels, nodes = model.levels[:order], _listed(model, order, start)
    ids = ngram_ids([each.words for each in levels], [each.starts for each in levels[:-1]], nodes)
    rows = Ragged(ids.ravel(), np.arange(len(nodes) + 1) * order)
    probabilities = model.probabilities(rows)[order - 1 :: order].clip(max=1)
    fields = [_logarithms(probabilities), Words(rows, spellings).text()]
    if order < len(model.levels):
        fields.append(_logarithms(levels[-1].backoff[nodes]))
    tab, end, nothing = text_array(["\t", "\n", ""])
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, tab), nothing, end)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0]


def _blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | pa.Buffer]:
    starts = [range(0, len(level.own), _NGRAMS_AT_ONCE) for level in model.levels]
    if len(starts) == 1:  # KenLM cannot load a unigram model, so add an empty bigram section.
        starts.append(range(0))
    yield b"\\data\\\n"
    for order, blocks in enumerate(starts, start=1):
        size = sum(len(_listed(model, order, start)) for start in blocks)
        yield f"ngram {order}={size}\n".encode()
    for order, blocks in enumerate(starts, start=1):
        yield f"\n\\{order}-grams:\n".encode()
        yield from run_prefetched(partial(_lines, model, order, at, spellings) for at in blocks)
    yield b"\n\\end\\\n"


def arpa_blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | pa.Buffer]:
    """Return the file's bytes, a block at a time."""
    if model.fixed_backoff is not None:
        raise InputError(
            "ARPA cannot hold a stupid_backoff model, which also pays for contexts that it never "
            'saw. Train with ngram.smoothing = "kneser_ney".'
        )
    return _blocks(model, spellings)
