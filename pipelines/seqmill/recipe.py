"""What decides a model: the settings and the bytes, with no path. It names the job's run."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from seqmill.job import Job
from seqmill.parent import Parent
from seqmill.sources.config import Source
from seqmill.stages.clean import Cleaned
from seqmill.store import Facts
from seqmill.user_code import UserCode

_HOW_SOURCES_ARE_FOUND = ("path", "member", "sha256", "subset", "split", "translate")


def _translation(source: Source, parent: Parent | None) -> Facts:
    if not source.translate or not parent:
        return {}
    model = parent.translators[source.translate.model].provenance
    return {"translate": asdict(source.translate) | {"model": model}}


def recipe(job: Job, cleaned: Cleaned, parent: Parent | None, code: Sequence[UserCode]) -> Facts:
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
