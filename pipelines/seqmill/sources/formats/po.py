"""gettext catalogues. A plural entry gives a pair for its singular and one for its plural."""

import gettext
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import polib

from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import CorpusRecord, FormatError, ReadOptions
from seqmill.sources.base.lines import is_utf8, line_batches, utf8_blocks
from seqmill.sources.columns.by_name import in_order, mismatch_error, side_order

MAX_CATALOGUE_BYTES = 64 << 20  # polib holds a whole catalogue in memory.
_MANY = 5  # This count gives the plain plural, also in languages with forms for two or a few.

_STRING_LINE = re.compile(r'(?:#~\s*)?(?:msg\w+(?:\[\d+\])?\s*)?(".*)')
_WHOLE_STRING = re.compile(r'"(?:[^\\]|\\.)*"')


def _truncated_error(line: int) -> FormatError:
    return FormatError(
        line, "the file ends inside an entry. Fetch the whole file again, or remove that entry."
    )


def _check_entries_end(lines: Iterable[str]) -> None:
    """Refuse a string with no closing quote, or an entry with no msgstr, which polib accepts."""
    unfinished = unclosed = 0  # The line of an entry with no msgstr yet, and of an open string.
    for number, line in enumerate(map(str.strip, lines), start=1):
        if unclosed and line:
            raise FormatError(unclosed, "the line does not end with its closing quote. Mend it.")
        if (string := _STRING_LINE.fullmatch(line)) and not _WHOLE_STRING.fullmatch(string[1]):
            unclosed = number
        keyword = line.removeprefix("#~").lstrip()
        if keyword.startswith("msgstr"):
            unfinished = 0 if string else number
        elif keyword.startswith(("msg", "#:", "#,", "#.", "#|")):
            unfinished = unfinished or number
    if unclosed or unfinished:
        raise _truncated_error(unclosed or unfinished)


def _check_last_plural(catalogue: polib.POFile, plural_forms: str) -> None:
    """Refuse a truncated last entry, with fewer plural forms than the header and all others."""
    counts = [len(entry.msgstr_plural) for entry in catalogue if entry.msgid_plural]
    if counts and catalogue[-1].msgid_plural:
        stated = map(int, re.findall(r"nplurals\s*=\s*(\d{1,3})", plural_forms))
        if counts[-1] < min([*counts[:-1], *stated], default=0):
            raise _truncated_error(catalogue[-1].linenum)


def parse_catalogue(stream: IO[bytes], encoding: str) -> tuple[polib.POFile, int]:
    """Return the catalogue, and its number of lines."""
    lines = 0
    with tempfile.NamedTemporaryFile() as copy:
        for batch in line_batches(utf8_blocks(stream, encoding)):
            copy.write(batch.replace(b"\r\n", b"\n").replace(b"\r", b" "))
            lines += batch.count(b"\n")
            if copy.tell() > MAX_CATALOGUE_BYTES:
                limit = MAX_CATALOGUE_BYTES >> 20
                raise FormatError(lines, f"the catalogue is over {limit} MiB. Split it.")
        copy.flush()
        charset = polib.detect_encoding(copy.name) if is_utf8(encoding) else "utf-8"
        with Path(copy.name).open(encoding=charset, errors="replace", newline="\n") as text:
            _check_entries_end(text)
        try:
            return polib.pofile(copy.name, encoding=charset), lines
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


def header_fields(catalogue: polib.POFile) -> dict[str, str]:
    return {key.casefold(): value for key, value in catalogue.metadata.items()}


def stated_languages(header: Mapping[str, str]) -> tuple[str | None, str | None]:
    return header.get("x-source-language") or None, header.get("language") or None


def _pairs(entry: polib.POEntry, form_for: Callable[[int], int]) -> list[tuple[str, str]]:
    if not entry.msgid_plural:
        return [(entry.msgid, entry.msgstr)]
    sources = {form_for(_MANY): entry.msgid_plural, form_for(1): entry.msgid}
    return [(text, entry.msgstr_plural.get(form, "")) for form, text in reversed(sources.items())]


def plural_rule(header: str) -> Callable[[int], int]:
    formula = re.search(r"\bplural\s*=([^;]+)", header)
    try:
        rule: Callable[[int], int] = gettext.c2py(formula[1] if formula else "")
        rule(1), rule(_MANY)
    except (ValueError, ArithmeticError):  # A template's header has no rule yet.
        return lambda count: int(count != 1)
    return rule


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[CorpusRecord]:
    catalogue, lines = parse_catalogue(stream, options.encoding)
    stated = stated_languages(header := header_fields(catalogue))
    if not (order := side_order(*stated, options.wanted_columns)):
        raise mismatch_error(1, list(filter(None, stated)), options)
    _check_last_plural(catalogue, header.get("plural-forms", ""))
    form_for = plural_rule(header.get("plural-forms", ""))
    starts = [max(entry.linenum or 1, 1) for entry in catalogue] + [lines + 1]
    for entry, line, following in zip(catalogue, starts, starts[1:], strict=False):
        for pair in _pairs(entry, form_for):
            faults = {
                Reason.OBSOLETE: entry.obsolete,
                Reason.FUZZY: entry.fuzzy,
                Reason.EMPTY: not all(map(str.strip, pair)),
            }
            reason = next((each for each, holds in faults.items() if holds), Reason.KEPT)
            texts = in_order(pair, order)
            yield CorpusRecord(line, max(line, following - 1), texts, reason)


def cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    catalogue, _ = parse_catalogue(stream, options.encoding)
    source, target = stated_languages(header_fields(catalogue))
    yield source or "source", target or "target"
    yield from (_pairs(entry, plural_rule(""))[0] for entry in catalogue.translated_entries())
