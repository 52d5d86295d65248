"""Turns the files that a user names into corpora: one file each, or several line-aligned ones."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.base.addresses import is_s3, is_url, local_path
from seqmill.base.progress import ProgressBar, showing
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.files import globs
from seqmill.sources.files.archives import corpus_members
from seqmill.sources.files.location import Location
from seqmill.sources.survey import Survey, starts_with_utf8, survey
from seqmill.workflows.init.aligned_files import join_aligned
from seqmill.workflows.init.columns import FoundCorpus, contents_of

_SHARE_WITH_A_SEPARATOR = 0.9
_BESIDE_MOSES_FILES = (".xml", ".ids", ".scores")  # In an archive of OPUS.


def _addresses(named: str) -> list[str]:
    if is_url(named):
        is_glob = is_s3(named) and glob.has_magic(named)
        found = [each.file for each in globs.s3_matches(named)] if is_glob else [named]
    elif (path := local_path(named).absolute()).is_file():
        found = [str(path)]
    elif path.is_dir():
        raise InputError(f"{named} is a folder. Name its corpus files, as in {Path(named) / '*'}.")
    else:
        found = [each.file for each in globs.local_matches(str(Path.cwd()), local_path(named))]
    if not found:
        raise InputError(f"No file matches {named}.")
    return found


def _locations(address: str) -> list[Location]:
    if not (file := Location(address)).name.lower().endswith(".zip"):
        return [file]
    members = corpus_members(file)
    texts = [each for each in members if not each.endswith(_BESIDE_MOSES_FILES)]
    return [replace(file, member=each) for each in (texts if len(texts) > 1 else members)]


def _other_format(file: Survey) -> str | None:
    """Return the format that lines without tabs look like, whatever the file's suffix."""
    lines = [" ".join(cells) for cells in file.opening]
    if re.match(r'\{\s*"|<\?xml|<tmx', lines[0]):
        return "jsonl" if lines[0].startswith("{") else "xml"
    shares = (sum(separator in line for line in lines) / len(lines) for separator in ",;|")
    return "csv" if max(shares) >= _SHARE_WITH_A_SEPARATOR else None


def _look_at(location: Location, encoding: str) -> FoundCorpus:
    # --encoding is given once for all files, and would garble those among them that are UTF-8.
    if not is_utf8(encoding) and starts_with_utf8(location):
        encoding = "utf-8"
    file = survey(location, encoding)
    if not file.opening or not (contents := contents_of(file)).texts:
        raise InputError(f"{location} has no text. Leave it out.")
    is_one_text = file.format in ("text", "tsv") and len(contents.texts) == 1
    if is_one_text and (other := _other_format(file)):
        with suppress(InputError):  # Prose has commas too, so only two languages are proof.
            as_other = survey(location, encoding, other)
            table = FoundCorpus([as_other], contents_of(as_other))
            if len(set(table.languages) - {None}) > 1:
                return table
    return FoundCorpus([file], contents)


def with_encoding_hint(problem: str) -> str:
    hint = " For `init`, give it as --encoding, which applies to all files that are not UTF-8."
    return problem + hint * ("encoding" in problem)


def named_globs(named: Sequence[str | os.PathLike[str]], folder: Path) -> dict[str, set[Path]]:
    """Return each local glob that the user typed, as a job in `folder` has it, with its files."""
    names = (os.fspath(each) for each in named)
    found = {}
    for each in (x for x in names if glob.has_magic(x) and not is_url(x)):
        if not (path := local_path(each).absolute()).exists() and not glob.has_magic(str(folder)):
            written = path.relative_to(folder) if path.is_relative_to(folder) else path
            found[str(written)] = set(map(Path, _addresses(each)))
    return found


def find_corpora(named: Sequence[str | os.PathLike[str]], encoding: str) -> list[FoundCorpus]:
    # A shell's * lists folders and earlier job files too.
    named = [x for x in named if not Path(x).is_dir() and Path(x).suffix != ".toml"] or named
    addresses = dict.fromkeys(each for name in named for each in _addresses(os.fspath(name)))
    locations, found = [each for x in addresses for each in _locations(x)], []
    with showing(bar := ProgressBar("init", len(locations), "files")):
        for location in locations:
            try:
                found.append(_look_at(location, encoding))
            except InputError as error:
                raise InputError(with_encoding_hint(str(error))) from None
            bar.advance(1)
    return join_aligned(found)
