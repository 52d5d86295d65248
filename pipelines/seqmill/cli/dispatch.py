"""The table of commands: the function that each command's name calls."""

from argparse import Namespace
from collections.abc import Callable

from seqmill.cli.commands import (
    clusters,
    editor_support,
    export,
    jobs,
    language_models,
    predict,
    reports,
    store,
    translate,
)
from seqmill.cli.printing import set_up_output

# A command returns its exit status, or None for 0.
COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "demo": jobs.demo,
    "run": jobs.run,
    "plan": jobs.run,
    "show": jobs.show,
    "export": export.export,
    "submit": clusters.submit,
    "sweep": clusters.sweep,
    "jobs": clusters.jobs,
    "doctor": clusters.doctor,
    "translate": translate.translate,
    "score": language_models.score,
    "generate": language_models.generate,
    "tokenize": language_models.tokenize,
    "predict": predict.predict,
    "fill": predict.fill,
    "neighbours": predict.neighbours,
    "evaluate": reports.evaluate,
    "compare": reports.compare,
    "report": reports.report,
    "lineage": reports.lineage,
    "models": reports.models,
    "gc": store.gc,
    "ui": store.ui,
    "schema": editor_support.schema,
    "completion": editor_support.completion,
}


def execute(options: Namespace) -> int | None:
    set_up_output(options.verbose)
    return COMMANDS[options.command](options)
