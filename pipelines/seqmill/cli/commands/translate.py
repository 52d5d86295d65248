"""The `translate` command."""

import json
import logging
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from seqcore.base.errors import InputError
from seqcore.inference.alignment import Alignment, check_picture_name
from seqmill.base.addresses import is_s3
from seqmill.cli.arguments import given_flags
from seqmill.cli.model_input import load_translator, stdin_batches
from seqmill.cli.output_paths import check_output

log = logging.getLogger(__name__)


def _write_alignment(
    number: int, alignment: Alignment | None, file: IO[str] | None, picture: str | None
) -> None:
    if file:
        record = alignment.to_json() if alignment else {"source": [], "output": [], "weights": []}
        print(json.dumps({"line": number} | record, ensure_ascii=False), file=file, flush=True)
    if picture and alignment:
        path = Path(picture)
        alignment.save_heat_map(path.with_stem(f"{path.stem}-{number}") if number > 1 else path)


def translate(options: Namespace) -> int | None:
    if options.heat_map:
        check_picture_name(options.heat_map)
    for name in filter(None, (options.attention, options.heat_map, options.output)):
        if name != options.heat_map:
            check_output(name, options.overwrite)
        if is_s3(name) and name == options.output:
            continue
        if Path(name).is_dir() or not Path(name).parent.is_dir():
            raise InputError(f"{name} cannot be written. Name a file in a folder that exists.")
    search = given_flags(options, "beam", "length_penalty", "batch_size", "max_tokens", "exact")
    search |= given_flags(options, "split_sentences", "split_over", "keep_codes", "protect")
    if not options.files:
        if options.output or options.address:
            raise InputError("--output and --address are for files. Name them after the model.")
        if options.encoding != "utf-8" and not options.glossary:
            raise InputError("--encoding is for files, and stdin is UTF-8. Name the file instead.")
        _translate_stdin(options, search)
        return None
    if options.n_best or options.attention or options.heat_map:
        raise InputError("--n-best, --attention and --heat-map are for stdin. Pipe the file in.")
    from seqmill.documents.formats import is_document  # It imports the readers.

    if any(map(is_document, options.files)):
        from seqmill.cli.commands.translate_document import translate_document

        translate_document(options, search)
        return None
    from seqmill.cli.commands.translate_files import translate_files  # It imports every stage.

    return translate_files(options, search)


def _translate_stdin(options: Namespace, search: dict[str, Any]) -> None:
    model = load_translator(options, search)
    search["attention"] = bool(options.attention or options.heat_map)
    model.n_best([], options.n_best or 1, **search)  # Check the settings before making a file.
    with ExitStack() as stack:
        file = options.attention and stack.enter_context(
            Path(options.attention).open("w", encoding="utf-8")
        )
        for numbers, lines in stdin_batches(1) if options.exact else stdin_batches():
            try:
                if options.n_best or search["attention"]:
                    results = model.n_best(lines, options.n_best or 1, **search)
                else:  # Skipping scores is faster.
                    results = [[each] for each in model.best(lines, **search)]
            except InputError as error:  # Only exact search refuses a line.
                raise InputError(f"stdin:{numbers[0]}: {error}") from None
            for number, ranked in zip(numbers, results, strict=True):
                for each in ranked:
                    print(
                        f"{number}\t{each.score:.4f}\t{each.text}" if options.n_best else each.text
                    )
                if ranked[0].warning:
                    log.warning("stdin:%d: %s", number, ranked[0].warning)
                _write_alignment(number, ranked[0].alignment, file, options.heat_map)
