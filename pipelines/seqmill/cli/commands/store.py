"""The commands that work on a whole store: `gc` and `ui`."""

from argparse import Namespace
from dataclasses import asdict

from seqmill.cli import printing
from seqmill.cli.model_input import given_flags
from seqmill.store import open_store
from seqmill.workflows.gc import gc as collect_garbage


def gc(options: Namespace) -> None:
    freed = collect_garbage(**given_flags(options, "store", "dry_run", "forget", "keep_days"))
    if options.json:
        printing.print_json(asdict(freed))
    else:
        printing.print_freed(freed)


def ui(options: Namespace) -> None:
    from seqmill.tracking.ui import serve

    serve(open_store(options.store), options.port)
