"""The commands that help editors and shells to complete input: `schema` and `completion`."""

import json
import re
from argparse import Namespace

from seqmill.cli.arguments import VIEWS, parsers
from seqmill.config.schema import job_schema


def schema(_: Namespace) -> None:
    print(json.dumps(job_schema(), indent=2))


def completion(options: Namespace) -> None:
    import shtab

    top, commands = parsers()
    for action in (each for parser in commands.values() for each in parser._actions):
        if action.dest == "view":
            action.choices = VIEWS
        elif action.dest == "store" or re.search("JOB|MODEL|FILE|PATH|DIR", str(action.metavar)):
            action.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(top, options.shell))
