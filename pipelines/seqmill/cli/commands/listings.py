"""The commands that list what MLflow holds: `runs` and `models`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from seqcore.metrics.table import metric_named
from seqcore.tasks import TASKS
from seqmill.base.addresses import without_commit
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import format_duration
from seqmill.cli.printing import print_json, print_table
from seqmill.reports.listings import list_models, list_runs, scores_among
from seqmill.reports.metric_format import by_set, shown

log = logging.getLogger(__name__)

_RUNS_ON_A_TERMINAL = 20
_SETS_SHOWN = 3
# MLflow still calls a run that was killed outright RUNNING, so the table says if one is silent.
_SECONDS_OF_SILENCE = 600


def _local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def _headline(sets: dict[str, JsonDict]) -> str:
    """Give each set's main score, as in "BLEU: valid 38.20, test 37.91"."""
    main = (task.best_by[0] for task in TASKS.values())
    by_importance = sorted(main, key=lambda name: metric_named(name).lower_is_better)
    name = next((x for x in by_importance if any(x in scores for scores in sets.values())), None)
    if name is None:
        return ""
    metric = metric_named(name)
    # A job's only valid set is also logged under its own name, with the very same scores.
    valid = {(x.name, sets["valid"][x.name]) for x in shown(sets.get("valid", ()))}
    own = (x for x in sets if x == "valid" or not valid or not valid <= sets[x].items())
    names = sorted((x for x in own if name in sets[x]), key=lambda x: (x != "valid", "." in x, x))
    cells = [f"{each} {metric.format(sets[each][name])}" for each in names[:_SETS_SHOWN]]
    return f"{metric.title}: {', '.join(cells)}" + ", …" * (len(names) > _SETS_SHOWN)


def _run_row(run: JsonDict) -> list[str]:
    status, step = run["status"], "" if run["step"] is None else f"{run['step']:,}"
    if step and run["steps"] and status != "FINISHED":
        step += f"/{run['steps']:,}"
    silence = (datetime.now(UTC) - datetime.fromisoformat(run["updated"])).total_seconds()
    if status == "RUNNING" and step and silence > _SECONDS_OF_SILENCE:
        status += f", silent for {format_duration(silence)}"
    checkpoint = by_set(run["metrics"]).get("valid.checkpoint", {})
    scores = _headline(by_set(scores_among(run["metrics"]))) or _headline(
        {"last valid": checkpoint}
    )
    return [run["run_id"], run["name"], status, _local_time(run["started"]), step, scores]


def _print(
    listed: Sequence[JsonDict],
    as_json: bool,
    head: Sequence[str],
    row_of: Callable[[JsonDict], list[str]],
) -> None:
    """Print a JSON object for each entry, or a table without the columns that are empty."""
    if as_json:
        for each in listed:
            print_json(each)
    elif listed:
        columns = [x for x in zip(head, *map(row_of, listed), strict=True) if any(x[1:])]
        print_table(list(zip(*columns, strict=True)), "<" * len(columns))


def runs(options: Namespace) -> None:
    is_cut = not options.limit and not options.json and sys.stdout.isatty()
    limit = _RUNS_ON_A_TERMINAL if is_cut else options.limit
    listed = list_runs(options.name, limit=limit and limit + 1, store=options.store)
    head = "run", "name", "status", "started", "step", "scores"
    _print(listed[:limit], options.json, head, _run_row)
    if not listed:
        log.info("There are no runs%s.", f" for a job named {options.name}" if options.name else "")
    elif is_cut and len(listed) > _RUNS_ON_A_TERMINAL:
        log.info("There are more. Use --limit, or name a job.")


def _model_row(model: JsonDict) -> list[str]:
    # Where the file of --trained-on went into the model, as in "train of its tokenizer".
    uses = (" of its ".join([x["split"], *x["through"][::-1]]) for x in model.get("uses", ()))
    return [
        model["uri"],
        ", ".join(model["aliases"]),
        model["gate_decision"] or "",
        _local_time(model["created"]),
        without_commit(model["parent"] or ""),
        _headline(by_set(model["metrics"])),
        ", ".join(dict.fromkeys(uses)),
    ]


def models(options: Namespace) -> None:
    listed = list_models(trained_on=options.trained_on, store=options.store)
    head = "model", "aliases", "gate", "created", "parent", "scores", "used in"
    _print(listed, options.json, head, _model_row)
    if not listed:
        log.info("No model %s.", "comes from that" if options.trained_on else "is registered yet")
