"""JSON Lines: flat objects, or Hugging Face's {"translation": {...}}."""

import json
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from seqcore.text.filters import Reason
from seqmill.sources.columns import Finder
from seqmill.sources.records import Reading, Record, as_text, as_words, in_tables
from seqmill.sources.text import FormatError, text_lines

_LINES_TO_JUDGE_BY = 100
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for no value.


def _fields(line: str) -> dict[str, Any] | None:
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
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


def _require_mostly_objects(broken: list[int], count: int) -> None:
    if len(broken) > count / 2:
        raise FormatError(
            broken[0],
            "most lines are not JSON objects with text for each side. Write one object per line, "
            "such as with jq -c '.[]', or set the source's `format`.",
        )


def _records(stream: IO[bytes], reading: Reading) -> Iterator[Record]:
    finder, count = Finder(reading), 0
    broken: list[int] = []
    for number, line in enumerate(text_lines(stream, reading.encoding), start=1):
        if not line.strip():
            continue
        count += 1
        values: list[Any] = [[]]
        if (fields := _fields(line)) is not None:
            found = list(fields.values())
            values = [None if at is None else found[at] for at in finder.places((*fields,), number)]
            if reading.is_tagged:
                values = [as_words(each) if isinstance(each, list) else each for each in values]
        if any(isinstance(value, list | dict) for value in values):
            broken += [number] * (count <= _LINES_TO_JUDGE_BY)
            texts = [line, *[""] * (len(reading.languages) - 1)]
            yield Record(number, number, texts, Reason.MALFORMED)
        else:
            *texts, score = map(as_text, values)
            yield Record(number, number, texts, score=score)
        if count == _LINES_TO_JUDGE_BY:
            _require_mostly_objects(broken, count)
    _require_mostly_objects(broken, count)
    finder.require_all_seen()


def read(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    return in_tables(_records(stream, reading))
