"""Writing a model as an ARPA file, which holds each n-gram's whole probability."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from seqcore.base.errors import InputError
from seqcore.base.prefetch import run_prefetched
from seqcore.counted.ngram.arpa import SPELLINGS
from seqcore.counted.ngram.arpa_lines import LineWriter
from seqcore.counted.ngram.listing import OrderListing, listings
from seqcore.counted.ngram.model import UNLISTED, NgramModel, TrieLevel
from seqcore.text.columns import text_array
from seqcore.tokenizers.special_tokens import PAD, SPECIAL_TOKENS

_NGRAMS_AT_ONCE = 50_000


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


def _slices(level: TrieLevel) -> list[slice]:
    return [slice(at, at + _NGRAMS_AT_ONCE) for at in range(0, len(level.own), _NGRAMS_AT_ONCE)]


def _is_listed(model: NgramModel, order: int, nodes: slice) -> np.ndarray:
    is_listed: np.ndarray = model.levels[order - 1].own[nodes] != UNLISTED
    return is_listed & (model.levels[0].words[nodes] != PAD) if order == 1 else is_listed


def _lines(listing: OrderListing, nodes: slice, writer: LineWriter) -> np.ndarray:
    model, order, (ids, probabilities) = listing.model, listing.order, listing.block(nodes)
    is_listed = _is_listed(model, order, nodes)
    listed = slice(None) if is_listed.all() else is_listed
    numbers = [probabilities[listed].clip(max=1)]
    if order < len(model.levels):
        numbers.append(model.levels[order - 1].backoff[nodes][listed])
    return writer.lines([column[listed] for column in ids], numbers)


def _blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | np.ndarray]:
    writer, slices = LineWriter(spellings), list(map(_slices, model.levels))
    # KenLM cannot load a unigram model, so such a model gets an empty section of bigrams.
    is_unigram = len(model.levels) == 1
    yield b"\\data\\\n"
    for order, blocks in enumerate(slices + [[]] * is_unigram, start=1):
        size = sum(np.count_nonzero(_is_listed(model, order, nodes)) for nodes in blocks)
        yield f"ngram {order}={size}\n".encode()
    for listing, blocks in zip(listings(model), slices, strict=True):
        yield f"\n\\{listing.order}-grams:\n".encode()
        yield from run_prefetched(partial(_lines, listing, nodes, writer) for nodes in blocks)
    yield b"\n\\2-grams:\n" * is_unigram + b"\n\\end\\\n"


def arpa_blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | np.ndarray]:
    """Return the file's bytes, a block at a time."""
    if model.fixed_backoff is not None:
        raise InputError(
            "ARPA cannot hold a stupid_backoff model, which also pays for contexts that it never "
            'saw. Train with ngram.smoothing = "kneser_ney".'
        )
    return _blocks(model, spellings)
