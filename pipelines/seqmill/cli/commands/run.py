"""The commands that run a job: `demo`, `run` and `plan`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from seqmill.cli.printing import print_json
from seqmill.cli.run_summary import print_plan, print_summary
from seqmill.config.job import Job
from seqmill.config.job_file import load_job
from seqmill.workflows import run as run_workflow

log = logging.getLogger(__name__)


def run(options: Namespace) -> int:
    job = load_job(options.job, options.overrides)
    return run_job(job, options, [str(options.job), *options.overrides])


def run_job(job: Job, options: Namespace, job_words: Sequence[str] = ("JOB",)) -> int:
    action = run_workflow.plan if options.command == "plan" else run_workflow.run
    with redirect_stdout(sys.stderr):  # Ray prints warnings, and stdout is only for results.
        result = action(job, store=options.store, until=options.until)
    if options.json:
        print_json(result.to_json())
    elif options.command == "plan":
        print_plan(result)
    else:
        print_summary(result, job, options.store, job_words)
    return result.exit_status


def demo(options: Namespace) -> int:
    from seqmill.workflows.demo import write_demo

    options.job, options.until = write_demo(Path(options.folder)), None
    log.info("The corpus in %s is generated from a small grammar, not real text.", options.folder)
    return run(options)
