"""A run's record, or a comparison of two, as one HTML page with no script or linked file."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePath

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from seqcore.metrics.comparison import format_p_value
from seqcore.metrics.table import METRICS
from seqcore.tasks import TASKS
from seqcore.text.filters.reasons import Reason
from seqmill.base.json_values import JsonDict
from seqmill.reports import differences, metric_format
from seqmill.reports.charts import chart
from seqmill.reports.diagnosis import diagnose

# The chart of lengths covers this share of the rows. The longest would squeeze it into a corner.
_SHOWN_SHARE = 0.999


def _count(number: int, sign: str = "") -> str:
    return format(number, f"{sign},")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("seqmill.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "METRICS": METRICS,
        "TASKS": TASKS,
        "differences": differences,
        "metric_format": metric_format,
        "REASONS": [each.label for each in Reason],
        "zip": zip,
    }
    templates.filters |= {
        "count": _count,
        "file_name": lambda path: PurePath(path).name,
        "p_value": format_p_value,
        "setting": differences.format_setting,
    }
    return templates


def _curves(records: Sequence[JsonDict], names: Sequence[str]) -> Iterator[JsonDict]:
    """Yield a chart of each training curve, with a line for each record."""
    logged = (metric_format.by_set(each["curves"]).get("valid.checkpoint", ()) for each in records)
    metrics = metric_format.shown({name for names in logged for name in names})
    valid = {f"valid.checkpoint.{each.name}": f"Valid {each.title}" for each in metrics}
    titles = {"train.loss": "Training loss", **valid, "train.tokens_per_second": "Tokens a second"}
    for key, title in titles.items():
        curves = [record["curves"].get(key, []) for record in records]
        if max(map(len, curves)) > 1:
            lines = [([step for step, _ in c], [value for _, value in c]) for c in curves]
            yield {"title": title, "names": names, "svg": chart(lines, "step")}


def _corpus_charts(record: JsonDict) -> Iterator[JsonDict]:
    if "lengths" not in record:
        return
    lengths, zipf = np.array(record["lengths"]), record["zipf"]
    end = int(np.searchsorted(lengths.sum(0).cumsum(), _SHOWN_SHARE * lengths.sum())) + 2
    lines = [(range(len(side[:end])), side[:end].tolist()) for side in lengths]
    names = record.get("length_names", record["settings"]["languages"])
    yield {"title": "Kept rows by length", "names": names, "svg": chart(lines, "words")}
    if all(ranks for ranks, _ in zipf["points"]):
        svg = chart(zipf["points"], "rank", is_logarithmic=True)
        title = f"Counts of {zipf['of']} by rank (Zipf)"
        yield {"title": title, "names": zipf["names"], "svg": svg}


def report_page(record: JsonDict) -> str:
    charts = {"curves": list(_curves([record], [])), "corpus": list(_corpus_charts(record))}
    run, diagnosis = metric_format.with_valid_once(record), diagnose(record)
    return _templates().get_template("report.html").render(run=run, diagnosis=diagnosis, **charts)


def comparison_page(comparison: JsonDict, old: JsonDict, new: JsonDict) -> str:
    curves = list(_curves([old, new], ["before", "after"]))
    once = {
        key: metric_format.listed_once(comparison[key], comparison["same_as_valid"])
        for key in ("metrics", "sentences")
    }
    return _templates().get_template("comparison.html").render(**comparison | once, curves=curves)
