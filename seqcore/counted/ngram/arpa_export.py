"""Writing a model as an ARPA file, which holds each n-gram's whole probability."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.prefetch import run_prefetched
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.arpa import SPELLINGS
from seqcore.counted.ngram.listing import OrderListing, listings
from seqcore.counted.ngram.model import UNLISTED, NgramModel, TrieLevel
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.special_tokens import PAD, SPECIAL_TOKENS

_LOG_OF_ZERO = -99  # The convention of ARPA files.
_NGRAMS_AT_ONCE = 50_000
# A number is cut into a head and a tail. Together they are as exact as KenLM's float32.
_HEAD_DECIMALS, _TAIL_DECIMALS = 3, 4
_DECIMALS, _TAILS = _HEAD_DECIMALS + _TAIL_DECIMALS, 10**_TAIL_DECIMALS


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


def _logarithms(values: np.ndarray) -> np.ndarray:
    """Return base-10 logarithms as whole multiples of the last decimal place."""
    with np.errstate(divide="ignore"):
        logs = np.log10(values, dtype=np.float64).clip(_LOG_OF_ZERO, -_LOG_OF_ZERO)
    return np.rint(logs * 10**_DECIMALS).astype(np.int32)


class _Speller:
    """Spells lines from a table of words and halves of numbers, which saves formatting each one."""

    def __init__(self, words: pa.Array) -> None:
        heads = _counting_to(1 - _LOG_OF_ZERO * 10**_HEAD_DECIMALS)
        heads = pc.utf8_lpad(heads, _HEAD_DECIMALS + 1, "0")
        heads = pc.utf8_replace_slice(heads, -_HEAD_DECIMALS, -_HEAD_DECIMALS, ".")
        tails = pc.utf8_lpad(_counting_to(_TAILS), _TAIL_DECIMALS, "0")
        parts = {
            "word": words,
            "next word": _prefixed(" ", words),
            "head": heads,
            "negative head": _prefixed("-", heads),
            "tail": tails,
            "tab": text_array(["\t"]),
            "end": text_array(["\n"]),
        }
        self._table = pa.concat_arrays(parts.values())
        self._first = dict(
            zip(parts, accumulate(map(len, parts.values()), initial=0), strict=False)
        )

    def _number(self, values: np.ndarray) -> list[np.ndarray]:
        logs, first = _logarithms(values), self._first
        heads = np.abs(logs) // _TAILS
        signed = heads + np.where(logs < 0, np.int32(first["negative head"]), first["head"])
        return [signed, np.abs(logs) - heads * _TAILS + first["tail"]]

    def lines(
        self, probabilities: np.ndarray, ids: list[np.ndarray], backoffs: np.ndarray | None
    ) -> pa.Buffer:
        first = self._first
        words = [ids[0], *(column + first["next word"] for column in ids[1:])]
        backoff = [] if backoffs is None else [first["tab"], *self._number(backoffs)]
        columns = [*self._number(probabilities), first["tab"], *words, *backoff, first["end"]]
        entries = np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.int32).ravel()
        [text] = Words(Ragged(entries, np.array([0, entries.size])), self._table).text("")
        return text.as_buffer()


def _counting_to(count: int) -> pa.Array:
    return pa.array(np.arange(count)).cast(pa.large_string())


def _prefixed(prefix: str, strings: pa.Array) -> pa.Array:
    return pc.utf8_replace_slice(strings, 0, 0, prefix)


def _slices(level: TrieLevel) -> list[slice]:
    return [slice(at, at + _NGRAMS_AT_ONCE) for at in range(0, len(level.own), _NGRAMS_AT_ONCE)]


def _is_listed(model: NgramModel, order: int, nodes: slice) -> np.ndarray:
    is_listed: np.ndarray = model.levels[order - 1].own[nodes] != UNLISTED
    return is_listed & (model.levels[0].words[nodes] != PAD) if order == 1 else is_listed


def _lines(listing: OrderListing, nodes: slice, speller: _Speller) -> pa.Buffer:
    model, order, (ids, probabilities) = listing.model, listing.order, listing.block(nodes)
    is_listed = _is_listed(model, order, nodes)
    listed = slice(None) if is_listed.all() else is_listed
    backoffs = model.levels[order - 1].backoff[nodes][listed] if order < len(model.levels) else None
    return speller.lines(probabilities[listed].clip(max=1), [x[listed] for x in ids], backoffs)


def _blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | pa.Buffer]:
    speller, slices = _Speller(spellings), list(map(_slices, model.levels))
    # KenLM cannot load a unigram model, so such a model gets an empty section of bigrams.
    is_unigram = len(model.levels) == 1
    yield b"\\data\\\n"
    for order, blocks in enumerate(slices + [[]] * is_unigram, start=1):
        size = sum(np.count_nonzero(_is_listed(model, order, nodes)) for nodes in blocks)
        yield f"ngram {order}={size}\n".encode()
    for listing, blocks in zip(listings(model), slices, strict=True):
        yield f"\n\\{listing.order}-grams:\n".encode()
        yield from run_prefetched(partial(_lines, listing, nodes, speller) for nodes in blocks)
    yield b"\n\\2-grams:\n" * is_unigram + b"\n\\end\\\n"


def arpa_blocks(model: NgramModel, spellings: pa.Array) -> Iterator[bytes | pa.Buffer]:
    """Return the file's bytes, a block at a time."""
    if model.fixed_backoff is not None:
        raise InputError(
            "ARPA cannot hold a stupid_backoff model, which also pays for contexts that it never "
            'saw. Train with ngram.smoothing = "kneser_ney".'
        )
    return _blocks(model, spellings)
