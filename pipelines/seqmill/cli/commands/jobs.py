"""What each command does. Results go to stdout, and all else to stderr."""

import io
import json
import logging
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact
from seqmill.base.progress import console
from seqmill.cli import printing
from seqmill.cli.commands import clusters, language_models, predict, reports, translate
from seqmill.cli.model_input import chosen
from seqmill.cli.parser import MODEL_FORMATS, VIEWS, parsers
from seqmill.config.job import Job
from seqmill.config.job_file import job_schema, load_job
from seqmill.store import open_store
from seqmill.workflows import gc as garbage
from seqmill.workflows import models
from seqmill.workflows import run as pipeline
from seqmill.workflows import show as viewing

log = logging.getLogger(__name__)

_ROWS_ON_A_TERMINAL = 20


def run(options: Namespace) -> int:
    return run_job(load_job(options.job, options.overrides), options)


def run_job(job: Job, options: Namespace) -> int:
    action = pipeline.plan if options.command == "plan" else pipeline.run
    with redirect_stdout(sys.stderr):  # Ray prints its warnings.
        result = action(job, store=options.store, until=options.until)
    if options.json:
        print(json.dumps(result.to_json(), ensure_ascii=False))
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
    how = chosen(options, "split", "reason", "side", "order", "store")
    records = viewing.show(job, options.view, options.place, **how)
    is_cut = sys.stdout.isatty() and options.view != "funnel"
    limit = options.limit or (_ROWS_ON_A_TERMINAL if is_cut else None)
    with redirect_stdout(sys.stderr):  # Any stage that is missing runs before the first record.
        first = list(islice(records, 1))
    if options.view == "funnel" and not options.json:
        printing.print_funnel([*first, *records])
        return
    for record in islice(chain(first, records), limit):
        print(json.dumps(record, ensure_ascii=False) if options.json else printing.as_line(record))
    if not options.limit and next(records, None):
        log.info("There are more. Use --limit, or send the output to a file or a pipe.")


def export(options: Namespace) -> None:
    from seqmill.workflows.export_rows import export_rows

    if options.precision:
        raise InputError("--precision is for --to ctranslate2.")
    job, folder = load_job(options.source, options.overrides), options.output
    with redirect_stdout(sys.stderr):
        rows = export_rows(
            job, folder, to=options.to, store=options.store, overwrite=options.overwrite
        )
    counts = ", ".join(f"{name} has {count:,} rows" for name, count in rows.items())
    print(json.dumps({"path": folder, "rows": rows}) if options.json else f"In {folder}: {counts}.")


def export_model(options: Namespace) -> None:
    if options.overrides or options.source.lower().endswith(".toml"):
        raise InputError(
            f"--to {options.to} takes a model, such as models:/NAME/1, and no job or KEY=VALUE."
        )
    how = chosen(options, "to", "precision", "overwrite", "store")
    models.export_model(options.source, options.output, **how)
    if options.to == "arpa" and not Path(options.source).is_file():
        log.info(
            "An ARPA file scores tokens. To get them from text: seqmill tokenize %s",
            shlex.quote(options.source),
        )
    print(json.dumps({"path": options.output}) if options.json else f"Wrote {options.output}.")


def gc(options: Namespace) -> None:
    freed = garbage.gc(
        store=options.store,
        dry_run=options.dry_run,
        forget=options.forget,
        keep_days=options.keep_days,
    )
    if options.json:
        print(json.dumps(asdict(freed), ensure_ascii=False))
    else:
        printing.print_freed(freed)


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


def ui(options: Namespace) -> None:
    from seqmill.tracking.ui import serve

    serve(open_store(options.store), options.port)


class _ConsoleHandler(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not collide."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        text = prefix + redact(record.getMessage())
        console.print(text, markup=False, emoji=False, soft_wrap=True)


def set_up_output(is_verbose: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    for package in ("seqmill", "seqcore"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_ConsoleHandler()], False
        logger.setLevel(logging.DEBUG if is_verbose else logging.INFO)


def execute(options: Namespace) -> int | None:
    """Return the exit status, if that is not 0."""
    set_up_output(options.verbose)
    commands: dict[str, Callable[[Namespace], int | None]] = {
        "demo": demo,
        "run": run,
        "plan": run,
        "show": show,
        "export": export_model if getattr(options, "to", None) in MODEL_FORMATS else export,
        "gc": gc,
        "translate": translate.translate,
        "score": language_models.score,
        "predict": predict.predict,
        "generate": language_models.generate,
        "fill": predict.fill,
        "neighbours": predict.neighbours,
        "tokenize": language_models.tokenize,
        "evaluate": reports.evaluate,
        "compare": reports.compare,
        "report": reports.report,
        "lineage": reports.lineage,
        "models": reports.models,
        "ui": ui,
        "schema": schema,
        "completion": completion,
        "submit": clusters.submit,
        "jobs": clusters.jobs,
        "doctor": clusters.doctor,
        "sweep": clusters.sweep,
    }
    return commands[options.command](options)
