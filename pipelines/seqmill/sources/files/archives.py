"""Finding the one corpus file in a zip archive, so that its name can decide its format."""

import re
import tempfile
import zipfile
from dataclasses import replace
from pathlib import PurePosixPath

from seqmill.sources.files import remote
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import explaining_read_errors, member_names, version_stamp
from seqmill.store import Store, digest_of

# A zip's table of contents is at its end. If the table is longer than this, it lists many files.
_CONTENTS_BYTES = 1 << 20
_NOT_A_CORPUS = re.compile(
    r"(_about|readme|licen[cs]e|copying|notice|citation)(\.(txt|md|rst|html|pdf|bib|cff))?"
    r"|\.ds_store|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


def _members(location: Location) -> list[str]:
    if not location.is_remote:
        with zipfile.ZipFile(location.address) as archive:
            return member_names(archive)
    size, tail = remote.last_bytes(location.address, _CONTENTS_BYTES)
    with tempfile.TemporaryFile() as sparse:
        sparse.seek(size - len(tail))
        sparse.write(tail)
        try:
            return member_names(zipfile.ZipFile(sparse))
        except zipfile.BadZipFile:
            return []  # If the archive is damaged, reading it will say so.


def corpus_members(location: Location) -> list[str]:
    """Return the archive's files, without its README and the like unless it has nothing else."""
    with explaining_read_errors(location):
        names = _members(location)
    return [x for x in names if not _NOT_A_CORPUS.fullmatch(PurePosixPath(x).name)] or names


def _sole_member(location: Location, store: Store, may_write: bool) -> str | None:
    stamp = version_stamp(location) if location.is_remote else None
    key = digest_of(["only member", stamp])
    if stamp and (note := store.read_note("scans", key)):
        return str(note["member"]) or None
    candidates = corpus_members(location)
    member = candidates[0] if len(candidates) == 1 else None
    if stamp and may_write:
        store.write_note("scans", key, {"member": member or ""})
    return member


def with_sole_members(group: list[Location], store: Store, may_write: bool) -> list[Location]:
    """Set `member` for each archive with one corpus file. The store caches it for remote ones."""

    def with_member(location: Location) -> Location:
        lacks_member = not location.member and location.name.lower().endswith(".zip")
        member = _sole_member(location, store, may_write) if lacks_member else None
        return replace(location, member=member, language=None) if member else location

    if group[0].language:  # The group lists the same archive once for each language.
        archive = with_member(group[0])
        return [archive] if archive.member else group
    return list(map(with_member, group))
