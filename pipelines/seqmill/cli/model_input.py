"""What a command that uses a model takes in: the model, its flags, and text."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from seqcore.errors import InputError
from seqcore.trained.language_model import LanguageModel
from seqmill.loading import load_model

_LINES_AT_ONCE = 4096


def load(address: str, options: Namespace) -> Any:
    model = load_model(address, store=options.store)
    command = f"export --to {options.to}" if options.command == "export" else options.command
    if command not in model.commands:
        why = getattr(model, "why_not_generate", "") if command == "generate" else ""
        raise InputError(
            f"{address} is {model.title}, which `{command}` cannot use. Its commands are: "
            f"{', '.join(model.commands)}. {why}".rstrip()
        )
    is_language_model = isinstance(model, LanguageModel)
    if getattr(options, "label", None) is not None and not is_language_model:
        raise InputError(f"--label is for language models, and {address} is {model.title}.")
    return model


def batches(size: int = _LINES_AT_ONCE) -> Iterator[tuple[range, list[str]]]:
    """Yield stdin's lines with their numbers. They are read as bytes, where only LF ends one."""
    first = 1
    while batch := list(islice(sys.stdin.buffer, 1 if sys.stdin.isatty() else size)):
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
