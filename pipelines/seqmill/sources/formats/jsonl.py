"""JSON Lines and JSON arrays: flat objects, or Hugging Face's {"translation": {...}}."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from seqcore.text.filters.config import Reason
from seqmill.sources.columns.direction import in_job_order
from seqmill.sources.columns.header import Header, find_header, header_of_records, without_header
from seqmill.sources.columns.matching import Finder, NamesError, find_sides
from seqmill.sources.columns.names import read_name
from seqmill.sources.columns.sample import SAMPLE_ROWS
from seqmill.sources.decoding import MAX_ROW_BYTES, FormatError, lines_of, utf8_blocks
from seqmill.sources.formats.cells import as_records, as_sample, take_opening
from seqmill.sources.formats.json_array import DECODER, Item, array_items
from seqmill.sources.records import ReadOptions, Record, as_text, as_words, in_tables

_ARRAY_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[")


def _line_items(blocks: Iterator[bytes]) -> Iterator[Item]:
    for number, line in enumerate(lines_of(blocks), start=1):
        if line.strip():
            try:
                value = DECODER.decode(line)
            except (ValueError, RecursionError):
                value = None
            yield Item(number, number, value, line)


def _fields(record: Any) -> dict[str, Any] | None:
    if not isinstance(record, dict):
        return None
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            prefix = "" if key.casefold() == "translation" else f"{key}."
            fields |= {prefix + inner: each for inner, each in value.items()}
        else:
            fields[key] = value
    return fields


def _opening(items: Iterator[Item]) -> list[Item]:
    taken, size = [], 0
    for item in items:
        taken.append(item)
        if (size := size + len(item.text)) > MAX_ROW_BYTES or len(taken) == SAMPLE_ROWS:
            break
    return taken


def _sampled(value: Any) -> str:
    return "(not one value)" if isinstance(value, list | dict) else as_text(value)


def _judge(opening: Sequence[Item], reading: ReadOptions) -> tuple[Header | None, list[str]]:
    """Return no header where each object must be matched by its own keys."""
    objects = ((item.line, _fields(item.value)) for item in opening)
    records = [(n, {k: _sampled(v) for k, v in each.items()}) for n, each in objects if each]
    names = list(dict.fromkeys(name for _, fields in records for name in fields))
    # Keys may differ from object to object, as in a file of several language pairs.
    are_alike = len({frozenset(fields) for _, fields in records}) == 1
    has_languages = any(read_name(name, reading.languages).language for name in names)
    try:
        return header_of_records(records, names, reading) if records else None, names
    except NamesError:
        if reading.columns or (has_languages and not are_alike):
            return None, names
        if has_languages and None in find_sides(names, reading, records[0][0]):
            return None, names
        raise


def _require_mostly_objects(broken: list[int], count: int) -> None:
    if len(broken) > count / 2:
        raise FormatError(
            broken[0],
            "most records are not JSON objects with text for each side. Write one object per line "
            "or one array of them, or set the source's `format`.",
        )


def _check_no_new_language_field(keys: Iterable[str], line: int, reading: ReadOptions) -> None:
    for key in keys:
        name = read_name(key, reading.languages)
        if name.is_language_field and name.side_of_language is not None:
            raise FormatError(
                line,
                f'"{key}" states a language, and the first {SAMPLE_ROWS} objects lack it. Add it '
                "to all, or set the source's `columns` to read every object as it is.",
            )


def _records(
    items: Iterable[Item], header: Header | None, names: Sequence[str], reading: ReadOptions
) -> Iterator[Record]:
    finder, count = Finder(reading), 0
    broken: list[int] = []
    keys = [names[at] for at in header.picked] if header else []
    score_key = names[header.score] if header and header.score is not None else None
    sides, width = set(keys[: len(reading.languages)]), max(len(keys), len(reading.languages))
    is_stated = reading.columns or any(read_name(key, reading.languages).language for key in sides)
    known = set(names)
    for count, item in enumerate(items, start=1):
        values: list[Any] = [[]]
        if (fields := _fields(item.value)) is not None:
            if header and not is_stated and not fields.keys() <= known:
                _check_no_new_language_field(fields.keys() - known, item.line, reading)
            values = [*map(fields.get, keys), None if score_key is None else fields.get(score_key)]
            if not header or not sides <= fields.keys():
                places, found = finder.places((*fields,), item.line), list(fields.values())
                if not header or None not in places[:-1]:
                    *own, score = (None if at is None else found[at] for at in places)
                    values = [*own, *values[len(own) : len(keys)], score]
            if reading.is_tagged:
                values = [as_words(each) if isinstance(each, list) else each for each in values]
        if any(isinstance(value, list | dict) for value in values):
            broken += [item.line] * (count <= SAMPLE_ROWS)
            texts = [item.text, *[""] * (width - 1)]
            yield Record(item.line, item.last_line, texts, Reason.MALFORMED)
        else:
            *texts, score = map(as_text, values)
            yield Record(item.line, item.last_line, texts, score=score)
        if count == SAMPLE_ROWS:
            _require_mostly_objects(broken, count)
    _require_mostly_objects(broken, count)
    if not header:
        finder.require_all_seen()


def _table_of_lists(items: Iterable[Item], reading: ReadOptions) -> Iterator[pa.Table]:
    """An array of pairs, or of texts, is a table whose rows may all share one line."""

    def cells(item: Item) -> list[str]:
        values = item.value if isinstance(item.value, list) else [item.value]
        if any(isinstance(each, list | dict) for each in values):
            raise FormatError(item.line, "the item is not a list of texts. Mend or delete it.")
        return list(map(as_text, values))

    rows = ((item.line, item.last_line, cells(item)) for item in items)
    opening = take_opening(rows)
    sample = as_sample(opening)
    header = find_header(sample, reading) or without_header(sample, reading, expects_header=True)
    if header.line and [line for line, _ in sample].count(header.line) > 1:
        opening, header = opening[1:], replace(header, line=0)
    records = as_records(chain(opening, rows), header, is_ragged=True)
    return in_job_order(in_tables(records), header.fields)


def read(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    blocks = utf8_blocks(stream, reading.encoding)
    first = next(blocks, b"")
    is_array = _ARRAY_START.match(first)
    items = (array_items if is_array else _line_items)(chain([first], blocks))
    opening = _opening(items)
    if is_array and opening and isinstance(opening[0].value, list | str):
        return _table_of_lists(chain(opening, items), reading)
    header, names = _judge(opening, reading)
    records = _records(chain(opening, items), header, names, reading)
    return in_job_order(in_tables(records), header.fields if header else None)
