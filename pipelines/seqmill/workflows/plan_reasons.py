"""Says why a plan would run a stage, by comparing with a note from the stage's last run."""

from pathlib import Path

from seqmill.base.json_values import JsonDict
from seqmill.engine.stage import AnyStage
from seqmill.stages.flow import Flow
from seqmill.stages.job_code import JobCode
from seqmill.stages.scan import Corpus
from seqmill.store import digest_of

_MAX_NAMED = 3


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


def _note(flow: Flow, stage: AnyStage) -> JsonDict:
    """Return the settings that the stage reads, and the names of its files by their digests."""
    job = flow.models.pin_versions(flow.job)
    settings = {key: value for key, value in job.flat().items() if key.startswith(stage.keys)}
    files = {
        digest_of([scan.sha256, scan.member]): file.name
        for source in flow.results[Corpus].sources
        for file, scan in source.files
    }
    if stage.depends_on_user_code:
        for code in flow.results[JobCode].all:  # The functions of one module share a digest.
            files[digest_of([code.digest, code.paths])] = f"the code of {code.paths[0]}"
    return {"settings": settings | _source_settings(flow, stage), "files": files}


def _note_key(flow: Flow, name: str) -> str:
    return digest_of([flow.job.name, name])


def record(flow: Flow) -> None:
    """Store a note for each stage that has run, for a later plan to compare with."""
    for name, stage in flow.stages.items():
        if not stage.fixed_reason:
            flow.runner.store.write_note("jobs", _note_key(flow, name), _note(flow, stage))


def _differences(before: JsonDict, now: JsonDict) -> list[str]:
    old, new = before["settings"], now["settings"]
    changes = [
        f"{key} was {old.get(key, 'unset')}, is {new.get(key, 'unset')}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]
    added = [name for digest, name in now["files"].items() if digest not in before["files"]]
    gone = [name for digest, name in before["files"].items() if digest not in now["files"]]
    changes += [f"{name} {'changed' if name in gone else 'is new'}" for name in added]
    changes += [f"{name} is gone" for name in gone if name not in added]
    is_reordered = not changes and list(before["files"]) != list(now["files"])
    return ["the sources' order changed"] if is_reordered else changes


def _reason(flow: Flow, name: str) -> str:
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
    before = runner.store.read_note("jobs", _note_key(flow, name))
    if before is None:
        return "has not run for this job yet"
    if waits_for_inputs:
        return f"if the output of {' or '.join(follows)} changes"
    changes = _differences(before, _note(flow, stage))
    more = f", and {len(changes) - _MAX_NAMED} more" if len(changes) > _MAX_NAMED else ""
    return "; ".join(changes[:_MAX_NAMED]) + more or "its output is not in the store"


def explain(flow: Flow) -> dict[str, str]:
    """Return the reason for each stage that has something to compute."""
    return {name: _reason(flow, name) for name in flow.stages if flow.runner.reports[name].computed}
