"""The recipe of a model: the settings and file digests that decide it, with no paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqmill.base.json_values import JsonDict
from seqmill.config.data import Source
from seqmill.config.job import Job
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.scan import Corpus
from seqmill.store import digest_of, without_defaults

_HOW_SOURCES_ARE_FOUND = ("path", "member", "sha256", "subset", "split", "revision", "translate")
_IMPLIED = ("learns_codes", "borrows_vocabulary")  # Other settings decide them.


@dataclass(frozen=True)
class Recipe:
    """The recipe identifies the job's MLflow run, and is written into the model's folder."""

    parts: JsonDict  # Settings stay dataclasses here, so that a key leaves out their defaults.


def _without(settings: object, names: Sequence[str]) -> JsonDict:
    return {name: each for name, each in without_defaults(settings).items() if name not in names}


def _translation(source: Source, index: int, models: InputModels) -> JsonDict:
    if not source.translate:
        return {}
    model = models.translators[index].provenance
    return {"translate": without_defaults(source.translate) | {"model": model}}


def _scores(job: Job, models: InputModels) -> JsonDict:
    """A model is known by its files' digest, since its address may be a path."""
    folders = models.encoders | {k: x.folder for k, x in models.scoring_translators.items()}
    return {
        name: without_defaults(each) | ({"model": folders[name].digest} if each.model else {})
        for name, each in job.scores.items()
    }


def make_recipe(job: Job, corpus: Corpus, models: InputModels, code: JobCode) -> Recipe:
    sources = [
        {
            "split": scanned.split,
            **_without(scanned.source, _HOW_SOURCES_ARE_FOUND),
            **_translation(scanned.source, index, models),
            "files": [
                {"sha256": scan.sha256, "bytes": scan.size, "lines": scan.lines}
                for _, scan in scanned.files
            ],
        }
        for index, scanned in enumerate(corpus.sources)  # The training sources come first.
    ]
    train, directions = job.resolved_train, job.resolved_directions
    network_settings = {
        "seed": job.seed,
        "train": replace(train.checkpoint_settings(), steps=train.steps, patience=train.patience),
        "ngram": job.ngram,
        "evaluate": job.evaluate,
    }
    parts = {
        **_without(job.model_settings, (*job.model_settings.unused, *_IMPLIED)),
        **(network_settings if job.model.is_network else {}),
        "sources": sources,
        **({"temperature": job.data.temperature} if directions.are_several else {}),
        # A file that states no languages is read in this order.
        **({"listed": job.languages} if job.languages != directions.languages else {}),
        "holdout": job.data.holdout,
        "chunk_lines": job.data.chunk_lines,
        "filter": job.filter,
        **({"scores": _scores(job, models)} if job.scores else {}),
        "select": job.select,
        **({"glossary": digest_of(models.glossary)} if models.glossary else {}),
        "user_code": {", ".join(each.paths): each.digest for each in code.all},
        "parent": models.provenance if models.folders else None,
    }
    return Recipe(parts)
