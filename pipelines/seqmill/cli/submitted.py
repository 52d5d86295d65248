"""Running the submitted command in the working folder, on the cluster's head."""

import json
from argparse import Namespace
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.cli.commands import clusters, translate_files
from seqmill.cli.commands.run import run_job
from seqmill.cli.printing import set_up_output
from seqmill.store import open_store
from seqmill.workflows.submit.submission import (
    SUBMISSION_FILE,
    Submission,
    apply_environment,
    unpack_job,
)


def run_submission() -> int | None:
    submission = Submission(**json.loads(Path(SUBMISSION_FILE).read_bytes()))
    options = Namespace(**submission.options, store=submission.store)
    set_up_output(options.verbose)
    apply_environment(submission.environment)
    store = open_store(submission.store)
    store.require_usable()
    if not store.has(submission.journal):
        raise InputError(store.not_shared_message())
    jobs = [unpack_job(each, store) for each in submission.jobs]
    if options.command == "doctor":
        return clusters.doctor_here(options)
    if options.command == "translate":
        translate_files.translate_here(options)
        return None
    if options.command == "sweep":
        return clusters.sweep_here(jobs, options)
    return run_job(jobs[0], options)
