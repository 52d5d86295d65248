"""Choosing a file's format and read options, from its name and its source's keys."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from seqcore.base.errors import ConfigError, InputError
from seqcore.tasks.spec import TAGS
from seqcore.text.languages import closeness
from seqmill.base.addresses import is_url, local_path
from seqmill.config.data import Source, has_labels
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.files.location import Location
from seqmill.sources.formats import format_of, keys_of, suffix_of
from seqmill.sources.scanning.file_languages import aligned_languages, check_names_agree

_AS_TEXT = "Save its text as plain lines."
# Formats that seqmill does not read: what a message calls each, the fix, and its suffixes.
_UNSUPPORTED = (
    ("subtitles", "Align them by their times, and save the pairs as TSV.",
     "srt vtt ass ssa sbv ttml dfxp smi"),
    ("a term base", "Export it as CSV.", "tbx sdltb"),
    ("a translation tool's own file", "Export it as TMX or XLIFF.",
     "sdltm sdlppx sdlrpx ttx txml tmw mqxlz xlz"),
    ("a web page", _AS_TEXT, "html htm xhtml mhtml"),
    ("a document", _AS_TEXT, "rtf odt odp doc docx ppt pptx pdf epub idml pages"),
    ("a compiled catalogue", "Turn it into .po with msgunfmt.", "mo gmo"),
    ("a catalogue with no translations", "Name the .po file.", "pot"),
    ("a file of keys and strings", "Convert it to XLIFF or CSV.",
     "properties strings stringsdict xcstrings resx resw arb ftl yaml yml qm"),
    ("a spreadsheet", "Save it as .xlsx or CSV.", "xls xlsb ods numbers"),
    ("a binary table", "Save it as Parquet or CSV.", "sqlite sqlite3 pkl pickle npy npz orc avro"),
    ("an archive", "Unpack it.", "tar tgz tbz2 txz 7z rar lz4 lzma"),
)  # fmt: skip
_DATASETS_KEYS = ("subset", "split", "revision")
_FORMAT_KEYS = ("columns", "score_column", "separator", "sheet", "encoding", "undecodable")


def unsupported_kind(suffix: str) -> str | None:
    return next((what for what, _, suffixes in _UNSUPPORTED if suffix in suffixes.split()), None)


def check_supported(location: Location, languages: Sequence[str]) -> None:
    suffix = suffix_of(location.name).removeprefix(".")
    for what, fix, suffixes in _UNSUPPORTED:
        # Some suffixes are language codes too, such as "mo".
        if suffix in suffixes.split() and suffix not in map(str.casefold, languages):
            raise InputError(
                f"{location}: .{suffix} is {what}, which seqmill does not read. {fix} If it is "
                "something else, set the source's `format`."
            )


def order_by_names(group: Sequence[Location], languages: Sequence[str]) -> tuple[int, ...] | None:
    """Return which of two files, named like a.en and a.de, holds each language, if names tell."""
    if len(group) != 2 or len(languages) != 2:
        return None
    first, second = (
        {suffix_of(each.name)[1:], *re.split(r"[._-]", each.name.lower())} for each in group
    )
    suffixes = [{suffix_of(each.name)[1:]} for each in group]
    for words_by_file in (suffixes, (first - second, second - first)):
        for order in ((0, 1), (1, 0)):
            if all(
                any(closeness(language, word) for word in words_by_file[file] if word)
                for language, file in zip(languages, order, strict=True)
            ):
                return order
    return None


def _choose_format(
    source: Source, group: Sequence[Location], sides: tuple[str, ...], key: str
) -> str:
    stated = None if source.format == "datasets" else source.format
    if not stated:
        for location in group:
            check_supported(location, sides)
    by_name = ("tsv" if suffix_of(each.name) == ".tsv" else format_of(each.name) for each in group)
    format_name: str | None = stated or next((each for each in by_name if each), None)
    if len(group) > 1 and format_name != "sgml":
        if format_name and format_name != "text":
            raise ConfigError(
                f"{key}.path",
                f"lists {format_name} files as one per language. Give each its own source, or set "
                'format = "text".',
            )
        return "text"
    if sides[-1] == TAGS and not stated and format_name in (None, "tsv"):
        return "tagged"
    if format_name == "sgml" and len(group) != len(sides):
        raise ConfigError(f"{key}.path", "is SGML, which needs a list with one file per language")
    needs_columns = len(sides) > 1 or source.columns or source.score_column
    return format_name or ("tsv" if needs_columns else "text")


def read_options(
    source: Source, group: Sequence[Location], job_sides: tuple[str, ...], lines: int, key: str
) -> ReadOptions:
    sides, is_open = source.sides(job_sides), source.is_open(job_sides)
    if is_open and len(group) > 1:
        in_archive = tuple(filter(None, (each.language for each in group)))
        sides, is_open = in_archive or aligned_languages(group, sides, key), False
    format_name = _choose_format(source, group, sides, key)
    if len(group) > 1 and source.columns and {*source.columns} != {*range(1, len(group) + 1)}:
        raise ConfigError(f"{key}.columns", "must number the files, as in [1, 2], or be left out")
    if not source.columns and order_by_names(group, sides) == (1, 0):
        raise ConfigError(
            f"{key}.path",
            f"must list its files in the order {list(sides)}. If their names mislead, set "
            "columns = [1, 2].",
        )
    has_choice = len(job_sides) > 2 and not has_labels(job_sides)
    if has_choice and len(group) > 1 and not (source.columns or group[0].language):
        check_names_agree(group, sides, job_sides, key)
    table_keys = source.columns, source.score_column, source.separator, source.sheet
    return ReadOptions(format_name, source.encoding, lines, sides, *table_keys, is_open)


def check_keys(source: Source, root: str, formats: Collection[str], key: str) -> None:
    """Refuse a key that applies to none of the source's files."""
    path, defaults = source.paths[0], Source(path=source.path)
    is_folder = not is_url(path) and (Path(root) / local_path(path)).is_dir()
    is_dataset = source.format == "datasets" or is_folder
    applicable = {name for format_name in formats for name in keys_of(format_name)}
    if is_dataset:
        applicable.update(_DATASETS_KEYS)
    elif not (format_of(path) or suffix_of(path) in (".tsv", ".txt")):
        applicable.add("member")
    for name in (*_DATASETS_KEYS, "member", *_FORMAT_KEYS):
        if name not in applicable and getattr(source, name) != getattr(defaults, name):
            use = 'format = "datasets"' if name in _DATASETS_KEYS else "a zip archive"
            fix = "check its `format`" if name in _FORMAT_KEYS else f"use it with {use}"
            raise ConfigError(
                f"{key}.{name}",
                f"does not apply to {' or '.join(sorted(formats))}. Remove it, or {fix}.",
            )
