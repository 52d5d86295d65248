"""gettext catalogues. A plural entry gives a pair for its singular and one for its plural."""

import gettext
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import polib
import pyarrow as pa

from seqcore.text.filters import Reason
from seqmill.sources.columns import mismatch, order_of
from seqmill.sources.records import Reading, Record, in_tables
from seqmill.sources.text import FormatError, is_utf8, pieces, utf8_blocks

MAX_CATALOGUE_BYTES = 64 << 20  # It is parsed whole.
_MANY = 5  # Languages with a dual or a form for a few have their plain plural here.


def _parse(stream: IO[bytes], encoding: str) -> tuple[Any, int]:
    """Return the catalogue, and its number of lines."""
    lines = 0
    with tempfile.NamedTemporaryFile() as copy:
        for piece in pieces(utf8_blocks(stream, encoding), 256):
            copy.write(piece.replace(b"\r\n", b"\n").replace(b"\r", b" "))
            lines += piece.count(b"\n")
            if copy.tell() > MAX_CATALOGUE_BYTES:
                limit = MAX_CATALOGUE_BYTES >> 20
                raise FormatError(lines, f"the catalogue is over {limit} MiB. Split it.")
        copy.flush()
        try:
            return polib.pofile(
                copy.name, **({} if is_utf8(encoding) else {"encoding": "utf-8"})
            ), lines
        except UnicodeDecodeError as error:
            copy.seek(0)
            fits = (
                each.decode(error.encoding, "ignore").encode(error.encoding) == each
                for each in copy
            )
            line = next((n for n, ok in enumerate(fits, start=1) if not ok), 1)
            problem = "the bytes do not fit the header's charset. Set the source's `encoding`."
            raise FormatError(line, problem) from None
        except OSError as error:
            where = re.search(r"\(line (\d+)\)", str(error))
            problem = "this is not gettext's syntax. `msgfmt --check` says what to mend."
            raise FormatError(int(where[1]) if where else 1, problem) from None


def _pairs(entry: Any, form_for: Callable[[int], int]) -> list[tuple[str, str]]:
    if not entry.msgid_plural:
        return [(entry.msgid, entry.msgstr)]
    sources = {form_for(_MANY): entry.msgid_plural, form_for(1): entry.msgid}
    return [(text, entry.msgstr_plural.get(form, "")) for form, text in reversed(sources.items())]


def _plural_rule(header: str) -> Callable[[int], int]:
    found = re.search(r"\bplural\s*=([^;]+)", header)
    try:
        rule: Callable[[int], int] = gettext.c2py(found[1] if found else "")
        rule(1), rule(_MANY)
    except (ValueError, ArithmeticError):  # A template's header has no rule yet.
        return lambda count: int(count != 1)
    return rule


def _records(catalogue: Any, lines: int, reading: Reading) -> Iterator[Record]:
    header = {key.casefold(): value for key, value in catalogue.metadata.items()}
    stated = header.get("x-source-language"), header.get("language")
    if not (order := order_of(*stated, reading)):
        raise mismatch(1, list(filter(None, stated)), reading)
    form_for = _plural_rule(header.get("plural-forms", ""))
    starts = [max(entry.linenum or 1, 1) for entry in catalogue] + [lines + 1]
    for entry, line, following in zip(catalogue, starts, starts[1:], strict=False):
        for pair in _pairs(entry, form_for):
            faults = {
                Reason.OBSOLETE: entry.obsolete,
                Reason.FUZZY: entry.fuzzy,
                Reason.EMPTY: not all(map(str.strip, pair)),
            }
            reason = next((each for each, holds in faults.items() if holds), Reason.KEPT)
            yield Record(line, max(line, following - 1), [pair[place] for place in order], reason)


def read(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    return in_tables(_records(*_parse(stream, reading.encoding), reading))
