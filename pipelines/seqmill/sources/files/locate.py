"""Resolving a source's paths, globs and URLs to groups of line-aligned files."""

import glob
from dataclasses import replace
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.base.addresses import full_address, is_s3, is_url, local_path, shown_path
from seqmill.config.data import Source
from seqmill.sources.files import globs, hf_datasets
from seqmill.sources.files.location import Location
from seqmill.sources.files.name_languages import languages_in_name

FileGroup = list[Location]


def _expand(pattern: str, root: str, key: str) -> list[globs.GlobMatch]:
    pattern = full_address(pattern, root)
    if is_s3(pattern) and set("@:") & set(pattern.split("/")[2]):
        raise InputError(f"{key} has keys in its address. Put them in the usual AWS variables.")
    if is_url(pattern):
        if not is_s3(pattern) or not glob.has_magic(pattern):
            return [globs.GlobMatch(pattern)]
        full_path, files = pattern, globs.s3_matches(pattern)
    else:
        path = local_path(pattern)
        full_path = str(Path(root) / path)
        if Path(full_path).is_dir():
            raise InputError(
                f'{full_path} is a folder. In {key}, use a glob such as "{path / "*.tsv"}", or '
                'format = "datasets".'
            )
        if Path(full_path).exists():
            return [globs.GlobMatch(full_path)]
        files = globs.local_matches(root, path)
    if files:
        return files
    hint = " Separate folders with /, not \\." if "\\" in pattern else ""
    raise InputError(
        f"No file matches {full_path}. Correct {key}.path, or data.root, which is relative to the "
        f"job file.{hint}"
    )


def _with_checksums(groups: list[FileGroup], source: Source, key: str) -> list[FileGroup]:
    count, checksums = sum(map(len, groups)), iter(source.checksums)
    if len(source.checksums) not in (0, count):
        raise InputError(
            f"{key}.path matches {count} file(s), and its sha256 lists {len(source.checksums)}. "
            "Put the files back as they were, or list a checksum for each."
        )
    return [[replace(file, sha256=next(checksums, None)) for file in group] for group in groups]


def _with_members(files: FileGroup, source: Source, languages: tuple[str, ...]) -> FileGroup:
    """Give a zip archive one location for each member or language that is read from it."""
    if source.members:
        pairs = zip(files * (len(source.members) // len(files)), source.members, strict=True)
        return [replace(file, member=member) for file, member in pairs]
    if len(files) == 1 and files[0].name.lower().endswith(".zip"):
        named = languages_in_name(files[0].name, languages) if source.is_open(languages) else ()
        languages = named if len(named) > 1 else languages  # As in OPUS's de-en.txt.zip.
        return [replace(files[0], language=each) for each in languages]
    return files


def locate(
    source: Source, root: str, languages: tuple[str, ...], split: str, key: str
) -> list[FileGroup]:
    """Return the source's files. `key` names the source in messages, as in "data.train[0]"."""
    first = source.paths[0]
    folder = None if is_url(first) else Path(root) / local_path(first)
    if source.format == "datasets" or (folder and hf_datasets.is_dataset(folder)):
        name = str(folder.absolute()) if folder and folder.is_dir() else first
        files = hf_datasets.data_files(name, source, split, key)
        return _with_checksums([[file] for file in files], source, key)
    matches = [_expand(pattern, root, key) for pattern in source.paths]
    patterns = [shown_path(each, root) for each in source.paths]
    paths = globs.pair_up(matches, patterns, languages, key)
    groups = _with_checksums([list(map(Location, group)) for group in paths], source, key)
    return [_with_members(files, source, languages) for files in groups]
