"""All that a page or a comparison needs of a run, so that neither needs the store."""

import json
from dataclasses import asdict
from itertools import islice

import numpy as np

from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.cluster.code_package import code_digest
from seqmill.config.job import Job
from seqmill.reports.result import Result
from seqmill.stages.evaluate import corpus_profile, corpus_statistics, set_scores
from seqmill.stages.evaluate.stage import Evaluation
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.flow import Data
from seqmill.stages.train.network import HISTORY, read_history
from seqmill.store import Output
from seqmill.version import VERSION

FORMAT = 1
_MOST_POINTS = 500


def sources_of(data: Data) -> list[JsonDict]:
    assert data.filtered is not None
    found, masks = list[JsonDict](), iter(data.filtered.masks)
    for each in data.cleaned.sources:
        files = [
            {"file": str(file), "sha256": scan.sha256, "bytes": scan.size, "lines": scan.lines}
            for file, scan in each.files
        ]
        found.append({"split": each.split, "name": each.label, "files": files})
        if each.split == "train":
            found[-1]["rows"] = asdict(RowCounts.in_units(islice(masks, len(each.chunks))))
    return found


def _curves(trained: Output) -> dict[str, list[tuple[int, float]]]:
    curves: dict[str, list[tuple[int, float]]] = {}
    for step, metrics in read_history(trained) if HISTORY in trained.files else ():
        for name, value in metrics.items():
            curves.setdefault(name, []).append((step, value))
    return {name: own[:: -(-len(own) // _MOST_POINTS)] for name, own in curves.items()}


def _zipf(job: Job, data: Data, evaluation: Evaluation) -> JsonDict:
    if found := evaluation.statistics:
        points = json.loads((found.path / corpus_statistics.ZIPF_POINTS).read_bytes())
        return {"of": "words", "names": job.languages, "points": points}
    assert data.vocabularies is not None
    counts = np.array(data.vocabularies.load()[0].vocabulary.counts)
    return {
        "of": "tokens",
        "names": job.languages[:1],
        "points": [corpus_statistics.zipf_points(counts)],
    }


def _evaluated(job: Job, data: Data, evaluation: Evaluation) -> JsonDict:
    looked_at = json.loads((evaluation.profile.path / corpus_profile.PROFILE).read_bytes())
    summaries = (
        json.loads((e.path / set_scores.SUMMARY).read_bytes()) for e in evaluation.measures[0]
    )
    return {
        "sets": dict(zip(evaluation.sets, summaries, strict=True)),
        "lengths": looked_at["lengths"],
        "zipf": _zipf(job, data, evaluation),
        "dropped_rows": {
            reason: [
                data.cleaned.chunks[row["chunk"]].origin(row["line"]) | {"text": row["text"]}
                for row in rows
            ]
            for reason, rows in looked_at["samples"].items()
        },
    }


def make_record(
    job: Job, data: Data, result: Result, trained: Output, evaluation: Evaluation | None
) -> JsonDict:
    assert result.rows is not None
    assert data.vocabularies is not None
    stages = result.stages.items()
    record: JsonDict = {
        "format": FORMAT,
        "run_id": result.run_id,
        "name": job.name,
        "seqmill": {"version": VERSION, "code": code_digest()},
        "settings": job.flat(),
        "sources": sources_of(data),
        "rows": asdict(result.rows),
        "overlap": result.overlap,
        "vocabularies": [each.digest for each in data.vocabularies.learnt],
        "training": result.training,
        "curves": _curves(trained),
        # A stage that an earlier run had done has no time.
        "seconds": {name: each.seconds if each.computed else None for name, each in stages},
        "metrics": result.metrics,
        "sets": {},
    }
    return dict(finite_or_none(record | (_evaluated(job, data, evaluation) if evaluation else {})))
