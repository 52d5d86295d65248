"""The [data] table of a job file."""

from dataclasses import dataclass
from typing import Literal

from seqcore.errors import ConfigError, require_at_least

_LIGHTEST, _HEAVIEST = 0.001, 1000


@dataclass(frozen=True, kw_only=True)
class Source:
    path: str | tuple[str, ...]
    name: str | None = None
    format: Literal["tsv", "text"] | None = None
    member: str | tuple[str, ...] | None = None
    columns: tuple[int, ...] | None = None
    encoding: str = "utf-8"
    undecodable: Literal["error", "drop"] = "error"
    weight: float = 1.0

    def __post_init__(self) -> None:
        if not _LIGHTEST <= self.weight <= _HEAVIEST:
            raise ConfigError("weight", f"is {self.weight}; use {_LIGHTEST} to {_HEAVIEST}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ConfigError(
                "encoding", f'is "{self.encoding}"; use a name such as "utf-16" or "cp1252"'
            ) from None
        if not self.paths or not all(self.paths):
            raise ConfigError("path", "is empty; name a file, a glob or a URL")
        if self.columns and min(self.columns) < 1:
            raise ConfigError("columns", f"is {list(self.columns)}; count columns from 1")
        if self.members and len(self.paths) not in (1, len(self.members)):
            raise ConfigError("member", "needs one entry for each entry of path")

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path

    @property
    def members(self) -> tuple[str, ...]:
        return (self.member,) if isinstance(self.member, str) else self.member or ()

    @property
    def files_per_row(self) -> int:
        return max(len(self.paths), len(self.members))

    def is_tsv(self, sides: int) -> bool:
        return self.format == "tsv" or bool(self.columns) or self.files_per_row < sides

    def check_sides(self, sides: int, key: str) -> None:
        """Check that the source gives one text for each of the job's languages."""
        is_table = self.format != "text" and self.files_per_row == 1
        if not is_table and self.files_per_row != sides:
            raise ConfigError(
                f"{key}.path",
                f"names {self.files_per_row} file(s) for {sides} language(s); "
                "give one tab-separated file, or one file per language",
            )
        if not is_table and self.is_tsv(sides):
            raise ConfigError(f"{key}.path", "must be a single file to be read by columns")
        if self.columns is not None and len(self.columns) != sides:
            raise ConfigError(f"{key}.columns", f"needs {sides} entries, one per language")


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    root: str = "."
    train: tuple[Source, ...]
    valid: tuple[Source, ...] = ()
    test: tuple[Source, ...] = ()
    holdout: int | None = None
    chunk_lines: int = 100_000
    partitions: int | None = None

    def __post_init__(self) -> None:
        require_at_least(self, holdout=0, chunk_lines=1, partitions=1)
        if not self.train:
            raise ConfigError("train", 'is empty; list a source, such as { path = "corpus.tsv" }')
        valid_names = {"valid", *(source.name for source in self.valid)} - {None}
        for split, taken in (("valid", {"train", "test"}), ("test", {"train", *valid_names})):
            for index, source in enumerate(getattr(self, split)):
                if source.weight != 1:
                    raise ConfigError(f"{split}[{index}].weight", "is for training sources only")
                if source.name in taken:
                    raise ConfigError(
                        f"{split}[{index}].name", f'is "{source.name}", which another split has'
                    )

    @property
    def splits(self) -> dict[str, tuple[Source, ...]]:
        return {"train": self.train, "valid": self.valid, "test": self.test}
