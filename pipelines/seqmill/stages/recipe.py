"""What decides a model: the settings and the bytes, with no path. It names the job's run.

Settings stay dataclasses here, since a key leaves their defaults out.
"""

from collections.abc import Sequence
from dataclasses import replace

from seqmill.config.data import Source
from seqmill.config.job import Job
from seqmill.engine.user_code import UserCode
from seqmill.stages.clean import Cleaned
from seqmill.stages.input_models import InputModels
from seqmill.store import UnitMetadata, without_defaults

_HOW_SOURCES_ARE_FOUND = ("path", "member", "sha256", "subset", "split", "revision", "translate")


def _without(settings: object, names: Sequence[str]) -> UnitMetadata:
    return {name: each for name, each in without_defaults(settings).items() if name not in names}


def _translation(source: Source, parent: InputModels | None) -> UnitMetadata:
    if not source.translate or not parent:
        return {}
    model = parent.translators[source.translate.model].provenance
    return {"translate": without_defaults(source.translate) | {"model": model}}


def recipe(
    job: Job, cleaned: Cleaned, parent: InputModels | None, code: Sequence[UserCode]
) -> UnitMetadata:
    sources = [
        {
            "split": each.split,
            **_without(each.source, _HOW_SOURCES_ARE_FOUND),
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
        "train": replace(train.course(), steps=train.steps, patience=train.patience),
        "ngram": job.ngram,
        "evaluate": job.evaluate,
    }
    return {
        **_without(job.model_settings, job.model_settings.unused),
        **(of_a_network if job.model.is_network else {}),
        "sources": sources,
        "holdout": job.data.holdout,
        "chunk_lines": job.data.chunk_lines,
        "filter": job.filter,
        "select": job.select,
        "user_code": {", ".join(each.paths): each.digest for each in code},
        "parent": parent and parent.provenance,
    }
