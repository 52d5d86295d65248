"""Reading the ARPA files that KenLM, SRILM, IRSTLM and CMU's tools write."""

import io
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.compression import DECOMPRESSORS, READ_ERRORS
from seqcore.base.errors import InputError
from seqcore.base.ragged import offsets_of
from seqcore.counted.ngram.model import UNLISTED, NgramModel, TrieLevel
from seqcore.counted.ngram.windows import run_starts, sort_order
from seqcore.text.columns import matches, text_array
from seqcore.tokenizers.special_tokens import BOS, EOS, SPECIAL_TOKENS, UNK
from seqcore.tokenizers.vocabulary import Vocabulary

SPELLINGS = {"<s>": BOS, "</s>": EOS, "<unk>": UNK}
_UNKNOWN_IF_UNLISTED = 1e-100  # <unk>'s probability if the file lacks it, as in KenLM.
_LINES_AT_ONCE = 250_000
_MAX_LINE_BYTES = 1 << 20
_KENLM_BINARY = b"mmap lm "
_NUMBER = r"(?i)^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|-inf(inity)?)$"

Line = tuple[int, str]


class _LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


def _require(is_good: np.ndarray, lines: np.ndarray, problem: str) -> None:
    if not is_good.all():
        raise _LineError(lines[~is_good].min(), problem)


def _read_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that are not blank, with their numbers. At the end, yield "" for ever."""
    number = 0
    decompress = DECOMPRESSORS.get(path.suffix.lower(), nullcontext)
    with path.open("rb") as stored, decompress(stored) as stream, io.BufferedReader(stream) as file:
        if file.peek().startswith(_KENLM_BINARY):
            raise _LineError(
                1, "this is KenLM's binary format. Give the ARPA file that it came from."
            )
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), start=1):
            if len(line) == _MAX_LINE_BYTES:
                raise _LineError(number, "the line is over 1 MiB long, so this is no ARPA file.")
            try:
                if text := line.decode().strip(" \t\r\n\ufeff" if number == 1 else " \t\r\n"):
                    yield number, text
            except UnicodeDecodeError:
                raise _LineError(
                    number, "the bytes are not UTF-8. Give an ARPA file as text, in UTF-8."
                ) from None
    while True:
        yield max(number, 1), ""


@dataclass(frozen=True)
class _Section:
    lines: np.ndarray  # Each n-gram's line number.
    ids: np.ndarray  # (order, n-grams)
    own: np.ndarray  # Each n-gram's probability.
    backoff: np.ndarray


def _parse_log10(texts: pa.Array, lines: np.ndarray, what: str, maximum: int) -> np.ndarray:
    """Return the numbers whose base-10 logarithms the texts give."""
    is_number = matches(texts, _NUMBER)
    _require(is_number, lines, f"the {what} is not a number. Check the count of words too.")
    logs = texts.cast(pa.float64()).to_numpy()
    problem = f"the {what} is above {maximum}. It must be a base-10 logarithm."
    _require(logs <= maximum, lines, problem)
    powers: np.ndarray = 10**logs
    return powers


def _parse(block: list[Line], order: int, ids_of: dict[str, int]) -> _Section:
    """Parse lines of one order's section. New unigrams are added to `ids_of`."""
    lines = np.array([number for number, _ in block], np.int64)
    fields = pc.ascii_split_whitespace(text_array([text for _, text in block]))
    starts, values = fields.offsets.to_numpy()[:-1], fields.flatten()
    extra = pc.list_value_length(fields).to_numpy() - order - 1
    problem = f"expected a log-probability, {order} word(s) and perhaps a backoff weight."
    _require((extra == 0) | (extra == 1), lines, problem)
    own = _parse_log10(values.take(starts), lines, "log-probability", 0)
    backoff, has_backoff = np.ones(len(lines)), extra == 1
    backoff_texts = values.take(starts[has_backoff] + order + 1)
    backoff[has_backoff] = _parse_log10(backoff_texts, lines[has_backoff], "backoff weight", 99)
    words = pc.dictionary_encode(values.take((starts + np.arange(1, order + 1)[:, None]).ravel()))
    distinct = words.dictionary.to_pylist()
    if order == 1:
        for word in distinct:
            ids_of.setdefault(word, len(ids_of))
    ids = np.array([ids_of.get(word, -1) for word in distinct], np.int32)
    ids = ids[words.indices.to_numpy()].reshape(order, -1)
    _require((ids >= 0).all(axis=0), lines, "a word is not among the 1-grams. Add it there.")
    return _Section(lines, ids.astype(np.uint32), own, backoff)


def _read_section(lines: Iterator[Line], order: int, size: int, ids_of: dict[str, int]) -> _Section:
    blocks = []
    for start in range(0, max(size, 1), _LINES_AT_ONCE):
        block = list(islice(lines, min(size - start, _LINES_AT_ONCE)))
        for index, (number, text) in enumerate(block):
            if text[:1] in ("", "\\"):
                problem = f"the {order}-grams end after {start + index} of the header's {size}"
                raise _LineError(number, f"{problem}. Correct the header, or copy the file anew.")
        blocks.append(_parse(block, order, ids_of))
    columns = zip(*(vars(each).values() for each in blocks), strict=True)
    return _Section(*(np.concatenate(each, axis=-1) for each in columns))


def _expect(line: Line, wanted: str) -> None:
    if line[1].lower() != wanted:
        found = f"{line[1][:40]!r}" if line[1] else "the file's end"
        fix = "Check the header's counts, and that the file is whole."
        raise _LineError(line[0], f"expected {wanted}, but found {found}. {fix}")


def _read_sections(lines: Iterator[Line], ids_of: dict[str, int]) -> list[_Section]:
    while (line := next(lines))[1].lower() != "\\data\\":
        if not line[1]:
            raise _LineError(1, "there is no \\data\\ line. Give an ARPA file or a model's folder.")
    sizes: list[int] = []
    header = r"(?i)ngram\s+{}\s*=\s*(\d{{1,10}})"
    while match := re.fullmatch(header.format(len(sizes) + 1), (line := next(lines))[1]):
        sizes.append(int(match[1]))
    if not sizes or not sizes[0]:
        raise _LineError(line[0], "expected the number of words after \\data\\, as in ngram 1=500.")
    sections = []
    for order, size in enumerate(sizes, start=1):
        _expect(line, f"\\{order}-grams:")
        sections.append(_read_section(lines, order, size, ids_of))
        line = next(lines)
    _expect(line, "\\end\\")
    return sections


def _build_trie(sections: list[_Section], size: int) -> list[TrieLevel]:
    """Return the trie's levels, with any contexts added that a pruning tool has left out."""
    levels, contexts = [], np.empty((len(sections), 0), np.uint32)
    for order, listed in reversed(list(enumerate(sections, start=1))):
        every_id = np.arange(size if order == 1 else 0, dtype=np.uint32).reshape(order, -1)
        ids = np.concatenate([listed.ids, contexts, every_id], axis=1)
        ranking = sort_order(list(ids))
        is_new, nodes = run_starts(list(ids[:, ranking])), np.empty(len(ranking), np.int64)
        nodes[ranking] = np.cumsum(is_new) - 1
        indices, ids = nodes[: len(listed.lines)], ids[:, ranking[is_new]]
        is_first = ranking[is_new][indices] == np.arange(len(indices))
        _require(is_first, listed.lines, f"the {order}-gram is listed twice. Keep one.")
        own, backoff = np.full(ids.shape[1], UNLISTED if order > 1 else 0.0), np.ones(ids.shape[1])
        own[indices], backoff[indices] = listed.own, listed.backoff
        followers = np.bincount(nodes[len(indices) :][: contexts.shape[1]], minlength=len(own))
        starts = offsets_of(followers).astype(np.uint32)
        levels.append(TrieLevel(ids[-1].astype(np.int32), own, backoff, starts))
        contexts = ids[:-1]
    return levels[::-1]


def read_arpa(path: Path) -> tuple[NgramModel, Vocabulary]:
    """Read a plain or compressed file into memory."""
    # Four entries for the four special ids (<pad> has no spelling), so the next id is len(ids_of).
    ids_of = SPELLINGS | {"<UNK>": UNK}
    try:
        sections = _read_sections(_read_lines(path), ids_of)
        tokens = [*SPECIAL_TOKENS, *(word for word, index in ids_of.items() if index > UNK)]
        for marker in ("<s>", "</s>"):
            if SPELLINGS[marker] not in sections[0].ids:
                raise _LineError(sections[0].lines[0], f"the 1-grams lack {marker}. Add it.")
        levels = _build_trie(sections, len(tokens))
    except _LineError as error:
        raise InputError(f"{path}:{error}") from None
    except READ_ERRORS as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if UNK not in sections[0].ids:
        levels[0].own[UNK] = _UNKNOWN_IF_UNLISTED
    levels[0].own[BOS] = 0  # Tools write anything here, since <s> is never predicted.
    return NgramModel(levels, is_interpolated=False), Vocabulary(tokens, [0] * len(tokens))
