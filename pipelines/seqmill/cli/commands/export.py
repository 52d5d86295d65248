"""The `export` command, which writes a job's rows or a model for other tools.

Rows and models need different modules, which are slow to import, so each imports its own.
"""

import logging
import shlex
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.cli.arguments import MODEL_FORMATS, given_flags
from seqmill.cli.printing import print_json

log = logging.getLogger(__name__)

_FOR_CTRANSLATE2 = "precision", "beam", "length_penalty", "protect", "glossary"


def export(options: Namespace) -> None:
    has_direction = given_flags(options, "source_language", "target_language", "prompt")
    if has_direction and options.to not in ("ctranslate2", "transformers"):
        raise InputError("--from, --into and --prompt are for --to ctranslate2 or transformers.")
    if options.to in MODEL_FORMATS:
        _export_model(options)
    else:
        _export_rows(options)


def _export_rows(options: Namespace) -> None:
    from seqmill.config.job_file import load_job
    from seqmill.workflows.export_model import refuse_ctranslate2_options
    from seqmill.workflows.export_rows import export_rows

    refuse_ctranslate2_options(given_flags(options, *_FOR_CTRANSLATE2))
    job, folder = load_job(options.source, options.overrides), options.output
    with redirect_stdout(sys.stderr):
        rows = export_rows(job, folder, **given_flags(options, "to", "overwrite", "store"))
    counts = ", ".join(f"{name} has {count:,} rows" for name, count in rows.items())
    print_json({"path": folder, "rows": rows}) if options.json else print(f"In {folder}: {counts}.")


def _export_model(options: Namespace) -> None:
    from seqmill.workflows.export_model import export_model

    if options.overrides or options.source.lower().endswith(".toml"):
        raise InputError(
            f"--to {options.to} takes a model, such as models:/NAME/1, and no job or KEY=VALUE."
        )
    keywords = given_flags(options, "to", *_FOR_CTRANSLATE2, "overwrite", "store")
    keywords |= given_flags(options, "source_language", "target_language", "prompt")
    export_model(options.source, options.output, **keywords)
    if options.to == "arpa" and not Path(options.source).is_file():
        model = shlex.quote(options.source)
        log.info("An ARPA file scores tokens. To get them from text: seqmill tokenize %s", model)
    print_json({"path": options.output}) if options.json else print(f"Wrote {options.output}.")
