"""The sources of a submitted job that its client has read into the store."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from seqmill.base.addresses import shown_path
from seqmill.config.data import DataConfig
from seqmill.sources.files.locate import Location
from seqmill.sources.scan import Scan

Files = list[tuple[Location, Scan]]
# Under a source's key, such as "data.train[0]": its groups of line-aligned files, as plain data.
Uploads = Mapping[str, Sequence[Sequence[Sequence[Any]]]]


def as_upload(groups: Sequence[Files]) -> list[list[list[Any]]]:
    def plain(file: Location) -> dict[str, Any]:
        return asdict(replace(file, address=shown_path(file.address)))

    return [[[plain(file), asdict(found)] for file, found in files] for files in groups]


@dataclass(frozen=True, kw_only=True)
class UploadedData(DataConfig):
    """Rows still trace to the client's files, which the cluster never opens."""

    uploads: Uploads = field(compare=False, repr=False)

    def groups(self, key: str) -> list[Files]:
        return [
            [(Location(**location), Scan(**found)) for location, found in group]
            for group in self.uploads.get(key, ())
        ]
