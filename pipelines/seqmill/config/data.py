"""The [data] table of a job file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from seqcore.base.errors import ConfigError, require_at_least
from seqcore.decoding.config import SamplingConfig
from seqcore.tasks.spec import LABEL, TAGS
from seqcore.text.filters.config import FilterConfig
from seqcore.tokenizers.config import as_tuple
from seqmill.base.addresses import shown_path

_LIGHTEST, _HEAVIEST = 0.001, 1000
_MAX_PARTITIONS = 65_536

Format = Literal[
    "text", "tsv", "csv", "xlsx", "jsonl", "parquet", "arrow",
    "tmx", "xliff", "po", "sgml", "xml", "conllu", "tagged", "labelled", "datasets",
]  # fmt: skip
Column = int | str
SOURCE_LISTS = ("train", "valid", "test", "in_domain")  # The keys of [data] that list sources.

# A file's SHA-256, or the composite digest of a very large file, which ends in its count of parts.
DIGEST_PATTERN = r"[0-9a-f]{64}(-[1-9]\d*)?"


def has_labels(sides: Sequence[str]) -> bool:
    return sides[-1] in (LABEL, TAGS)


@dataclass(frozen=True, kw_only=True)
class SourceTranslation:
    """The model that writes the missing side of a source that has one language."""

    model: str
    language: str | None = None  # If unset, a run fills in the language that the model reads.
    beam: int | None = None
    sample: bool = False
    top_k: int = 10
    seed: int = 1
    tag: str | None = None

    def __post_init__(self) -> None:
        require_at_least(self, beam=1, top_k=0, seed=0)
        if self.sample and self.beam:
            raise ConfigError("beam", "is set beside `sample`; keep one of the two")
        for key in ("top_k", "seed"):
            if not self.sample and getattr(self, key) != getattr(SourceTranslation, key):
                raise ConfigError(key, "needs sample = true")
        if self.tag is not None and self.tag.split() != [self.tag]:
            raise ConfigError("tag", f'is {self.tag!r}; use one word, such as "<bt>"')

    @property
    def sampling(self) -> SamplingConfig | None:
        return SamplingConfig(top_k=self.top_k or None, seed=self.seed) if self.sample else None


@dataclass(frozen=True, kw_only=True)
class Source:
    """One entry of data.train, data.valid, data.test or data.in_domain."""

    path: str | tuple[str, ...]
    name: str | None = None
    languages: tuple[str, ...] | None = None
    format: Format | None = None
    member: str | tuple[str, ...] | None = None
    sha256: str | tuple[str, ...] | None = None
    columns: tuple[Column, ...] | None = None
    score_column: Column | None = None
    separator: str | None = None
    sheet: str | None = None
    subset: str | None = None
    split: str | None = None
    revision: str | None = None
    encoding: str = "utf-8"
    undecodable: Literal["error", "drop"] = "error"
    weight: float = 1.0
    filter: FilterConfig | None = None  # `load_job` fills in its missing keys from [filter].
    translate: SourceTranslation | None = None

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
        for key, columns in (("columns", self.columns), ("score_column", [self.score_column])):
            if any(isinstance(column, int) and column < 1 for column in columns or ()):
                raise ConfigError(key, "has a number below 1; count columns from 1")
        if self.members and len(self.paths) not in (1, len(self.members)):
            raise ConfigError("member", "needs one entry for each entry of path")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ConfigError("separator", f'is {self.separator!r}; use one character, such as ";"')
        is_hex = all(re.fullmatch(DIGEST_PATTERN, each) for each in self.checksums)
        if not is_hex or len(self.checksums) % len(self.paths):
            raise ConfigError("sha256", "needs 64 hexadecimal digits for each file")

    @property
    def paths(self) -> tuple[str, ...]:
        return as_tuple(self.path)

    @property
    def members(self) -> tuple[str, ...]:
        return as_tuple(self.member)

    @property
    def checksums(self) -> tuple[str, ...]:
        return tuple(each.lower() for each in as_tuple(self.sha256))

    @property
    def files_per_row(self) -> int:
        return max(len(self.paths), len(self.members))

    def sides(self, job_sides: Sequence[str]) -> tuple[str, ...]:
        """Return the sides that the source's files hold, or with `is_open` may hold."""
        if self.translate:
            return (self.translate.language or "one language",)
        return self.languages if self.languages and not has_labels(job_sides) else (*job_sides,)

    def is_open(self, job_sides: Sequence[str]) -> bool:
        """Say whether it is left to each file which of the job's many languages it has."""
        is_stated = self.languages or self.columns or self.translate
        return len(job_sides) > 2 and not has_labels(job_sides) and not is_stated

    def check_sides(self, job_sides: Sequence[str], key: str) -> None:
        """Check that the files and columns match the sides. `key` names the source."""
        sides = self.sides(job_sides)
        is_per_side = self.format in ("text", "sgml") or self.files_per_row > 1
        is_enough = self.is_open(job_sides) and self.files_per_row > 1
        if is_per_side and self.files_per_row != len(sides) and not is_enough:
            raise ConfigError(
                f"{key}.path",
                f"names {self.files_per_row} file(s) for {' and '.join(sides)}; "
                "give one file that has them all, or one file for each",
            )
        # For aligned files, `columns` numbers the files, and so settles their order.
        numbers_files = set(self.columns or ()) == set(range(1, self.files_per_row + 1))
        needs_columns = (
            (self.columns and not (numbers_files and self.files_per_row > 1))
            or self.score_column
            or self.format not in (None, "text", "sgml")
        )
        if is_per_side and needs_columns:
            raise ConfigError(f"{key}.path", "must be a single file to be read by columns")
        if self.columns is not None and len(self.columns) != len(sides):
            hint = ", or set the source's `languages`" if len(sides) > 2 else ""
            problem = f"needs one entry each for {' and '.join(sides)}{hint}"
            raise ConfigError(f"{key}.columns", problem)


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    root: str = "."
    train: tuple[Source, ...]
    valid: tuple[Source, ...] = ()
    test: tuple[Source, ...] = ()
    in_domain: tuple[Source, ...] = ()
    labelled: bool = False
    holdout: int | None = None
    unseen_by: tuple[str, ...] = ()
    temperature: float = 2.0
    chunk_lines: int = 100_000
    partitions: int | None = None

    def __post_init__(self) -> None:
        require_at_least(self, holdout=0, temperature=1, chunk_lines=1, partitions=1)
        if (self.partitions or 0) > _MAX_PARTITIONS:
            raise ConfigError("partitions", f"is {self.partitions}; use 1 to {_MAX_PARTITIONS}")
        if not self.train:
            raise ConfigError("train", 'is empty; list a source, such as { path = "corpus.tsv" }')
        valid_names = {"valid", *(source.name for source in self.valid)} - {None}
        taken_names: dict[str, list[str | None]] = {
            "valid": ["train", "test"],
            "test": ["train", *valid_names],
            "in_domain": [],
        }
        for split, taken in taken_names.items():
            for index, source in enumerate(getattr(self, split)):
                for key, default in (("filter", None), ("weight", 1), ("translate", None)):
                    if getattr(source, key) != default:
                        raise ConfigError(f"{split}[{index}].{key}", "is for training sources only")
                if source.name in taken:
                    raise ConfigError(
                        f"{split}[{index}].name", f'is "{source.name}", which another split has'
                    )

    @property
    def splits(self) -> dict[str, tuple[Source, ...]]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def set_names(self) -> list[str]:
        """The names of the scored sets, assuming that there are enough rows to hold some out."""
        is_held_out = self.holdout != 0
        names = ["valid"] if self.valid or is_held_out else []
        names += [source.name for source in self.valid if source.name]
        names += [source.name or "test" for source in self.test]
        if is_held_out and not self.test:
            names.append("test")
        return list(dict.fromkeys(names))


def with_shown_paths(data: DataConfig) -> DataConfig:
    """Return the table with each path as it may be printed or logged."""

    def shown(source: Source) -> Source:
        paths = tuple(shown_path(each, data.root) for each in source.paths)
        return replace(source, path=paths[0] if isinstance(source.path, str) else paths)

    splits = {name: tuple(map(shown, getattr(data, name))) for name in SOURCE_LISTS}
    return replace(data, root=shown_path(data.root), **splits)  # type: ignore[arg-type]
