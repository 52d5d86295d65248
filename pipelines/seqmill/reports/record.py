"""The JSON record of a run, from which its page and comparisons are made without the store."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from seqcore.text.directions import direction_name
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.cluster.code_package import code_digest
from seqmill.config.job import Job, WrittenJob
from seqmill.engine.stage import Results
from seqmill.reports.result import Result
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import final_masks
from seqmill.stages.evaluate import corpus_profile, corpus_statistics, set_scores, zipf
from seqmill.stages.evaluate.stage import Evaluated, EvaluationUnits
from seqmill.stages.filter.row_counts import RowCounts, rows_by_source
from seqmill.stages.filter.stage import Findings
from seqmill.stages.train.mix import Mix
from seqmill.stages.train.network import read_history
from seqmill.stages.train.result import Trained
from seqmill.stages.train.spec import HISTORY
from seqmill.store import StoredFolder
from seqmill.version import VERSION

FORMAT = 1
_MAX_POINTS = 500
_ALL = "all languages"


def sources_of(results: Results) -> list[JsonDict]:
    """Return each source's files, and for a training source its numbers of rows."""
    sources, cleaned, filtered = list[JsonDict](), results[Cleaned], final_masks(results)
    for source in cleaned.sources:
        files = [
            {"file": str(file), "sha256": scan.sha256, "bytes": scan.size, "lines": scan.lines}
            for file, scan in source.files
        ]
        sources.append({"split": source.split, "name": source.label, "files": files})
    # The training sources come first.
    for entry, by_pair in zip(sources, rows_by_source(cleaned, filtered), strict=False):
        entry["rows"] = asdict(RowCounts.total(each.counts for each in by_pair))
        if cleaned.directions.are_several:
            entry["pairs"] = [each.to_json() for each in by_pair]
    return sources


def _curves(trained: StoredFolder) -> dict[str, list[tuple[int, float]]]:
    curves: dict[str, list[tuple[int, float]]] = {}
    for step, metrics in read_history(trained) if HISTORY in trained.files else ():
        for name, value in metrics.items():
            curves.setdefault(name, []).append((step, value))
    # Points are counted from the end, since the diagnosis reads a curve's last value.
    return {name: xy[:: -math.ceil(len(xy) / _MAX_POINTS)][::-1] for name, xy in curves.items()}


def _zipf(job: Job, results: Results, evaluation: EvaluationUnits) -> JsonDict:
    if statistics := evaluation.statistics:
        points = json.loads((statistics.path / corpus_statistics.ZIPF_POINTS).read_bytes())
        return {"of": "words", "names": job.resolved_directions.languages, "points": points}
    counts = np.array(results[Trained].vocabularies.load()[0].vocabulary.counts)
    points = [zipf.points_of(*np.unique_counts(counts[counts > 0]))]
    return {
        "of": "tokens",
        "names": [_ALL] if job.resolved_directions.are_several else job.languages[:1],
        "points": points,
    }


def _evaluation_parts(job: Job, results: Results, evaluation: EvaluationUnits) -> JsonDict:
    profile = json.loads((evaluation.profile.path / corpus_profile.PROFILE).read_bytes())
    summaries = (
        json.loads((e.path / set_scores.SUMMARY).read_bytes()) for e in evaluation.model_scores
    )
    cleaned, lengths = results[Cleaned], profile["lengths"]
    names: Sequence[str] = cleaned.directions.languages
    if len(names) > 2:  # A side is then in another language from pair to pair.
        names, lengths = [_ALL], [np.sum(lengths, axis=0).tolist()]

    def dropped(row: JsonDict) -> JsonDict:
        shard = cleaned.training[row["chunk"]]
        return shard.chunk.origin(row["line"]) | {"text": row["text"], "languages": shard.pair}

    return {
        "means": evaluation.means,
        "sets": dict(zip(evaluation.sets, summaries, strict=True)),
        "lengths": lengths,
        "length_names": names,
        "zipf": _zipf(job, results, evaluation),
        "dropped_rows": {
            reason: list(map(dropped, rows)) for reason, rows in profile["samples"].items()
        },
    }


def _stated_keys(job: Job) -> list[str]:
    """Return the keys that did not come from a default, a preset or a parent model."""
    is_written = isinstance(job, WrittenJob)
    return [key for key in job.flat() if not is_written or key.count(".") != 1 or job.states(key)]


def make_record(job: Job, results: Results, result: Result) -> JsonDict:
    trained = results[Trained]
    stages = result.stages.items()
    record: JsonDict = {
        "format": FORMAT,
        "run_id": result.run_id,
        "name": job.name,
        "seqmill": {"version": VERSION, "code": code_digest()},
        "settings": job.flat(),
        "stated": _stated_keys(job),
        "sources": sources_of(results),
        "rows": result.rows and asdict(result.rows),
        "overlap": result.overlap,
        "warnings": result.warnings,
        "histograms": [each.to_json() for each in results[Findings].histograms],
        "vocabularies": [each.digest for each in trained.vocabularies.learnt],
        "training": result.training,
        "curves": _curves(trained.unit),
        # A stage whose units were all reused gets no time.
        "seconds": {name: each.seconds if each.computed else None for name, each in stages},
        "metrics": result.metrics,
        "sets": {},
    }
    if job.task_spec.translates:
        mix = Mix.of(results[Cleaned], trained.filtered, job.data.temperature)
        record["directions"] = {
            direction_name(each): {"rows": rows, "share": mix.shares[each]}
            for each, rows in mix.rows.items()
        }
    if evaluated := results.get(Evaluated):
        record |= _evaluation_parts(job, results, evaluated.scores)
        if sample := evaluated.baseline_sample:
            record["baseline"] = {"rows": sample.rows, "of": sample.corpus_rows}
    return dict(finite_or_none(record))
