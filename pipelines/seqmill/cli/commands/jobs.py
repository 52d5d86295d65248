"""The commands that run a job or look into it: `demo`, `run`, `plan` and `show`."""

import logging
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from itertools import chain, islice
from pathlib import Path

from seqmill.cli import printing
from seqmill.cli.model_input import given_flags
from seqmill.config.job import Job
from seqmill.config.job_file import load_job
from seqmill.workflows import run as run_workflow
from seqmill.workflows import show as show_workflow

log = logging.getLogger(__name__)

_ROWS_ON_A_TERMINAL = 20


def run(options: Namespace) -> int:
    return run_job(load_job(options.job, options.overrides), options)


def run_job(job: Job, options: Namespace) -> int:
    action = run_workflow.plan if options.command == "plan" else run_workflow.run
    with redirect_stdout(sys.stderr):  # Ray prints warnings, and stdout is only for results.
        result = action(job, store=options.store, until=options.until)
    if options.json:
        printing.print_json(result.to_json())
    elif options.command == "plan":
        printing.print_plan(result)
    else:
        printing.print_summary(result, job.task, options.store)
    return result.exit_status


def demo(options: Namespace) -> int:
    from seqmill.workflows.demo import write_demo

    options.job, options.until = write_demo(Path(options.folder)), None
    log.info("The corpus in %s is generated from a small grammar, not real text.", options.folder)
    return run(options)


def show(options: Namespace) -> None:
    job = load_job(options.job, options.overrides)
    keywords = given_flags(options, "split", "reason", "side", "order", "store")
    records = show_workflow.show(job, options.view, options.place, **keywords)
    is_limited = sys.stdout.isatty() and options.view != "funnel"
    limit = options.limit or (_ROWS_ON_A_TERMINAL if is_limited else None)
    with redirect_stdout(sys.stderr):  # Missing stages run while the first record is made.
        first = list(islice(records, 1))
    if options.view == "funnel" and not options.json:
        printing.print_funnel([*first, *records])
        return
    for record in islice(chain(first, records), limit):
        printing.print_json(record) if options.json else print(printing.as_line(record))
    if not options.limit and next(records, None):
        log.info("There are more. Use --limit, or send the output to a file or a pipe.")
