"""Says why a plan would run a stage, by comparing with notes from the stage's recent runs.

Several jobs may share a name, so the comparison is with the run that is most like the plan.
"""

from collections.abc import Collection
from pathlib import Path

from seqmill.base.json_values import JsonDict
from seqmill.engine.stage import AnyStage
from seqmill.sources.files.location import Location
from seqmill.stages.flow import Flow
from seqmill.stages.job_code import JobCode
from seqmill.stages.scan import Corpus
from seqmill.store import digest_of

_MAX_NAMED = 3
_MAX_EARLIER, _MAX_EARLIER_FILES = 20, 20_000  # What a note keeps of the runs before the last.


def _source_settings(flow: Flow, stage: AnyStage) -> JsonDict:
    """Return the sources' own settings that the stage reads, under names fit for a message."""
    job, settings = flow.job, JsonDict()
    for scanned in flow.results[Corpus].sources:
        for key in stage.source_keys:
            value = getattr(scanned.source, key)
            if key == "weight":
                settings["the sources' weight"] = [source.weight for source in job.data.train]
            elif key == "filter" and value:
                rules = {k: v for k, v in vars(value).items() if v != getattr(job.filter, k)}
                settings |= {f"filter.{k} of {scanned.label}": str(v) for k, v in rules.items()}
            elif value not in (None, "utf-8"):
                shown = list(value) if isinstance(value, tuple) else str(value)
                settings[f"{key} of {scanned.label}"] = shown
    return settings


def _file_digests(flow: Flow) -> list[tuple[Location, str]]:
    files = (each for source in flow.results[Corpus].sources for each in source.files)
    return [(file, digest_of([scan.sha256, scan.member])) for file, scan in files]


def _note(flow: Flow, stage: AnyStage) -> JsonDict:
    """Return the settings that the stage reads, and the names of its files by their digests."""
    job = flow.models.pin_versions(flow.job)
    settings = {key: value for key, value in job.flat().items() if key.startswith(stage.keys)}
    files = {digest: file.name for file, digest in _file_digests(flow)}
    if stage.depends_on_user_code:
        for code in flow.results[JobCode].all:  # The functions of one module share a digest.
            files[digest_of([code.digest, code.paths])] = f"the code of {code.paths[0]}"
    return {"settings": settings | _source_settings(flow, stage), "files": files}


def _note_key(flow: Flow, name: str) -> str:
    return digest_of([flow.job.name, name])


def _recent_notes(flow: Flow, name: str) -> list[JsonDict]:
    """Return the notes of the stage's runs under this job's name, the latest first."""
    latest = flow.runner.store.read_note("jobs", _note_key(flow, name))
    return [latest, *latest.pop("earlier", ())] if latest else []


def record(flow: Flow) -> None:
    """Store a note for each stage that has run, for a later plan to compare with."""
    for name, stage in flow.stages.items():
        if not stage.fixed_reason:
            note = _note(flow, stage)
            count = min(_MAX_EARLIER, _MAX_EARLIER_FILES // max(len(note["files"]), 1))
            earlier = [each for each in _recent_notes(flow, name) if each != note][:count]
            flow.runner.store.write_note("jobs", _note_key(flow, name), note | {"earlier": earlier})


def _cleaned_already(flow: Flow) -> set[str]:
    """Return the digests of the files for which the plan has nothing to translate or clean."""
    reports = (flow.runner.reports[x] for x in ("translate", "clean") if x in flow.stages)
    starts = {(x["file"], x["line"]) for report in reports for x in report.units if "file" in x}
    chunks = (chunk for source in flow.results[Corpus].sources for chunk in source.chunks)
    parts = (part for x in chunks if x.places.of_line(0) in starts for part in x.parts)
    unread = {str(file) for part in parts for file in part.files}
    return {digest for file, digest in _file_digests(flow) if str(file) not in unread}


def _as_typed(value: object) -> str:
    """TOML writes its truth values in lower case. A note has a source's settings as text."""
    return str(value).lower() if str(value) in ("True", "False") else str(value)


def _changed_settings(before: JsonDict, now: JsonDict) -> list[str]:
    old, new = before["settings"], now["settings"]
    return [
        f"{key} was {_as_typed(old.get(key, 'unset'))}, is {_as_typed(new.get(key, 'unset'))}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]


def _changed_files(before: JsonDict, now: JsonDict, known: Collection[str]) -> list[str]:
    """A file that is `known` will be reused, so it is named only if no other explains the work."""
    old, new = before["files"], now["files"]
    added = {digest: name for digest, name in new.items() if digest not in old}
    gone = dict.fromkeys(name for digest, name in old.items() if digest not in new)
    if unknown := [name for digest, name in added.items() if digest not in known]:
        return [f"{name} {'changed' if name in gone else 'is new'}" for name in unknown]
    changes = [f"{name} {'changed' if name in gone else 'is added'}" for name in added.values()]
    changes += [f"{name} is gone" for name in gone if name not in added.values()]
    return changes or ["the sources' order changed"] * (list(old) != list(new))


def _distance(before: JsonDict, now: JsonDict) -> int:
    # A file that changed counts once, as it has the same name on both sides.
    files = before["files"] | now["files"]
    names = {files[digest] for digest in before["files"].keys() ^ now["files"].keys()}
    return len(_changed_settings(before, now)) + len(names)


def _listed(changes: list[str]) -> str:
    more = f", and {len(changes) - _MAX_NAMED} more" if len(changes) > _MAX_NAMED else ""
    return "; ".join(changes[:_MAX_NAMED]) + more


def _reason(flow: Flow, name: str, cleaned: set[str]) -> str:
    runner, stage, report = flow.runner, flow.stages[name], flow.runner.reports[name]
    if files := sorted(Path(file).name for file in runner.changed_files.get(name, ())):
        return f"your code reads {', '.join(files[:_MAX_NAMED])}, which changed"
    if stage.fixed_reason:
        return stage.fixed_reason
    follows = [each for each in stage.follows if each in flow.stages]
    # The score stage can wait for the filter's rules, although it follows only `clean`.
    has_new_inputs = any(runner.reports[each].computed for each in follows)
    waits_for_inputs = has_new_inputs and report.undecided == report.computed
    if waits_for_inputs and all(flow.stages[each].fixed_reason for each in follows):
        return f"follows {' and '.join(follows)}"
    now, notes = _note(flow, stage), _recent_notes(flow, name)
    if not notes:
        # A job of another name may have left most of the work in the store.
        unknown = [file for digest, file in now["files"].items() if digest not in cleaned]
        is_partly_done = name == "clean" and report.reused and unknown
        return (
            _listed([f"{x} is new" for x in unknown])
            if is_partly_done
            else "has not run for this job yet"
        )
    before = min(notes, key=lambda each: _distance(each, now))
    changes = _changed_settings(before, now)
    if waits_for_inputs:
        return _listed(changes) or f"if the output of {' or '.join(follows)} changes"
    known = cleaned.union(*(each["files"] for each in notes))
    return _listed(changes + _changed_files(before, now, known)) or "its output is not in the store"


def explain(flow: Flow) -> dict[str, str]:
    """Return the reason for each stage that has something to compute."""
    reports, cleaned = flow.runner.reports, _cleaned_already(flow)
    return {name: _reason(flow, name, cleaned) for name in flow.stages if reports[name].computed}


def count_packed_files(flow: Flow) -> None:
    """Add `files` to each planned unit of a pack, whose first file alone may not be its cause."""
    chunks = (chunk for source in flow.results[Corpus].sources for chunk in source.chunks)
    packs = {each.places.of_line(0): len(each.parts) for each in chunks if len(each.parts) > 1}
    for unit in (unit for report in flow.runner.reports.values() for unit in report.units):
        if count := packs.get((unit.get("file", ""), unit.get("line", 0))):
            unit["files"] = count
