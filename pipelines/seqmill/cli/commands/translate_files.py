"""The `translate` command for files, on this machine's Ray or submitted to a cluster."""

import glob
import logging
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from seqcore.backends.direction import WantedDirection
from seqcore.base.errors import InputError, SeqmillError
from seqcore.base.paths import expand_home
from seqmill.base.addresses import shown_path
from seqmill.base.json_values import JsonDict
from seqmill.cli.model_input import direction_of
from seqmill.cli.output_paths import write_output
from seqmill.documents.formats import require_plain_lines
from seqmill.sources.glossaries import read_glossary
from seqmill.store import open_store
from seqmill.store.journal import Journal, open_journal
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.input_models.translators import take_translator
from seqmill.workflows.submit.client import send, wait_for
from seqmill.workflows.submit.jobs_api import JobsApi
from seqmill.workflows.submit.submission import upload_sources, with_uploads
from seqmill.workflows.translate_files import SIDES, FileTranslation, Outputs, output_blocks

log = logging.getLogger(__name__)


def _run(translation: FileTranslation, journal: Journal) -> Outputs:
    with redirect_stdout(sys.stderr):
        outputs, report = translation.run(journal)
    log.info("Translated %d chunk(s), and reused %d.", report.computed, report.reused)
    return outputs


def translate_here(options: Namespace) -> None:
    """Do the cluster's part of a submitted translation. The client fetches the output."""
    data = FileTranslation.data_of(**options.data)
    with open_journal(open_store(options.store), None) as journal:
        data = with_uploads(data, options.uploads, journal.store)
        direction = WantedDirection(**options.direction)
        _run(FileTranslation(options.models, data, options.search, direction), journal)


def _write(outputs: Outputs, output: str | None) -> None:
    if output:
        write_output(map(str.encode, output_blocks(outputs)), output)
    else:
        sys.stdout.writelines(output_blocks(outputs))


def translate_files(options: Namespace, search: JsonDict) -> int | None:
    for name in options.files:
        if not ("://" in name or glob.has_magic(name) or expand_home(name).exists()):
            raise InputError(f"There is no file {name}. To translate a text, pipe it in.")
    data_options = {
        "encoding": options.encoding,
        "chunk_lines": options.chunk_lines,
        "root": str(Path.cwd()),
    }
    data = FileTranslation.data_of(options.files, **data_options)
    direction = direction_of(options)
    api = JobsApi(options.address) if options.address else None
    with ExitStack() as stack:
        store, names = open_store(options.store), [options.model, *options.ensemble]
        if not api and store.is_read_only:  # Work in a temporary store, which keeps nothing.
            names = [str(stack.enter_context(model_folder(each, store))[0]) for each in names]
            store = open_store(stack.enter_context(tempfile.TemporaryDirectory()))
        journal = stack.enter_context(open_journal(store, None, is_upload=bool(api)))
        # An alias may move to another version meanwhile, so use copies of the models in the store.
        translators = [take_translator(each, journal.store, True, direction)[0] for each in names]
        models = [str(each.folder.address) for each in translators]
        for name in options.files:
            require_plain_lines(name, translators[0].settings.languages)
        if options.glossary:
            languages = translators[0].settings.row_languages
            search["glossary"] = read_glossary(options.glossary, languages, options.encoding)
        if not api:
            _write(_run(FileTranslation(models, data, search, direction), journal), options.output)
            return None
        uploads = upload_sources(data, {"train": SIDES}, journal, has_local_files=True)
        uploaded = with_uploads(data, uploads, journal.store)
        translation = FileTranslation(models, uploaded, search, direction)
        outputs, report = translation.look_up(journal)
        if report.computed:
            remote_options = {
                "command": "translate",
                "verbose": options.verbose,
                "models": models,
                "data": data_options | {"files": list(map(shown_path, options.files))},
                "uploads": uploads,
                "search": search,
                "direction": vars(direction),
            }
            state, _ = wait_for(api, send(api, journal, options.model, remote_options))
            if state.exit_status:
                return state.exit_status
            outputs, report = translation.look_up(journal)
        if report.computed:
            raise SeqmillError("A file changed while it was translated. Run the command again.")
        _write(outputs, options.output)
    return None
