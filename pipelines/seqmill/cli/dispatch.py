"""The table of commands. It names their functions, so that a command imports only its own."""

import pkgutil
from argparse import Namespace

from seqmill.base.progress import working
from seqmill.cli.printing import set_up_output

# Each is "module:function" in `commands/`. A function returns its exit status, or None for 0.
COMMANDS = {
    "demo": "run:demo",
    "tutorial": "first_steps:tutorial",
    "init": "first_steps:init",
    "run": "run:run",
    "plan": "run:run",
    "show": "show:show",
    "export": "export:export",
    "submit": "clusters:submit",
    "sweep": "clusters:sweep",
    "jobs": "clusters:jobs",
    "doctor": "clusters:doctor",
    "translate": "translate:translate",
    "score": "language_models:score",
    "generate": "language_models:generate",
    "tokenize": "language_models:tokenize",
    "predict": "predict:predict",
    "fill": "predict:fill",
    "neighbours": "predict:neighbours",
    "evaluate": "reports:evaluate",
    "compare": "reports:compare",
    "report": "reports:report",
    "lineage": "reports:lineage",
    "runs": "listings:runs",
    "models": "listings:models",
    "gc": "store:gc",
    "ui": "store:ui",
    "schema": "editor_support:schema",
    "completion": "editor_support:completion",
}


def execute(options: Namespace) -> int | None:
    set_up_output(options.verbose)
    with working("starting"):
        command = pkgutil.resolve_name(f"seqmill.cli.commands.{COMMANDS[options.command]}")
    status: int | None = command(options)
    return status
