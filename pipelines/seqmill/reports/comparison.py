"""Two runs side by side: what differs, whether the scores really moved, and on which rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from seqcore.metrics import LOWER_IS_BETTER
from seqcore.metrics.error_analysis import row_scores
from seqcore.metrics.significance import RowSums, paired_test
from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.config.tasks import counts_tokens
from seqmill.engine.tables import array
from seqmill.reports import differences
from seqmill.reports.metric_format import TITLES
from seqmill.stages.evaluate.set_scores import sums_of

if TYPE_CHECKING:
    from seqmill.reports.artifacts import LoggedRun

_SENTENCES = 10


def _vocabularies(old: "LoggedRun", new: "LoggedRun") -> list[JsonDict]:
    """One for each side that has its own, and none if they are the same."""
    digests = [each.record["vocabularies"] for each in (old, new)]
    sides, languages = max(map(len, digests)), new.record["settings"]["languages"]
    return [
        {"languages": languages[side : side + 1] if sides > 1 else languages}
        | differences.vocabulary(old.vocabulary(side), new.vocabulary(side))
        for side in range(sides if digests[0] != digests[1] else 0)
    ]


def _sentences(old: pa.Table, new: pa.Table) -> JsonDict:
    (metric, before), (_, after) = (row_scores(sums_of(each)) for each in (old, new))
    gains = np.nan_to_num((after - before) * (-1 if metric in LOWER_IS_BETTER else 1))

    def ranked(gains: np.ndarray) -> list[JsonDict]:
        return [
            {"line": row + 1, **{name: new[name][row].as_py() for name in ("source", "reference")}}
            | {
                "output_before": old["output"][row].as_py(),
                "output_after": new["output"][row].as_py(),
            }
            | differences.change(float(before[row]), float(after[row]))
            for row in np.argsort(-gains, kind="stable")[:_SENTENCES].tolist()
            if gains[row] > 0
        ]

    counts = {"better": int(np.sum(gains > 0)), "worse": int(np.sum(gains < 0))}
    return {
        "metric": metric,
        "lines": len(new),
        **counts,
        "gained": ranked(gains),
        "lost": ranked(-gains),
    }


def _warnings(old: JsonDict, new: JsonDict) -> Iterator[str]:
    if len({each["settings"]["task"] for each in (old, new)}) > 1:
        yield "The runs have different tasks, so no score is tested."
    for which, one, other in (("first", old, new), ("second", new, old)):
        if not one["sets"]:
            yield f"The {which} run has no scores."
        elif other["sets"] and (own := [n for n in one["sets"] if n not in other["sets"]]):
            yield f"The test sets differ: only the {which} run has {', '.join(own)}."
        for name, found in one["overlap"].items():
            if count := found["overlap_kept"]:
                yield f"{count:,} rows of {name} overlap the {which} run's training data."
    signatures: dict[str, tuple[str, str]] = {}
    for name in filter(new["sets"].get, old["sets"]):
        one, other = old["sets"][name], new["sets"][name]
        if one["digest"] != other["digest"]:
            yield f"The test sets differ: {name} has other rows in each run, so it is not tested."
        for metric, text in one["signatures"].items():
            if other["signatures"].get(metric, text) != text:
                signatures[metric] = text, other["signatures"][metric]
    for metric, both in signatures.items():
        yield f"The {TITLES[metric]} signatures differ, so it is not tested: {' and '.join(both)}."


def _cleaning(record: JsonDict) -> JsonDict:
    return {key: value for key, value in record["settings"].items() if key.startswith("clean.")}


def _testable(old: JsonDict, new: JsonDict, name: str, has_same_tokens: bool) -> Iterator[str]:
    one, other = old["sets"][name], new["sets"][name]
    spells_all = not any(each["metrics"].get("oov_rate", 1) for each in (one, other))
    for metric in one["metrics"]:
        is_fair = has_same_tokens or (spells_all and metric == "bits_per_character")
        is_fair &= _cleaning(old) == _cleaning(new)
        is_fair |= not counts_tokens(new["settings"]["task"], metric)
        if is_fair and one["signatures"].get(metric) == other["signatures"].get(metric):
            yield metric


def compare_runs(first: "LoggedRun", second: "LoggedRun") -> JsonDict:
    old, new = first.record, second.record
    vocabularies, warnings = _vocabularies(first, second), list(_warnings(old, new))
    has_same_tokens = not any(v[k]["entries"] for v in vocabularies for k in ("added", "removed"))
    metrics = {
        key: differences.change(old["metrics"].get(key), new["metrics"].get(key))
        | {"interval": None, "p_value": None}
        for key in old["metrics"] | new["metrics"]
    }
    sentences = {}
    for name, own in (
        old["sets"].items() if old["settings"]["task"] == new["settings"]["task"] else ()
    ):
        if own["digest"] != new["sets"].get(name, {}).get("digest"):
            continue
        tables = first.rows(name), second.rows(name)
        tested = paired_test(*(RowSums.of(array(each, "sums")) for each in tables))
        for metric in tested.keys() & _testable(old, new, name, has_same_tokens):
            found = tested[metric]
            metrics[f"{name}.{metric}"] |= {"interval": found.interval, "p_value": found.p_value}
        if own.get("row_metric"):
            sentences[name] = _sentences(*tables)
    by_token = any(counts_tokens(new["settings"]["task"], key) for key in metrics)
    if by_token and not (has_same_tokens and _cleaning(old) == _cleaning(new)):
        warnings.append(
            "The vocabularies or the cleaning differ, so scores per token, such as perplexity, do "
            "not compare and are not tested."
        )
    comparison = {
        "runs": [{key: each[key] for key in ("run_id", "name", "seqmill")} for each in (old, new)],
        "settings": differences.settings(old, new),
        "data": differences.corpora(old, new)
        | {"rows": differences.rows(old, new), "vocabularies": vocabularies},
        "metrics": metrics,
        "sentences": sentences,
        "warnings": warnings,
    }
    return dict(finite_or_none(comparison))
