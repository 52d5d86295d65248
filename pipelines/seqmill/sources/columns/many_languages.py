"""Finding which of a job's many languages a file has, by the names of its columns or its tags."""

from collections.abc import Sequence
from dataclasses import replace

from seqcore.text.columns import Words, text_array
from seqmill.sources.base.interface import FormatError, ReadOptions
from seqmill.sources.columns.by_name import OPENING_ROWS, ColumnNamesError, find_languages
from seqmill.sources.columns.cell_kinds import CellKind
from seqmill.sources.columns.sample import SampleRow, TableSample


def _with_only(options: ReadOptions, languages: Sequence[str]) -> ReadOptions:
    return replace(options, languages=tuple(languages), is_open=False, among=options.languages)


def _check_no_unnamed_side(sample: TableSample) -> None:
    """Refuse a column of text such as `Source` beside `German`, which would be lost unread."""
    for column in range(len(sample.names)):
        name = sample.name(column)
        is_side = name.side is not None and name.may_be_a_side and not name.language
        if is_side and sample.kind(column) == CellKind.TEXT:
            raise FormatError(
                sample.line,
                f"the column {sample.names[column]!r} names no language. Give the source's "
                "`languages`, and the column of each in `columns`.",
            )


def _check_no_misspelt_language(sample: TableSample, found: Sequence[str]) -> None:
    """Refuse a column such as `frz` whose text is in a language that the file seems to lack."""
    if not (lacking := [each for each in sample.languages if each not in found]):
        return
    for column in range(len(sample.names)):
        name = sample.name(column)
        is_known = name.language or name.is_usual or name.is_metadata
        if is_known or sample.kind(column) != CellKind.TEXT:
            continue
        from seqcore.text.filters.language_id import other_language_of  # Slow to import.

        if language := other_language_of(sample.cells(column), found[0], lacking):
            raise FormatError(
                sample.line,
                f"the column {sample.names[column]!r} names no language, and reads as {language}. "
                f"Rename it to {language}, or give the source's `languages` to leave it out.",
            )


def narrowed_by_names(sample: TableSample) -> ReadOptions | None:
    """Return the options for just the languages that the sample's names give, if two or more."""
    options = sample.options
    columns = find_languages(sample.names, options, sample.line)
    by_language = zip(options.languages, columns, strict=True)
    found = [each for each, col in by_language if col is not None and not sample.is_misnamed(col)]
    if len(found) < 2:
        return None
    _check_no_unnamed_side(sample)
    _check_no_misspelt_language(sample, found)
    return _with_only(options, found)


def as_stated_by_rows(options: ReadOptions) -> ReadOptions:
    """Return the options for two texts whose languages each row must state."""
    return replace(_with_only(options, options.languages[:2]), rows_state_languages=True)


def _has_a_column_for_each(sample: TableSample) -> bool:
    """Say whether the columns of text are the job's languages, in their order."""
    from seqcore.text.filters.language_id import has_wrong_language  # Slow to import.

    texts = sample.of_kind(sample.columns, CellKind.TEXT, CellKind.WORD)
    if len(texts) != len(sample.languages) or any(map(sample.is_numbering, texts)):
        return False
    sides = (Words.split(text_array(sample.cells(col))) for col in texts)
    pairs = zip(sides, sample.languages, strict=True)
    return all(has_wrong_language([side], [language]).mean() < 0.25 for side, language in pairs)


def narrowed(rows: Sequence[SampleRow], options: ReadOptions) -> ReadOptions:
    """Return the options for just those of the job's languages that the table has."""
    if not options.is_open:
        return options
    fault = None
    for index, (line, cells) in enumerate(rows[:OPENING_ROWS]):
        try:
            if found := narrowed_by_names(TableSample(rows[index + 1 :], options, cells, line)):
                return found
        except ColumnNamesError as error:
            # A later row may be data, such as "English" beside "Englisch".
            fault = fault or (error if index == 0 else None)
    if fault:
        raise fault
    if not rows or _has_a_column_for_each(TableSample(rows, options)):
        return _with_only(options, options.languages)
    return as_stated_by_rows(options)
