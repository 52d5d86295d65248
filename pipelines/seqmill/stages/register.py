"""The register stage: writes the model's folder, with the digests of all that it came from.

Adding that folder to MLflow's registry is left to workflows/run.py.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from seqcore.inference.model_folder import write_folder
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Stage
from seqmill.stages.evaluate.stage import Evaluated, EvaluationUnits
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.filter.seen_rows import TrainingHistory, write_record
from seqmill.stages.recipe import Recipe
from seqmill.store import StoredFolder, Unkeyed
from seqmill.version import VERSION

_MODEL = "model"


@dataclass(frozen=True)
class Assembled:
    folder: StoredFolder


def assemble(
    folder: Path,
    model: StoredModel,
    recipe: JsonDict,
    scores: EvaluationUnits,
    seen: TrainingHistory,
    code: str,  # seqmill's version.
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
    labels = model.vocabularies.labels.path if model.vocabularies.labels else None
    extras = write_record(seen, index := folder / "seen.json")
    write_folder(
        folder / _MODEL,
        model.settings,
        tokenizers,
        model.weights.path,
        provenance,
        labels,
        extras,
        model.weights.digest,
    )
    index.unlink()


ASSEMBLE = Step("register", 2, assemble)


def run(runner: Runner, _: None, evaluated: Evaluated, recipe: Recipe) -> Assembled:
    parts = {"model": evaluated.model, "scores": evaluated.scores, "seen": evaluated.seen}
    unit = runner.here(ASSEMBLE, **parts, recipe=recipe.parts, code=Unkeyed(VERSION))
    return Assembled(unit.folder(_MODEL))


STAGE = Stage(
    follows=("evaluate",),
    settings=lambda _: None,
    inputs=lambda results: (results[Evaluated], results[Recipe]),
    run=run,
    keys=("decode.", "evaluate.", "ngram.", "filter."),
)
