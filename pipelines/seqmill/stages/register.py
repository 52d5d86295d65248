"""register: the model's folder, with the digests of everything that it came from."""

import json
from dataclasses import asdict
from pathlib import Path

from seqcore.inference.model_folder import write_folder
from seqmill.base.json_values import finite_or_none
from seqmill.engine.runner import Runner, Step
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.evaluate.stage import Evaluation
from seqmill.stages.filter.seen_rows import Seen, write_record
from seqmill.store import Output, UnitMetadata, Unkeyed
from seqmill.version import VERSION

_MODEL = "model"


def assemble(
    folder: Path, model: Model, recipe: UnitMetadata, scores: Evaluation, seen: Seen, code: str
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


ASSEMBLE = Step("register", 2, assemble)


def run(
    runner: Runner, model: Model, recipe: UnitMetadata, scores: Evaluation, seen: Seen
) -> Output:
    """Return the model's folder."""
    parts = {"model": model, "recipe": recipe, "scores": scores, "seen": seen}
    return runner.here(ASSEMBLE, **parts, code=Unkeyed(VERSION)).folder(_MODEL)
