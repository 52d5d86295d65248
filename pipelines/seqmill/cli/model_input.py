"""What a command that uses a model takes in: the model, its flags, and text."""

import fcntl
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader, BytesIO
from itertools import islice
from typing import Any, cast

from seqcore.base.errors import InputError
from seqcore.inference.language_model import LanguageModel
from seqmill.workflows.models import load_model, require_command

_LINES_AT_ONCE = 4096
_BYTES_AT_ONCE = 1 << 20


def load(address: str, options: Namespace) -> Any:
    model = load_model(address, store=options.store)
    require_command(model, options.command, address)
    is_language_model = isinstance(model, LanguageModel)
    if getattr(options, "label", None) is not None and not is_language_model:
        raise InputError(f"--label is for language models, and {address} is {model.title}.")
    return model


def _as_they_come(size: int) -> Iterator[list[bytes]]:
    """Yield the whole lines that have arrived, so that none waits for a later one."""
    # A pipe of the usual size holds too few lines to sort into good batches.
    with suppress(OSError, AttributeError):  # It is no pipe, or this is not Linux.
        fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, _BYTES_AT_ONCE)
    unfinished = bytearray()
    while block := cast(BufferedReader, sys.stdin.buffer).read1(_BYTES_AT_ONCE):
        if end := block.rfind(b"\n") + 1:
            lines, unfinished = BytesIO(unfinished + block[:end]), bytearray()
            yield from iter(partial(_take, lines, size), [])
        unfinished += block[end:]
    if unfinished:
        yield [bytes(unfinished)]


def _take(lines: Iterable[bytes], size: int) -> list[bytes]:
    return list(islice(lines, size))


def batches(
    size: int = _LINES_AT_ONCE, may_wait: bool = False
) -> Iterator[tuple[range, list[str]]]:
    """Yield stdin's lines with their numbers. They are read as bytes, where only LF ends one.

    With `may_wait`, batches are full, and so the same however the input arrives.
    """
    first, is_full = 1, may_wait and not sys.stdin.isatty()
    for batch in (
        iter(partial(_take, sys.stdin.buffer, size), []) if is_full else _as_they_come(size)
    ):
        try:
            lines = (
                b"".join(batch)
                .decode("utf-8-sig" if first == 1 else "utf-8")
                .split("\n")[: len(batch)]
            )
        except UnicodeDecodeError as error:
            number = first + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"stdin:{number}: the bytes are not valid UTF-8. Convert the input, such as with "
                "iconv."
            ) from None
        yield range(first, first := first + len(lines)), lines
        sys.stdout.flush()


def argument(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise InputError("The text is not valid UTF-8. Check the terminal's encoding.")
    return text


def chosen(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def given(options: Namespace) -> Iterable[tuple[range, list[str]]]:
    return batches() if options.text is None else [(range(1, 2), [argument(options.text)])]
