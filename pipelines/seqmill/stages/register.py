"""register: the model's folder, with the digests of everything that it came from."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from seqcore.folder import write_folder
from seqmill.job import Job
from seqmill.parent import Parent
from seqmill.plain import finite_or_none
from seqmill.runner import Runner, Step
from seqmill.sources.config import Source
from seqmill.stages.clean import Cleaned
from seqmill.stages.evaluate import Evaluation
from seqmill.stages.slices import Model
from seqmill.store import Facts, Output, Unkeyed
from seqmill.user_code import UserCode
from seqmill.version import VERSION

_MODEL = "model"
_HOW_SOURCES_ARE_FOUND = ("path", "member", "sha256", "subset", "split", "translate")


def _translation(source: Source, parent: Parent | None) -> Facts:
    if not source.translate or not parent:
        return {}
    model = parent.translators[source.translate.model].provenance
    return {"translate": asdict(source.translate) | {"model": model}}


def recipe(job: Job, cleaned: Cleaned, parent: Parent | None, code: Sequence[UserCode]) -> Facts:
    """Return the settings and the bytes that decide the model. It holds no path."""
    sources = [
        {
            "split": each.split,
            **{k: v for k, v in asdict(each.source).items() if k not in _HOW_SOURCES_ARE_FOUND},
            **_translation(each.source, parent),
            "files": [
                {"sha256": scan.sha256, "bytes": scan.size, "lines": scan.lines}
                for _, scan in each.files
            ],
        }
        for each in cleaned.sources
    ]
    train = job.resolved_train
    of_a_network = {
        "seed": job.seed,
        "train": asdict(replace(train.course(), steps=train.steps, patience=train.patience)),
        "ngram": asdict(job.ngram),
        "evaluate": asdict(job.evaluate),
    }
    return {
        **job.model_settings.as_document(),
        **(of_a_network if job.model.is_network else {}),
        "sources": sources,
        "holdout": job.data.holdout,
        "chunk_lines": job.data.chunk_lines,
        "filter": asdict(job.filter),
        "select": asdict(job.select),
        "user_code": {", ".join(each.paths): each.digest for each in code},
        "parent": parent and parent.provenance,
    }


def assemble(folder: Path, model: Model, recipe: Facts, scores: Evaluation, code: str) -> None:
    provenance = {
        "seqmill": code,
        "weights_sha256": model.weights.digest,
        "recipe": recipe,
        "metrics": finite_or_none(scores.metrics),
        "signatures": scores.signatures,
    }
    (folder / _MODEL).mkdir()
    tokenizers = model.vocabularies.folders
    labels = found.path if (found := model.vocabularies.labels) else None
    write_folder(
        folder / _MODEL, model.settings, tokenizers, model.weights.path, provenance, labels
    )


ASSEMBLE = Step("register", 1, assemble)


def run(runner: Runner, model: Model, recipe: Facts, scores: Evaluation) -> Output:
    """Return the model's folder."""
    code = Unkeyed(VERSION)
    return runner.here(ASSEMBLE, model=model, recipe=recipe, scores=scores, code=code).folder(
        _MODEL
    )
