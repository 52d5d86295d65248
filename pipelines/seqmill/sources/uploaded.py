"""The sources of a submitted job that the client has scanned and uploaded to the store."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from seqmill.base.addresses import shown_path
from seqmill.base.json_values import JsonDict
from seqmill.config.data import DataConfig
from seqmill.sources.files.location import Location
from seqmill.sources.scanning.bundles import scan_from_fields
from seqmill.sources.scanning.scan import ScannedFiles

# Each source's groups of files, as [location, scan] pairs, under a key such as "data.train[0]".
Uploads = Mapping[str, Sequence[Sequence[Sequence[JsonDict]]]]


def as_upload(groups: Sequence[ScannedFiles]) -> list[list[list[JsonDict]]]:
    def plain(file: Location) -> JsonDict:
        return asdict(replace(file, address=shown_path(file.address)))

    return [[[plain(file), asdict(scan)] for file, scan in files] for files in groups]


@dataclass(frozen=True, kw_only=True)
class UploadedData(DataConfig):
    """A job's data with the client's scans. The cluster never opens the client's files."""

    uploads: Uploads = field(compare=False, repr=False)

    def groups(self, key: str) -> list[ScannedFiles]:
        return [
            [(Location(**location), scan_from_fields(scan)) for location, scan in group]
            for group in self.uploads.get(key, ())
        ]
