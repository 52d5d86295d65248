"""The commands that work on a whole store: `gc` and `ui`."""

from argparse import Namespace
from dataclasses import asdict

from seqmill.cli.arguments import given_flags
from seqmill.cli.printing import print_json, print_table
from seqmill.store import open_store
from seqmill.workflows.gc import GcResult
from seqmill.workflows.gc import gc as collect_garbage


def _print_freed(freed: GcResult) -> None:
    rows = [(name, g["units"], f"{g['bytes'] / 1e6:,.1f}") for name, g in freed.groups.items()]
    if rows:
        print_table([("folder", "units", "MB"), *rows], "<>>")
    print(f"{'Would free' if freed.dry_run else 'Freed'} {freed.bytes / 1e6:,.1f} MB.", end=" ")
    print(f"Kept jobs: {', '.join(freed.jobs) or 'none'}. Running now: {freed.running}.")


def gc(options: Namespace) -> None:
    freed = collect_garbage(**given_flags(options, "store", "dry_run", "forget", "keep_days"))
    if options.json:
        print_json(asdict(freed))
    else:
        _print_freed(freed)


def ui(options: Namespace) -> None:
    from seqmill.tracking.ui import serve

    serve(open_store(options.store), options.port)
