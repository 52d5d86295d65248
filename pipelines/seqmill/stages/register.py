"""register: the model's folder, with the digests of everything that it came from."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from seqcore.folder import write_folder
from seqmill.job import Job
from seqmill.parent import Parent
from seqmill.runner import Runner, Step
from seqmill.stages.clean import Cleaned
from seqmill.stages.evaluate import Model, metrics_of
from seqmill.store import Facts, Output, Unkeyed
from seqmill.user_code import UserCode

_MODEL = "model"
_HOW_SOURCES_ARE_FOUND = ("path", "member", "sha256", "subset", "split")


def recipe(job: Job, cleaned: Cleaned, parent: Parent | None, code: Sequence[UserCode]) -> Facts:
    """Return the settings and the bytes that decide the model. It holds no path."""
    sources = [
        {
            "split": each.split,
            **{k: v for k, v in asdict(each.source).items() if k not in _HOW_SOURCES_ARE_FOUND},
            "files": [
                {"sha256": scan.sha256, "bytes": scan.size, "lines": scan.lines}
                for _, scan in each.files
            ],
        }
        for each in cleaned.sources
    ]
    train = job.resolved_train
    return {
        **asdict(job.model_settings),
        "seed": job.seed,
        "sources": sources,
        "holdout": job.data.holdout,
        "chunk_lines": job.data.chunk_lines,
        "filter": asdict(job.filter),
        "user_code": {", ".join(each.paths): each.digest for each in code},
        "train": asdict(replace(train.course(), steps=train.steps, patience=train.patience)),
        "evaluate": asdict(job.evaluate),
        "parent": parent and {"gave_weights": bool(parent.weights), **parent.provenance},
    }


def assemble(
    folder: Path, model: Model, recipe: Facts, scores: dict[str, Output], code: str
) -> None:
    provenance = {
        "seqmill": code,
        "weights_sha256": model.weights.digest,
        "recipe": recipe,
        "metrics": metrics_of(scores),
        "signatures": metrics_of(scores, "signatures"),
    }
    (folder / _MODEL).mkdir()
    tokenizers = model.vocabularies.folders
    write_folder(folder / _MODEL, model.settings, tokenizers, model.weights.path, provenance)


ASSEMBLE = Step("register", 1, assemble)


def run(runner: Runner, model: Model, recipe: Facts, scores: dict[str, Output]) -> Path:
    """Return the model's folder."""
    code = Unkeyed(version("seqmill"))
    return runner.here(ASSEMBLE, model=model, recipe=recipe, scores=scores, code=code).path / _MODEL
