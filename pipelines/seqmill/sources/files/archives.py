"""Zip archives that hold one corpus file, which is then read by its own name and format."""

import re
import tempfile
import zipfile
from dataclasses import replace
from pathlib import PurePosixPath

from seqmill.sources.files import remote
from seqmill.sources.files.locate import Location
from seqmill.sources.files.streams import explained, member_names, version_stamp
from seqmill.store import Store, digest_of

# A zip's table of contents is at its end. One that is longer than this lists many files.
_CONTENTS_BYTES = 1 << 20
_ABOUT_THE_CORPUS = re.compile(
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


def _only_member(location: Location, store: Store, keep: bool) -> str | None:
    stamp = version_stamp(location) if location.is_remote else None
    key = digest_of(["only member", stamp])
    if stamp and (note := store.recall("scans", key)):
        return str(note["member"]) or None
    with explained(location):
        names = _members(location)
    corpora = [name for name in names if not _ABOUT_THE_CORPUS.fullmatch(PurePosixPath(name).name)]
    candidates = corpora or names
    member = candidates[0] if len(candidates) == 1 else None
    if stamp and keep:
        store.remember("scans", key, {"member": member or ""})
    return member


def with_only_members(
    group: tuple[Location, ...], store: Store, keep: bool
) -> tuple[Location, ...]:
    """Name the member of each archive that has one. The store remembers it for a remote one."""

    def named(location: Location) -> Location:
        is_unopened = not location.member and location.name.lower().endswith(".zip")
        member = _only_member(location, store, keep) if is_unopened else None
        return replace(location, member=member, language=None) if member else location

    if group[0].language:  # The same archive stands once for each language.
        archive = named(group[0])
        return (archive,) if archive.member else group
    return tuple(map(named, group))
