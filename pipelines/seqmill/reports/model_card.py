"""A registered version's model card, in Markdown."""

import re
from collections.abc import Iterator, Sequence

from seqcore.inference.model_folder import published_origin
from seqcore.text.directions import in_words
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.reports.metric_format import (
    by_set,
    format_range,
    shown,
    signatures_by_set,
    with_valid_once,
)


def _escape(value: object) -> str:
    """Escape Markdown, so that a name cannot become a link, a tag or another cell."""
    return re.sub(r"[\\`*_\[\]<>|&#~!:@]", r"\\\g<0>", " ".join(str(value).split()))


def _table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *(list(map(_escape, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _summary(job: Job, training: JsonDict) -> str:
    languages = (
        in_words(job.resolved_directions.all) if job.task_spec.translates else job.languages[0]
    )
    opening = f"{job.task_spec.description} {_escape(languages)}."
    if job.model.kind == "ngram":
        return (
            f"{opening} A {job.ngram.order}-gram model with {job.ngram.smoothing} smoothing and "
            f"{sum(training['ngrams']):,} n-grams."
        )
    if job.model.kind == "hmm":
        return f"{opening} A hidden Markov model with {training['tags']:,} tags."
    tuned = f", fine-tuned with LoRA of rank {job.model.lora}" if job.model.lora else ""
    return (
        f"{opening} Its {job.model.kind} network has {training['parameters']:,} parameters{tuned}, "
        f"from step {training['best_step']} of {training['steps']}."
    )


def _scores(record: JsonDict) -> Iterator[str]:
    rows = [
        (
            name,
            summary["lines"],
            metric.title,
            metric.format(summary["metrics"][metric.name]),
            format_range(metric, summary["intervals"].get(metric.name)),
        )
        for name, summary in record["sets"].items()
        for metric in shown(summary["metrics"])
    ]
    means = by_set(record["metrics"])
    rows = [
        (whole, "", f"mean {metric.title}", metric.format(means[whole][metric.name]), "")
        for whole in record.get("means", ())
        for metric in shown(means[whole])
    ] + rows
    head = "set", "rows", "metric", "score", "95% interval"
    yield _table(head, rows) if rows else "None: the job has no valid or test set."
    for title, signature in signatures_by_set(record["sets"]):
        yield f"{_escape(title)}: `{signature}`"


def _licence(lineage: JsonDict) -> Iterator[str]:
    if origin := published_origin(lineage):
        name = _escape(origin.get("name", "a published model"))
        if licence := origin.get("licence"):
            yield f"It derives from {name}, whose licence applies: {_escape(licence)}."
        else:
            yield f"It derives from {name}, whose card states no licence. Find that out before use."


def _limits(job: Job, record: JsonDict) -> Iterator[str]:
    yield "The scores hold for text like those sets'. Nothing else was measured, bias included."
    yield "The licences of its data apply. They are not recorded here."
    if job.clean.lowercase:
        yield "It lowercases what it reads, so what it writes has no capitals."
    if job.model.is_network and not job.model_settings.is_running_text:
        yield f"It was trained on rows of up to {job.resolved_train.max_length} tokens."
    if job.tokenizer.import_paths:
        yield f"Its tokenizer calls {_escape(', '.join(job.tokenizer.import_paths))}."
    for name, overlap in record["overlap"].items():
        if count := overlap["overlap_kept"]:
            yield f"{count:,} rows of {_escape(name)} share a side with its training rows."


def model_card(job: Job, record: JsonDict, lineage: JsonDict) -> str:
    record = with_valid_once(record)
    sources = [
        (
            each["split"],
            each["name"],
            "{kept:,} of {read:,}".format(**each["rows"]) if "rows" in each else "all",
            ", ".join(file["sha256"][:12] for file in each["files"][:2]),
        )
        for each in record["sources"]
    ]
    parents = [f"{name}: {_escape(value)}" for name, value in lineage["parents"].items()]
    code = "seqmill {version}, code `{code}`".format(**lineage["seqmill"])
    parts = [
        _summary(job, record["training"]),
        "## Scores",
        *_scores(record),
        "## Limits",
        "\n".join(f"- {each}" for each in (*_licence(lineage), *_limits(job, record))),
        "## Use",
        f"`seqmill {job.task_spec.command} models:/NAME/VERSION`, or `mlflow models serve`.",
        "## Data",
        _table(("split", "source", "rows used", "SHA-256 begins"), sources),
        "## Origin",
        *parents,
        f"Made by {code}, with weights `{lineage['weights_sha256']}`. `seqmill lineage` lists "
        "every file and setting, and writes a job file that makes the model again.",
    ]
    return "\n\n".join(parts) + "\n"
