"""Decides a job's task and languages from its corpora, and writes each corpus as a source."""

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
from seqmill.sources.chunks import scan_sources
from seqmill.sources.formats import READERS, format_of, keys_of
from seqmill.store import open_store
from seqmill.workflows.init.columns import TextColumn
from seqmill.workflows.init.corpora import FoundCorpus

_TAGGED_FORMATS = ("conllu", "tagged")
_FORMATS_WITH_NAMES = ("tsv", "csv", "xlsx", "jsonl", "parquet", "arrow")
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
    problem: str | None = None  # Why the job would refuse it, or cannot use it.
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
    has_names = corpus.files[0].format in _FORMATS_WITH_NAMES and all(names)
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


def draft_source(
    corpus: FoundCorpus, task: str, languages: Sequence[str], encoding: str, folder: Path
) -> DraftSource:
    """State only what the reader would not find by itself, since `columns` turns its checks off."""
    matched = _matched(corpus, languages)
    is_other_kind = task != "translate" and _task_of(corpus) != task
    if is_other_kind or len(matched) < min(len(languages), 2):
        keys = _path_keys(corpus, corpus.contents.texts, folder)
        has = " and ".join(each or "an unknown language" for each in corpus.languages)
        problem = f"It has {has}, which does not fit a job to {task} {' and '.join(languages)}."
        if is_other_kind:
            problem = f'It suits task = "{_task_of(corpus)}", and the other files "{task}".'
        return DraftSource(corpus, [], keys, problem, is_used=False)
    columns, file_format = [column for _, column in matched], corpus.files[0].format
    keys = _path_keys(corpus, columns, folder)
    if file_format in READERS and file_format != format_of(corpus.files[0].location.name):
        keys["format"] = file_format
    if len(languages) > 2:
        keys["languages"] = [language for language, _ in matched]
    if encoding != "utf-8" and "encoding" in keys_of(file_format):
        keys["encoding"] = encoding
    draft = DraftSource(corpus, matched, keys)
    has_columns = len(corpus.files) == 1 and file_format not in ("text", *_TAGGED_FORMATS)
    has_columns &= not corpus.contents.row_languages and file_format != "labelled"
    pinned = replace(draft, keys=keys | {"columns": _column_choice(corpus, columns, task)})
    numbers = [each.number for each in columns]
    if has_columns and numbers != sorted(numbers) and not all(x.is_stated for x in columns):
        draft = pinned
    if not _is_quick_to_read(corpus):
        return draft
    sides = (*languages, *filter(None, [TASKS[task].label_side]))
    refusal = _refusal(draft.keys, sides, folder)
    if refusal and has_columns and not _refusal(pinned.keys, sides, folder):
        return pinned
    return replace(draft, problem=refusal)
