"""Lays out a first job as TOML, with comments that say what was found and why each value is so."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePath

import tomli_w

from seqcore.text.directions import in_words
from seqmill.base.json_values import JsonDict
from seqmill.sources.formats import suffix_of
from seqmill.workflows.init.job_sources import TABLE_FORMATS, DraftSource
from seqmill.workflows.init.sizing import two_digits

NamedGlobs = Mapping[str, set[Path]]

_WIDTH = 100
_FEWEST_IN_A_GLOB = 3
_FORMAT_TITLES = {
    "text": "Plain text",
    "po": "gettext",
    "jsonl": "JSON",
    "parquet": "Parquet",
    "arrow": "Arrow",
    "conllu": "CoNLL-U",
    "tagged": "Tagged words",
    "labelled": "Labelled lines",
}


@dataclass(frozen=True)
class Table:
    name: str
    comment: str
    keys: Mapping[str, object]
    is_commented_out: bool = False


def toml_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {toml_value(each)}' for key, each in value.items())} }}"
    return tomli_w.dumps({"_": value}).removeprefix("_ = ").strip()


def comment(text: str, indent: str = "") -> list[str]:
    """A file's name or a cell may hold line breaks and controls, which would end a comment."""
    plain = "".join(each if each.isprintable() else " " for each in text)
    prefix = f"{indent}# "
    return textwrap.wrap(
        plain, _WIDTH, initial_indent=prefix, subsequent_indent=prefix, break_long_words=False
    )


def count_of(rows: int, is_estimate: bool) -> str:
    is_rounded = is_estimate and rows > 99
    amount = f"about {two_digits(rows):,}" if is_rounded else f"{rows:,}"
    return f"{amount} {'row' if rows == 1 else 'rows'}"


def describe_directions(directions: Sequence[Sequence[str]]) -> str:
    few = [tuple(each) for each in directions[:5]]
    return in_words(few) if len(few) == len(directions) else f"{len(directions)} directions"


def _description(sources: Sequence[DraftSource]) -> str:
    corpus, file = sources[0].corpus, sources[0].corpus.files[0]
    is_estimate = any(each.corpus.files[0].is_estimate for each in sources)
    rows = count_of(sum(each.corpus.rows for each in sources), is_estimate)
    title = _FORMAT_TITLES.get(file.format, file.format.upper())
    files = f" in {len(sources)} files" * (len(sources) > 1)
    has_columns = file.format in TABLE_FORMATS
    sides = [
        language + (f" in column {toml_value(x.name or x.number)}" if has_columns else "")
        for language, x in sources[0].columns[:4]
    ]
    sides += ["and more"] * (len(sources[0].columns) > len(sides))
    if corpus.contents.row_languages:
        return f"{title}, {rows}{files}, which state their own languages."
    is_guess = not all(column.is_stated for _, column in sources[0].columns)
    doubt = " Check the languages, which are a guess." * is_guess
    return f"{title}, {rows}{files}: {', '.join(sides)}.{doubt}"


def _glob_of(source: DraftSource, folder: Path, named: NamedGlobs) -> JsonDict:
    """Return the source's keys with a glob for its file: the user's own, or one for its suffix."""
    path = source.keys["path"]
    if not isinstance(path, str) or source.problem or "://" in path or "member" in source.keys:
        return source.keys
    suffix = suffix_of(path)
    ending = path[path.lower().rindex(suffix) :] if suffix else ""
    own = (pattern for pattern, files in named.items() if folder / path in files)
    return source.keys | {"path": next(own, str(PurePath(path).with_name(f"*{ending}")))}


def _stands_for(
    path: object, sources: Sequence[DraftSource], folder: Path, named: NamedGlobs
) -> bool:
    """A glob stands for files if it matches just those, and the user typed it or they are many."""
    if not isinstance(path, str):
        return False
    files, pattern = {folder / each.keys["path"] for each in sources}, folder / path
    if path in named:
        return named[path] == files
    is_worth_it = len(files) >= _FEWEST_IN_A_GLOB and "[" not in str(pattern)
    return is_worth_it and set(pattern.parent.glob(pattern.name)) == files


def _entries(
    sources: Sequence[DraftSource], folder: Path, named: NamedGlobs
) -> Iterator[tuple[JsonDict, list[DraftSource]]]:
    """Yield each entry's keys and sources."""
    for keys, alike in groupby(sources, lambda each: _glob_of(each, folder, named)):
        own = list(alike)
        if _stands_for(keys["path"], own, folder, named):
            yield keys, own
        else:
            yield from ((each.keys, [each]) for each in own)


def _source_list(
    split: str, sources: Sequence[DraftSource], folder: Path, named: NamedGlobs
) -> Iterator[str]:
    yield f"{split} = ["
    for keys, own in _entries(sources, folder, named):
        source = own[0]
        if source.is_used:
            yield from comment(_description(own), "  ")
        if source.problem:
            yield from comment(
                f"{'Warning' if source.is_used else 'Left out'}: {source.problem}", "  "
            )
        yield f"  {'' if source.is_used else '# '}{toml_value(keys)},"
    yield "]"


def _table(table: Table) -> Iterator[str]:
    prefix = "# " * table.is_commented_out
    yield from ("", *comment(table.comment))
    yield from [f"{prefix}[{table.name}]"] * bool(table.name)
    yield from (f"{prefix}{key} = {toml_value(value)}" for key, value in table.keys.items())


def job_text(
    top: Table,
    splits: Mapping[str, Sequence[DraftSource]],
    tables: Sequence[Table],
    folder: Path,
    named: NamedGlobs,
) -> str:
    """`tables` starts with [data], to which the lists of sources are added."""
    data, *others = tables
    lines = [*_table(top), *_table(data)]
    for split, own in splits.items():
        lines += _source_list(split, own, folder, named)
    return "\n".join([*lines, *(line for each in others for line in _table(each))]).lstrip() + "\n"
