"""A submitted command, on the cluster's side."""

import json
from argparse import Namespace
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.cli.commands import clusters, translate_files
from seqmill.cli.commands import jobs as commands
from seqmill.store import open_store
from seqmill.workflows.submit.submission import (
    ORDER_FILE,
    Submission,
    apply_environment,
    unpack_job,
)


def carry_out() -> int | None:
    order = Submission(**json.loads(Path(ORDER_FILE).read_bytes()))
    options = Namespace(**order.options, store=order.store)
    commands.set_up_output(options.verbose)
    apply_environment(order.environment)
    store = open_store(order.store)
    store.require_usable()
    if not store.has(order.journal):
        raise InputError(store.why_unseen())
    jobs = [unpack_job(each, store) for each in order.jobs]
    if options.command == "doctor":
        return clusters.doctor_here(options)
    if options.command == "translate":
        translate_files.translate_here(options)
        return None
    if options.command == "sweep":
        return clusters.sweep_here(jobs, options)
    return commands.run_job(jobs[0], options)
