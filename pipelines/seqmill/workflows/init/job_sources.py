"""Decides a job's task and languages from its corpora, and writes each corpus as a source."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqcore.base.errors import InputError
from seqcore.tasks import TASKS
from seqcore.text.languages import base_code, best_fits, parse, script_codes
from seqmill.base.json_values import JsonDict
from seqmill.config.data import DataConfig, Source
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.chunks import scan_sources
from seqmill.sources.formats import READERS, format_of, keys_of
from seqmill.store import open_store
from seqmill.workflows.init.columns import FoundCorpus, TextColumn

_TAGGED_FORMATS = ("conllu", "tagged")
TABLE_FORMATS = ("tsv", "csv", "xlsx", "jsonl", "parquet", "arrow")
_MOST_BYTES_TRIED = 32 << 20  # A larger file is first read in full by the job itself.


def _task_of(corpus: FoundCorpus) -> str:
    if corpus.files[0].format in _TAGGED_FORMATS:
        return "tag"
    if len(set(corpus.languages)) == 1 and corpus.contents.label:
        return "classify"
    return "translate" if len(corpus.languages) > 1 else "lm"


def choose_task(corpora: Sequence[FoundCorpus], languages: Sequence[str] | None) -> str:
    """Files with pairs outweigh those in one language, which a translator cannot use alone."""
    tasks = [_task_of(each) for each in corpora]
    has_pairs = "translate" in tasks or len(set(languages or ())) > 1
    return "translate" if has_pairs else Counter(tasks).most_common(1)[0][0]


def _job_tag(tag: str, beside: Sequence[str]) -> str:
    """Drop a region, so that en-US and en-GB files join, unless that would lose a distinction."""
    base = base_code(tag)
    has_sibling = len({parse(each) for each in beside if base_code(each) == base}) > 1
    is_plain = script_codes(tag)[:1] == script_codes(base)[:1] and not has_sibling
    return base if is_plain else str(parse(tag) or tag)


def choose_languages(corpora: Sequence[FoundCorpus], task: str) -> list[str]:
    """Return the languages of the task's corpora, with the most usual source language first."""
    by_corpus = []
    for corpus in (each for each in corpora if _task_of(each) == task):
        if None not in corpus.languages:
            tags = list(map(str, corpus.languages))
            by_corpus.append([_job_tag(tag, tags) for tag in tags])
    if not by_corpus:
        example = "en,de" if task == "translate" else "en"
        raise InputError(
            f"The language of {corpora[0].shown} is not clear from its name or its text. Give it, "
            f"as in --languages {example}."
        )
    if task != "translate" or all(len(set(each)) == 1 for each in by_corpus):
        return list(Counter(map(tuple, by_corpus)).most_common(1)[0][0])
    sources = [tag for tag, _ in Counter(each[0] for each in by_corpus).most_common()]
    return list(dict.fromkeys([*sources, *(tag for each in by_corpus for tag in each)]))


@dataclass(frozen=True)
class DraftSource:
    corpus: FoundCorpus
    columns: Sequence[tuple[str, TextColumn]]  # Each language that is read, in the job's order.
    keys: JsonDict
    problem: str | None = None  # What the user must fix or check, or why it is not used.
    is_used: bool = True

    @property
    def languages(self) -> list[str]:
        return [language for language, _ in self.columns]


def _matched(corpus: FoundCorpus, languages: Sequence[str]) -> list[tuple[str, TextColumn]]:
    """Give each language its column. A column whose language is a guess may take a leftover."""
    texts = list(corpus.contents.texts)
    if stated := corpus.contents.row_languages:
        return [(each, texts[0]) for each in languages if best_fits(each, stated)]
    found: dict[int, TextColumn] = {}
    for place, language in enumerate(languages):
        if fits := best_fits(language, [each.language or "" for each in texts]):
            found[place] = texts.pop(fits[0])
    left = [place for place in range(len(languages)) if place not in found]
    unsure = [each for each in texts if not each.is_stated]
    # An identifier knows few small languages, so a second side is as the user says.
    if len(left) == len(unsure) and (found or all(each.language is None for each in unsure)):
        found |= zip(left, unsure, strict=True)
    return [(languages[place], found[place]) for place in sorted(found)]


def _path_keys(corpus: FoundCorpus, columns: Sequence[TextColumn], folder: Path) -> JsonDict:
    def shown(address: str) -> str:
        is_inside = Path(address).is_relative_to(folder)
        return str(Path(address).relative_to(folder)) if is_inside else address

    def one_or_all(values: list[str]) -> str | list[str]:
        return values[0] if len(set(values)) == 1 else values

    is_aligned = len(corpus.files) > 1
    files = [corpus.files[x.number - 1] for x in columns] if is_aligned else corpus.files
    keys = {"path": one_or_all([shown(each.location.address) for each in files])}
    members = [each.location.member for each in files if each.location.member]
    return keys | {"member": one_or_all(members)} if members else keys


def _column_choice(corpus: FoundCorpus, columns: Sequence[TextColumn], task: str) -> list[Any]:
    names = [each.name for each in columns]
    if task == "classify":
        return [*(each.number for each in columns), corpus.contents.label]
    has_names = corpus.files[0].format in TABLE_FORMATS and all(names)
    return names if has_names and len(set(names)) == len(names) else [x.number for x in columns]


def _refusal(keys: JsonDict, sides: tuple[str, ...], folder: Path) -> str | None:
    """Read the source as the job will, and return the reason if it is refused."""
    as_tuples: JsonDict = {k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            data = DataConfig(root=str(folder), train=(Source(**as_tuples),))
            scan_sources(data, sides, open_store(scratch), None)
    except InputError as error:
        return str(error)
    return None


def _is_quick_to_read(corpus: FoundCorpus) -> bool:
    files = [each.location for each in corpus.files]
    return not any(x.is_remote or Path(x.address).stat().st_size > _MOST_BYTES_TRIED for x in files)


def _left_out(
    corpus: FoundCorpus, task: str, languages: Sequence[str], folder: Path
) -> DraftSource:
    has = " and ".join(each or "an unknown language" for each in corpus.languages)
    problem = f"It has only {has}, which does not fit a job for {' and '.join(languages)}."
    if task != "translate" and _task_of(corpus) != task:
        problem = f'It suits task = "{_task_of(corpus)}", and the other files "{task}".'
    keys = _path_keys(corpus, corpus.contents.texts, folder)
    return DraftSource(corpus, [], keys, problem, is_used=False)


def _reading_keys(corpus: FoundCorpus) -> JsonDict:
    """Return `format` and `encoding`, where the file's suffix and UTF-8 will not do."""
    file, keys = corpus.files[0], JsonDict()
    if file.format in READERS and file.format != format_of(file.location.name):
        keys["format"] = file.format
    for each in corpus.files:
        if not is_utf8(each.encoding) and "encoding" in keys_of(file.format):
            keys["encoding"] = each.encoding
    return keys


def _checked(draft: DraftSource, task: str, languages: Sequence[str], folder: Path) -> DraftSource:
    """Add `columns` only where the reader needs them, since that key turns its checks off."""
    corpus, columns = draft.corpus, [column for _, column in draft.columns]
    reader = READERS.get(corpus.files[0].format)
    is_fixed = corpus.files[0].format == "text" or (reader and reader.fixed_sides)
    has_columns = not (is_fixed or corpus.contents.row_languages)
    choice = _column_choice(corpus, columns, task)
    pinned = replace(draft, keys=draft.keys | {"columns": choice})
    check = f"{corpus.shown} is read by columns = {json.dumps(choice, ensure_ascii=False)}"
    is_guess, numbers = not all(x.is_stated for x in columns), [x.number for x in columns]
    if others := corpus.contents.passed_over:
        draft = replace(pinned, problem=f"{check}, and not {', '.join(others)}. Check that choice.")
    elif has_columns and is_guess and numbers != sorted(numbers):
        draft = pinned
    sides = (*languages, *filter(None, [TASKS[task].label_side]))
    if not _is_quick_to_read(corpus) or not (refusal := _refusal(draft.keys, sides, folder)):
        return draft
    if has_columns and is_guess and not _refusal(pinned.keys, sides, folder):
        return replace(pinned, problem=f"{check}, which is a guess from the text. Check it.")
    return replace(draft, problem=refusal)


def draft_source(
    corpus: FoundCorpus, task: str, languages: Sequence[str], folder: Path
) -> DraftSource:
    matched = _matched(corpus, languages)
    if len(matched) < min(len(languages), 2) or task not in ("translate", _task_of(corpus)):
        return _left_out(corpus, task, languages, folder)
    keys = _path_keys(corpus, [column for _, column in matched], folder) | _reading_keys(corpus)
    if len(languages) > 2:
        keys["languages"] = [language for language, _ in matched]
    return _checked(DraftSource(corpus, matched, keys), task, languages, folder)
