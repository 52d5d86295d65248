"""The input of the commands that use a model: the model, its flags, and lines of text."""

import fcntl
import os
import select
import stat
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedReader, BytesIO
from itertools import islice
from typing import IO, Any, cast

from seqcore.backends.direction import WantedDirection
from seqcore.base.errors import InputError
from seqcore.base.memory import keep_freed_memory
from seqcore.base.work_done import reporting_to
from seqcore.inference.any_model import AnyModel
from seqcore.inference.language_model import LanguageModel
from seqcore.inference.translator import Translator
from seqcore.text.glossary import Glossary
from seqmill.base.progress import ProgressBar, showing
from seqmill.workflows.models import open_named, require_command

_LINES_AT_ONCE = 4096
_BYTES_AT_ONCE = 1 << 20
_BULK_BYTES = 4096  # More than someone types, and the least that a program's buffer holds.
_SECONDS_FOR_MORE = 0.005


def direction_of(options: Namespace) -> WantedDirection:
    return WantedDirection(options.source_language, options.target_language, options.prompt)


def load(address: str, options: Namespace) -> AnyModel:
    """Open the model, and check that the command can use it."""
    direction = direction_of(options) if options.command == "translate" else None
    model = open_named(address, options.store, direction)
    require_command(model, options.command, address)
    if getattr(options, "label", None) is not None and not isinstance(model, LanguageModel):
        raise InputError(f"--label is for language models, and {address} is {model.title}.")
    return model


def load_translator(options: Namespace, search: dict[str, Any]) -> Translator:
    """Open the model or the ensemble, and add any --glossary to `search`."""
    keep_freed_memory()
    model: Translator = load(options.model, options)
    if options.ensemble:
        model = model.ensemble(*(load(each, options) for each in options.ensemble))
    if options.glossary:
        from seqmill.sources.glossaries import read_glossary  # It imports every reader.

        terms = read_glossary(options.glossary, model.settings.languages, options.encoding)
        search["glossary"] = Glossary(terms)
    return model


def _is_more_coming() -> bool:
    with suppress(OSError, ValueError):  # stdin need not be a real file.
        return bool(select.select([sys.stdin], [], [], _SECONDS_FOR_MORE)[0])
    return False


def _arrived_bytes() -> Iterator[bytes]:
    """Yield stdin as it arrives. A bulk writer's pieces are joined, as small batches are slow."""
    read = cast(BufferedReader, sys.stdin.buffer).read1
    while piece := read(_BYTES_AT_ONCE):
        block = bytearray(piece)
        while piece and _BULK_BYTES <= len(block) < _BYTES_AT_ONCE and _is_more_coming():
            block += (piece := read(_BYTES_AT_ONCE))
        yield bytes(block)
        if not piece:  # A terminal reports the end only once.
            return


def _arrived_lines(size: int) -> Iterator[list[bytes]]:
    """Yield the whole lines that have arrived, in batches, without waiting to fill a batch."""
    # A pipe of the usual size holds too few lines to sort into good batches.
    with suppress(OSError, AttributeError):  # stdin is not a pipe, or this is not Linux.
        fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, _BYTES_AT_ONCE)
    unfinished = bytearray()
    for block in _arrived_bytes():
        if end := block.rfind(b"\n") + 1:
            lines, unfinished = BytesIO(unfinished + block[:end]), bytearray()
            yield from _full_batches(lines, size)
        unfinished += block[end:]
    if unfinished:
        yield [bytes(unfinished)]


def _full_batches(lines: Iterable[bytes], size: int) -> Iterator[list[bytes]]:
    while batch := list(islice(lines, size)):
        yield batch


def _file_size(stream: IO[str]) -> int | None:
    """Return None for a terminal or a pipe."""
    with suppress(OSError, ValueError):  # The stream need not be a real file.
        if stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
            return status.st_size
    return None


def _with_progress(batches: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Show progress while the caller works on a batch, but not while input is awaited."""
    bar, size, lines, taken = ProgressBar("stdin", unit="lines"), _file_size(sys.stdin), 0, 0
    bar.may_draw, bar.is_idle = None not in (size, _file_size(sys.stdout)), True
    with showing(bar), reporting_to(bar.advance):
        for batch in batches:
            lines, taken = lines + len(batch), taken + sum(map(len, batch))
            bar.total, bar.is_idle = size and round(lines * size / taken), False
            yield batch
            bar.done, bar.is_idle = lines, size is None


def stdin_batches(
    size: int = _LINES_AT_ONCE, may_wait: bool = False
) -> Iterator[tuple[range, list[str]]]:
    """Yield stdin's lines with their numbers. They are read as bytes, where only LF ends one.

    With `may_wait`, each batch is filled, so the batches do not depend on how the input arrives.
    """
    first, is_full = 1, may_wait and not sys.stdin.isatty()
    batches = _full_batches(sys.stdin.buffer, size) if is_full else _arrived_lines(size)
    for batch in _with_progress(batches):
        try:
            text = b"".join(batch).decode("utf-8-sig" if first == 1 else "utf-8")
        except UnicodeDecodeError as error:
            number = first + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"stdin:{number}: the bytes are not valid UTF-8. Convert the input, such as with "
                "iconv."
            ) from None
        yield range(first, first + len(batch)), text.split("\n")[: len(batch)]
        first += len(batch)
        sys.stdout.flush()


def checked_utf8(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise InputError("The text is not valid UTF-8. Check the terminal's encoding.")
    return text


def input_lines(options: Namespace) -> Iterable[tuple[range, list[str]]]:
    if options.text is None:
        return stdin_batches()
    return [(range(1, 2), [checked_utf8(options.text)])]
