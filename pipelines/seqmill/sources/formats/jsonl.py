"""JSON Lines and JSON arrays: flat objects, or Hugging Face's {"translation": {...}}."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from seqmill.sources.base.interface import (
    CorpusRecord,
    FormatError,
    ReadOptions,
    as_text,
    as_words,
    without_surrogates,
)
from seqmill.sources.base.lines import lines_of, utf8_blocks
from seqmill.sources.columns.by_name import ColumnNamesError, SideFinder, find_sides
from seqmill.sources.columns.names import parse_name
from seqmill.sources.columns.sample import SAMPLE_ROWS, TableSample
from seqmill.sources.columns.table_layout import TableLayout, find_layout, layout_of_records
from seqmill.sources.formats.json_array import DECODER, JsonItem, array_items
from seqmill.sources.formats.table_rows import (
    as_records,
    as_tables,
    peek_sample,
    take_opening,
    under_names,
)

_Records = list[tuple[int, dict[str, str]]]  # Each with its line.
_ARRAY_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[")


def _line_items(blocks: Iterator[bytes]) -> Iterator[JsonItem]:
    for number, line in enumerate(lines_of(blocks), start=1):
        if line.strip():
            try:
                value = DECODER.decode(line)
            except (ValueError, RecursionError):
                value = None
            yield JsonItem(number, number, value, line)


def _flat_fields(record: Any) -> dict[str, Any] | None:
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


def _sample_cell(value: Any) -> str:
    is_one_value = not isinstance(value, list | dict)
    return without_surrogates(as_text(value)) if is_one_value else "(not one value)"


def _sample_of(opening: Sequence[JsonItem]) -> tuple[_Records, list[str]]:
    """Return the first objects with their lines, and all of their keys."""
    objects = ((item.line, _flat_fields(item.value)) for item in opening)
    records = [(n, {k: _sample_cell(v) for k, v in each.items()}) for n, each in objects if each]
    return records, list(dict.fromkeys(name for _, fields in records for name in fields))


def _misnamed_keys(records: _Records, names: list[str], options: ReadOptions) -> set[str]:
    """Return the keys that only look like one of many languages, such as `id`."""
    rows = [(line, [fields.get(name, "") for name in names]) for line, fields in records]
    sample = TableSample(rows, options, names)
    return {name for column, name in enumerate(names) if sample.is_misnamed(column)}


def _shared_layout(
    records: _Records, names: list[str], options: ReadOptions, misnamed: Collection[str]
) -> TableLayout | None:
    """Return the layout of all objects, or None if each needs its own match."""
    # Keys may differ from object to object, as in a file of several language pairs.
    are_alike = len({frozenset(fields) for _, fields in records}) == 1
    has_languages = any(parse_name(name, options.languages).language for name in names)
    if options.is_open and records:
        columns = find_sides([x for x in names if x not in misnamed], options, records[0][0])
        if count := sum(each is not None for each in columns):
            if count > 1:
                layout_of_records(records, names, options)  # It refuses what a table may not have.
            return None  # A later object may bring another language.
    try:
        return layout_of_records(records, names, options) if records else None
    except ColumnNamesError:
        if options.columns or (has_languages and not are_alike):
            return None
        if has_languages and None in find_sides(names, options, records[0][0]):
            return None
        raise


def _require_mostly_objects(broken: list[int], count: int) -> None:
    if len(broken) > count / 2:
        raise FormatError(
            broken[0],
            "most records are not JSON objects with text for each side. Write one object per line "
            "or one array of them, or set the source's `format`.",
        )


def _check_no_new_language_field(keys: Iterable[str], line: int, options: ReadOptions) -> None:
    for key in keys:
        name = parse_name(key, options.languages)
        if name.is_language_field and name.side_of_language is not None:
            raise FormatError(
                line,
                f'"{key}" states a language, and the first {SAMPLE_ROWS} objects lack it. Add it '
                "to all, or set the source's `columns` to read every object as it is.",
            )


def _records(
    items: Iterable[JsonItem],
    layout: TableLayout | None,
    names: list[str],
    options: ReadOptions,
    misnamed: Collection[str],
) -> Iterator[CorpusRecord]:
    finder, count = SideFinder(options, misnamed), 0
    broken: list[int] = []
    keys = [names[col] for col in layout.picked] if layout else []
    score_key = names[layout.score] if layout and layout.score is not None else None
    sides = set(keys[: len(layout.sides)] if layout else ())
    width = len(keys) or len(options.languages)
    is_stated = options.columns or any(parse_name(key, options.languages).language for key in sides)
    known = set(names)
    for count, item in enumerate(items, start=1):
        values: list[Any] = [[]]  # An item that is not an object is malformed, as a list is.
        if (fields := _flat_fields(item.value)) is not None:
            if layout and not is_stated and not fields.keys() <= known:
                _check_no_new_language_field(fields.keys() - known, item.line, options)
            values = [*map(fields.get, keys), None if score_key is None else fields.get(score_key)]
            if not layout or not sides <= fields.keys():
                # Match this object by its own keys, and keep any language fields.
                indexes, row = finder.find((*fields,), item.line), list(fields.values())
                if not layout or (None not in indexes[:-1] and not options.is_open):
                    *matched, score = (None if col is None else row[col] for col in indexes)
                    values = [*matched, *values[len(matched) : len(keys)], score]
            if options.is_tagged:
                values = [as_words(each) if isinstance(each, list) else each for each in values]
        if any(isinstance(value, list | dict) for value in values):
            if count <= SAMPLE_ROWS:
                broken.append(item.line)
            yield CorpusRecord.malformed(item.line, item.last_line, item.text, width)
        else:
            *texts, score = map(as_text, values)
            yield CorpusRecord(item.line, item.last_line, texts, score=score)
        if count == SAMPLE_ROWS:
            _require_mostly_objects(broken, count)
    _require_mostly_objects(broken, count)
    if not layout:
        finder.require_all_seen()


def _list_cells(item: JsonItem) -> list[str]:
    values = item.value if isinstance(item.value, list) else [item.value]
    if any(isinstance(each, list | dict) for each in values):
        raise FormatError(item.line, "the item is not a list of texts. Mend or delete it.")
    return list(map(as_text, values))


def _table_of_lists(items: Iterable[JsonItem], options: ReadOptions) -> Iterator[pa.Table]:
    """Read an array of pairs, or of texts, as a table. Its rows may all be on one line."""
    sample, rows = peek_sample((item.line, item.last_line, _list_cells(item)) for item in items)
    layout = find_layout(sample, options, expects_header=True)
    if layout.line and [line for line, _ in sample].count(layout.line) > 1:
        # Data shares the header's line, so skip the header by position and not by line.
        rows, layout = islice(rows, 1, None), replace(layout, line=0)
    return as_tables(as_records(rows, layout, is_ragged=True), layout)


def _open(stream: IO[bytes], encoding: str) -> tuple[list[JsonItem], Iterator[JsonItem], bool]:
    """Return the first items, the rest, and whether they are lists or texts and not objects."""
    blocks = utf8_blocks(stream, encoding)
    first = next(blocks, b"")
    is_array = _ARRAY_START.match(first)
    items = (array_items if is_array else _line_items)(chain([first], blocks))
    opening = take_opening(items, lambda item: len(item.text))
    return opening, items, bool(is_array and opening and isinstance(opening[0].value, list | str))


def cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    opening, items, are_lists = _open(stream, options.encoding)
    if are_lists:
        return map(_list_cells, chain(opening, items))
    objects = filter(None, (_flat_fields(item.value) for item in chain(opening, items)))
    return under_names({key: _sample_cell(x) for key, x in each.items()} for each in objects)


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    opening, items, are_lists = _open(stream, options.encoding)
    if are_lists:
        return _table_of_lists(chain(opening, items), options)
    records, names = _sample_of(opening)
    misnamed = _misnamed_keys(records, names, options) if options.is_open else set()
    layout = _shared_layout(records, names, options, misnamed)
    return as_tables(_records(chain(opening, items), layout, names, options, misnamed), layout)
