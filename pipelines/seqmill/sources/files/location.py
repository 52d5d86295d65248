"""Where a corpus file is, and how messages name it."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from seqmill.base.addresses import is_url, is_web, shown_path
from seqmill.base.credentials import split_query


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL, and for a zip archive the member to read."""

    address: str
    member: str | None = None
    language: str | None = None  # For an OPUS archive: read the member with this suffix.
    sha256: str | None = None
    # For a cached file of a Hub data set: a name that is valid on any machine, and the Hub commit.
    alias: str | None = None
    commit: str | None = None

    def __str__(self) -> str:
        return f"{self.shown}/{self.member}" if self.member else self.shown

    @property
    def shown(self) -> str:
        return self.alias or shown_path(self.address)

    @property
    def spellings(self) -> set[str]:
        """The names that a user may give the file: as shown, as in the job, or with no query."""
        bare = split_query(self.address)[0] if is_web(self.address) else self.address
        member = f"/{self.member}" if self.member else ""
        return {each + member for each in (self.shown, self.address, bare)}

    @property
    def is_remote(self) -> bool:
        return is_url(self.address)

    @property
    def name(self) -> str:
        path = urlsplit(self.address).path if is_web(self.address) else self.address
        return Path(self.member or path).name
