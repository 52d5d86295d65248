"""Which files `translate` takes as lines, fills in, or refuses, by their names."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from seqcore.base.compression import DECOMPRESSORS, READ_ERRORS
from seqcore.base.errors import InputError
from seqcore.base.paths import expand_home
from seqmill.documents.interface import MAX_BYTES, Document
from seqmill.documents.po import PoDocument
from seqmill.documents.xliff import XliffDocument
from seqmill.sources.base.interface import naming_file
from seqmill.sources.formats import format_of, suffix_of
from seqmill.sources.scanning.format_choice import unsupported_kind

_DOCUMENTS: dict[str, Callable[[bytes, str], Document]] = {"po": PoDocument, "xliff": XliffDocument}
# A corpus may have such lines, but translating them one by one would destroy the file.
_MARKED_UP = {
    "Markdown": "md markdown mdx rmd qmd",
    "marked-up text": "rst adoc asciidoc tex latex texi textile org dita ditamap svg ipynb",
    "a table": "tsv",
    "a file of keys and strings": "ini toml ts rc",
}


def _format(name: str) -> str | None:
    return "po" if suffix_of(name) == ".pot" else format_of(name)


def is_document(name: str) -> bool:
    return _format(name) in _DOCUMENTS


def require_plain_lines(name: str, languages: Sequence[str]) -> None:
    """Refuse a format that cannot be written back. A suffix such as "ts" may be a language."""
    suffix = suffix_of(name).removeprefix(".")
    marked_up = (kind for kind, suffixes in _MARKED_UP.items() if suffix in suffixes.split())
    kind = (
        (format_of(name) and f"a .{suffix} file")
        or next(marked_up, None)
        or unsupported_kind(suffix)
    )
    if kind and suffix not in languages:
        raise InputError(
            f"{name} is {kind}, which `translate` cannot write back. It takes plain lines, PO and "
            "XLIFF. Convert the file to one of those, or pipe it in if it is plain lines."
        )


def read_document(name: str, encoding: str) -> Document:
    if not (path := expand_home(name)).is_file():
        raise InputError(
            f"There is no file {name}. A PO or XLIFF file must be on this machine, and no glob."
        )
    try:
        with (
            path.open("rb") as raw,
            DECOMPRESSORS.get(path.suffix.lower(), nullcontext)(raw) as file,
        ):
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{name} holds over {MAX_BYTES >> 20} MiB. Split it.")
        with naming_file(name):
            return _DOCUMENTS[str(_format(name))](content, encoding)
    except InputError as error:  # A document has no source, and so no keys.
        raise InputError(str(error).replace("the source's `encoding`", "--encoding")) from None
    except (*READ_ERRORS, UnicodeError, LookupError) as error:
        raise InputError(
            f"{name} cannot be read: {error}. Check the file and --encoding."
        ) from None
