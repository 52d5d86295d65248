"""The `translate` command for a PO or XLIFF file."""

import sys
from argparse import Namespace

from seqcore.base.errors import InputError
from seqmill.base.json_values import JsonDict
from seqmill.cli.model_input import load_translator
from seqmill.cli.output_paths import write_output
from seqmill.documents.formats import read_document
from seqmill.workflows.fill_document import fill_document


def translate_document(options: Namespace, search: JsonDict) -> None:
    [name, *others] = options.files
    if others or options.address:
        raise InputError(
            "A PO or XLIFF file is filled in alone, on this machine. Name only that file, and no "
            "--address."
        )
    if options.keep_codes is False:
        raise InputError("--no-keep-codes would break a PO or XLIFF file. Leave it out.")
    document = read_document(name, options.encoding)
    options.source_language = options.source_language or document.languages[0]
    options.target_language = options.target_language or document.languages[1]
    content = fill_document(name, document, load_translator(options, search), search)
    if options.output:
        write_output([content], options.output)
    else:
        sys.stdout.buffer.write(content)
