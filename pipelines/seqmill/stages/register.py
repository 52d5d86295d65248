"""register: the model's folder, with the digests of everything that it came from."""

import json
from dataclasses import asdict
from pathlib import Path

from seqcore.folder import write_folder
from seqcore.text.filters import Reason
from seqmill.plain import finite_or_none
from seqmill.runner import Runner, Step
from seqmill.stages.evaluate import Evaluation
from seqmill.stages.filter import Filtered
from seqmill.stages.seen import Seen, record_rows, write_record
from seqmill.stages.slices import Model
from seqmill.store import Facts, Output, Unkeyed
from seqmill.version import VERSION

_MODEL = "model"


def assemble(
    folder: Path, model: Model, recipe: Facts, scores: Evaluation, seen: Seen, code: str
) -> None:
    provenance = {
        "seqmill": code,
        "weights_sha256": model.weights.digest,
        "recipe": json.loads(json.dumps(recipe, default=asdict)),
        "metrics": finite_or_none(scores.metrics),
        "signatures": scores.signatures,
    }
    (folder / _MODEL).mkdir()
    tokenizers = model.vocabularies.folders
    labels = found.path if (found := model.vocabularies.labels) else None
    extras = write_record(seen, index := folder / "seen.json")
    write_folder(
        folder / _MODEL, model.settings, tokenizers, model.weights.path, provenance, labels, extras
    )
    index.unlink()


ASSEMBLE = Step("register", 1, assemble)


def _all_seen(runner: Runner, model: Model, filtered: Filtered) -> Seen:
    rows = sum(each.facts.get("rows", {}).get(Reason.KEPT.label, 0) for each in filtered.masks)
    task, texts = model.settings.task, len(model.settings.languages)
    own = record_rows(runner, ASSEMBLE.stage, task, filtered.kept, rows, texts)
    return Seen([*filtered.ancestors.runs, own], filtered.ancestors.files, filtered.held_out)


def run(
    runner: Runner, model: Model, filtered: Filtered, recipe: Facts, scores: Evaluation
) -> Output:
    """Return the model's folder."""
    parts = {"model": model, "recipe": recipe, "scores": scores}
    seen = _all_seen(runner, model, filtered)
    return runner.here(ASSEMBLE, **parts, seen=seen, code=Unkeyed(VERSION)).folder(_MODEL)
