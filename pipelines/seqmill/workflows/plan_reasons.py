"""Why a plan would run a stage: what differs from the last time that the stage ran for this job."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.runner import StageReport
from seqmill.stages import TRANSLATE, inputs_of
from seqmill.stages.clean import Cleaned
from seqmill.stages.flow import Data
from seqmill.stages.input_models import with_versions
from seqmill.store import Store, digest_of

# The keys and tables that each stage reads. The store's keys decide what runs; this only explains.
_READS = {
    "clean": ("clean.", "task", "languages", "data.chunk_lines", "data.labelled"),
    "filter": ("filter.", "select.", "data.holdout", "data.partitions", "languages"),
    "vocab": ("tokenizer.", "data.partitions"),
    "encode": ("tokenizer.",),
    "ngram": ("ngram.order", "data.partitions"),
    "train": ("model.", "train.", "seed", "languages"),
    "evaluate": ("decode.", "evaluate.", "ngram."),
    "register": ("decode.", "evaluate.", "ngram.", "filter."),
}
_SOURCE_READS = {
    "clean": ("format", "columns", "score_column", "separator", "sheet", "encoding"),
    "filter": ("filter",),
}
_MOST_NAMED = 3


def _source_settings(job: Job, cleaned: Cleaned, stage: str) -> JsonDict:
    settings: JsonDict = {}
    for each in cleaned.sources:
        for key in _SOURCE_READS.get(stage, ()):
            if (value := getattr(each.source, key)) and key == "filter":
                own = {k: v for k, v in vars(value).items() if v != getattr(job.filter, k)}
                settings |= {f"filter.{k} of {each.label}": str(v) for k, v in own.items()}
            elif value not in (None, "utf-8"):
                settings[f"{key} of {each.label}"] = str(value)
    return settings


def _inputs(job: Job, data: Data, stage: str) -> JsonDict:
    job, cleaned = with_versions(job, data.parent), data.cleaned
    reads = ("ngram.",) if (stage, job.model.kind) == ("train", "ngram") else _READS[stage]
    settings = {key: value for key, value in job.flat().items() if key.startswith(reads)}
    settings |= _source_settings(job, cleaned, stage)
    if stage == "train":
        settings["the sources' weight"] = [source.weight for source in job.data.train]
    files = {
        digest_of([scan.sha256, scan.member]): file.name
        for each in cleaned.sources
        for file, scan in each.files
    }
    if stage != "clean":
        files |= {each.digest: f"the code of {each.paths[0]}" for each in data.code}
    return {"settings": settings, "files": files}


def record(job: Job, data: Data, store: Store, stages: Iterable[str]) -> None:
    for stage in stages:
        store.remember("jobs", digest_of([job.name, stage]), _inputs(job, data, stage))


def _differences(before: JsonDict, now: JsonDict) -> list[str]:
    old: Mapping[str, Any] = before["settings"]
    found = [
        f"{key} was {old.get(key, 'unset')}, is {now['settings'].get(key, 'unset')}"
        for key in sorted(old.keys() | now["settings"].keys())
        if old.get(key) != now["settings"].get(key)
    ]
    added, gone = (
        [name for digest, name in one["files"].items() if digest not in other["files"]]
        for one, other in ((now, before), (before, now))
    )
    found += [f"{name} {'changed' if name in gone else 'is new'}" for name in added]
    found += [f"{name} is gone" for name in gone if name not in added]
    is_reordered = not found and list(before["files"]) != list(now["files"])
    return ["the sources' order changed"] if is_reordered else found


def explain(
    job: Job,
    data: Data,
    store: Store,
    reports: Mapping[str, StageReport],
    changed_files: Mapping[str, Collection[str]],
) -> dict[str, str]:
    """`changed_files` has, by stage, the files that the user's code reads and that differ."""
    why = {}
    for stage, report in reports.items():
        if not report.computed:
            continue
        before = store.recall("jobs", digest_of([job.name, stage]))
        if files := sorted(Path(name).name for name in changed_files.get(stage, ())):
            why[stage] = f"your code reads {', '.join(files[:_MOST_NAMED])}, which changed"
        elif stage == TRANSLATE:
            why[stage] = "the text, the model or the search is new"
        elif stage == "clean" and report.undecided == report.computed:
            why[stage] = f"follows {TRANSLATE}"
        elif before is None:
            why[stage] = "has not run for this job yet"
        elif report.undecided == report.computed:
            why[stage] = f"if the output of {' or '.join(inputs_of(stage, job.flow))} changes"
        else:
            found = _differences(before, _inputs(job, data, stage))
            more = f", and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
            why[stage] = "; ".join(found[:_MOST_NAMED]) + more or "its output is not in the store"
    return why
