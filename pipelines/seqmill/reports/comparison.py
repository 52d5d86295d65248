"""Two runs side by side: what differs, whether the scores really moved, and on which rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqcore.metrics.comparison import (
    ScoredSet,
    SetComparison,
    change,
    changes_in_mean,
    untested_change,
)
from seqcore.metrics.error_analysis import row_scores
from seqcore.metrics.metric import ModelPair
from seqcore.tasks import TASKS
from seqcore.text.directions import direction_name
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.engine.tables import array
from seqmill.reports import differences
from seqmill.reports.artifacts import LoggedRun
from seqmill.reports.metric_format import by_set, repeated_valid_names, shown, with_valid_once
from seqmill.stages.evaluate.set_scores import sums_of

_ROWS_LISTED = 10


def _vocabulary_changes(old: LoggedRun, new: LoggedRun) -> list[JsonDict]:
    """Return an entry for each side with a vocabulary of its own, or none if nothing changed."""
    digests = old.record["vocabularies"], new.record["vocabularies"]
    if digests[0] == digests[1]:
        return []
    sides, languages = max(map(len, digests)), new.record["settings"]["languages"]
    return [
        {"languages": languages[side : side + 1] if sides > 1 else languages}
        | differences.vocabulary(old.vocabulary(side), new.vocabulary(side))
        for side in range(sides)
    ]


def _row_changes(old: pa.Table, new: pa.Table) -> JsonDict:
    """Count the rows that score better and worse, and list those that moved most."""
    (metric, before), (_, after) = row_scores(sums_of(old)), row_scores(sums_of(new))
    assert metric is not None
    gains = np.nan_to_num((after - before) * metric.sign)

    def largest(gains: np.ndarray) -> list[JsonDict]:
        return [
            {
                "line": row + 1,
                "source": new["source"][row].as_py(),
                "reference": new["reference"][row].as_py(),
                "output_before": old["output"][row].as_py(),
                "output_after": new["output"][row].as_py(),
                **change(float(before[row]), float(after[row])),
            }
            for row in np.argsort(-gains, kind="stable")[:_ROWS_LISTED].tolist()
            if gains[row] > 0
        ]

    return {
        "metric": metric.name,
        "lines": len(new),
        "better": int(np.sum(gains > 0)),
        "worse": int(np.sum(gains < 0)),
        "gained": largest(gains),
        "lost": largest(-gains),
    }


def _cleaning(record: JsonDict) -> JsonDict:
    return {key: value for key, value in record["settings"].items() if key.startswith("clean.")}


def _model_pair(old: JsonDict, new: JsonDict, vocabularies: list[JsonDict]) -> ModelPair:
    unshared = (side[how]["entries"] for side in vocabularies for how in ("added", "removed"))
    return ModelPair(
        score_own_tokens=TASKS[new["settings"]["task"]].scores_own_tokens,
        have_same_cleaning=_cleaning(old) == _cleaning(new),
        have_same_vocabulary=not any(unshared),
    )


def _comparable_metrics(models: ModelPair, old_set: JsonDict, new_set: JsonDict) -> list[str]:
    pair = replace(
        models,
        scores=(old_set["metrics"], new_set["metrics"]),
        signatures=(old_set["signatures"], new_set["signatures"]),
    )
    return [metric.name for metric in shown(old_set["metrics"]) if not metric.obstacle(pair)]


def _sets_with_same_rows(old: JsonDict, new: JsonDict) -> list[str]:
    if old["settings"]["task"] != new["settings"]["task"]:
        return []
    digests = {name: summary["digest"] for name, summary in new["sets"].items()}
    return [name for name, summary in old["sets"].items() if summary["digest"] == digests.get(name)]


def _set_warnings(old: JsonDict, new: JsonDict) -> Iterator[str]:
    if old["settings"]["task"] != new["settings"]["task"]:
        yield "The runs have different tasks, so no score is tested."
    for which, run, other in (("first", old, new), ("second", new, old)):
        unshared = [name for name in run["sets"] if name not in other["sets"]]
        if not run["sets"]:
            yield f"The {which} run has no scores."
        elif other["sets"] and unshared:
            yield f"The test sets differ: only the {which} run has {', '.join(unshared)}."
        for name, overlap in run["overlap"].items():
            if count := overlap["overlap_kept"]:
                yield f"{count:,} rows of {name} overlap the {which} run's training data."
    for name in _unlike_means(old, new):
        yield f"The directions of {name} differ, so its means are left out."
    for name in filter(new["sets"].get, old["sets"]):
        if old["sets"][name]["digest"] != new["sets"][name]["digest"]:
            yield f"The test sets differ: {name} has other rows in each run, so it is not tested."


def _metric_warnings(old: JsonDict, new: JsonDict, models: ModelPair) -> Iterator[str]:
    signatures: dict[str, str] = {}
    for name in filter(new["sets"].get, old["sets"]):
        before, after = old["sets"][name]["signatures"], new["sets"][name]["signatures"]
        for metric in shown(before.keys() & after.keys()):
            if before[metric.name] != after[metric.name]:
                signatures[metric.title] = f"{before[metric.name]} and {after[metric.name]}"
    for title, both in signatures.items():
        yield f"The {title} signatures differ, so it is not tested: {both}."
    names = {key.rpartition(".")[2] for key in old["metrics"] | new["metrics"]}
    if any(metric.obstacle(models) for metric in shown(names)):
        yield (
            "The vocabularies or the cleaning differ, so scores per token, such as perplexity, do "
            "not compare and are not tested."
        )


def _in_directions(record: JsonDict, other: JsonDict) -> JsonDict:
    """Name a one-way translator's sets by their direction, if the other run's are named so.

    Each set keeps the name that it was logged under.
    """
    own = list(record.get("directions") or [direction_name(record["settings"]["languages"])])
    suffix = f".{own[0]}" if other.get("means") and len(own) == 1 else ""
    sets = {name + suffix: each | {"logged_as": name} for name, each in record["sets"].items()}
    scores = by_set(record["metrics"]).items()
    metrics = {f"{name}{suffix}.{metric}": x for name, own in scores for metric, x in own.items()}
    return record | {"sets": sets, "metrics": metrics}


def _unlike_means(old: JsonDict, new: JsonDict) -> list[str]:
    """Return the sets whose mean is over other directions in each run."""
    before, after = old.get("means", {}), new.get("means", {})
    return [name for name in before if name in after and set(before[name]) != set(after[name])]


def _same_as_valid(old: JsonDict, new: JsonDict) -> list[str]:
    """Return the names that only repeat "valid" in each run that has them."""
    records = old, new
    repeated = {name for each in records for name in repeated_valid_names(each["settings"])}
    own = (with_valid_once(each) for each in records)
    return sorted(repeated.difference(*([*each["sets"], *each.get("means", ())] for each in own)))


def compare_runs(first: LoggedRun, second: LoggedRun) -> JsonDict:
    """Return what `compare --json` prints."""
    old, new = (
        _in_directions(first.record, second.record),
        _in_directions(second.record, first.record),
    )
    vocabularies = _vocabulary_changes(first, second)
    models = _model_pair(old, new, vocabularies)
    unlike = _unlike_means(old, new)
    metrics = {
        key: untested_change(old["metrics"].get(key), new["metrics"].get(key))
        for key in old["metrics"] | new["metrics"]
        if key.rpartition(".")[0] not in unlike
    }
    sentences, compared = {}, dict[str, SetComparison]()
    for name in _sets_with_same_rows(old, new):
        old_set, new_set = old["sets"][name], new["sets"][name]
        old_rows, new_rows = first.rows(old_set["logged_as"]), second.rows(new_set["logged_as"])
        compared[name] = SetComparison(
            ScoredSet(old_set["metrics"], array(old_rows, "sums")),
            ScoredSet(new_set["metrics"], array(new_rows, "sums")),
            _comparable_metrics(models, old_set, new_set),
        )
        metrics |= {f"{name}.{metric}": each for metric, each in compared[name].changes().items()}
        if old_set.get("row_metric"):
            sentences[name] = _row_changes(old_rows, new_rows)
    for whole, names in old.get("means", {}).items():
        if set(names) == set(new.get("means", {}).get(whole, ())) and set(names) <= set(compared):
            changes = changes_in_mean([compared[name] for name in names])
            metrics |= {f"{whole}.{metric}": each for metric, each in changes.items()}
    comparison = {
        "runs": [{key: run[key] for key in ("run_id", "name", "seqmill")} for run in (old, new)],
        "settings": differences.settings(old, new),
        "data": differences.corpora(old, new)
        | {"rows": differences.rows(old, new), "vocabularies": vocabularies},
        "metrics": metrics,
        "sentences": sentences,
        "same_as_valid": _same_as_valid(old, new),
        "warnings": [
            *_set_warnings(with_valid_once(old), with_valid_once(new)),
            *_metric_warnings(old, new, models),
        ],
    }
    return dict(finite_or_none(comparison))
