"""Hugging Face `datasets` sources, resolved to the files that hold their rows."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.importing import import_extra
from seqmill.base.credentials import redact
from seqmill.config.data import Source
from seqmill.sources.files.location import Location

_SAVE_TO_DISK_FILES = ("dataset_dict.json", "state.json")
_SPLIT_NAMES = {"in_domain": ("train",), "valid": ("validation", "valid", "dev")}


def _is_saved(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _SAVE_TO_DISK_FILES)


def is_dataset(folder: Path) -> bool:
    card = folder / "README.md"
    return _is_saved(folder) or (card.is_file() and b"\nconfigs:" in card.read_bytes())


def _pick_split(available: Collection[str], wanted: tuple[str, ...], name: str, key: str) -> str:
    if split := next((each for each in wanted if each in available), None):
        return split
    listed = ", ".join(map(str, available))
    raise InputError(f'The dataset {name} has no rows in "{wanted[0]}". Set {key}.split: {listed}.')


def _cache_files(dataset: Any) -> list[str]:
    return [file["filename"] for file in dataset.cache_files]


def _in_folder(name: str, source: Source, wanted: tuple[str, ...], key: str) -> list[Location]:
    datasets = import_extra("datasets")
    if source.revision:
        raise ConfigError(f"{key}.revision", f"is for the Hub, and {name} is a folder. Remove it.")
    if _is_saved(Path(name)):
        loaded = datasets.load_from_disk(name, keep_in_memory=False)
        splits = loaded if isinstance(loaded, dict) else {wanted[0]: loaded}
        files = {split: _cache_files(each) for split, each in splits.items()}
    else:
        # Read the folder's own files, so that rows trace to them and no cache can be out of date.
        files = datasets.load_dataset_builder(name, source.subset).config.data_files
    split = _pick_split([each for each in files if files[each]], wanted, name, key)
    return list(map(Location, files[split]))


def _commit_of(builder: Any) -> str | None:
    """Return the Hub commit, after which `datasets` names the builder's cache folder."""
    folder = Path(builder.cache_dir).name
    return folder if re.fullmatch("[0-9a-f]{40}", folder) else None


def _builder(name: str, source: Source, wanted: tuple[str, ...]) -> tuple[Any, bool]:
    """Return a builder, and whether it uses seqmill's own cache, which may hold just one split."""
    datasets = import_extra("datasets")
    # Offline, `datasets` takes the newest copy in a cache, whatever revision it is asked for.
    folders = (quote(each, safe="") for each in (source.revision or "main", "+".join(wanted)))
    cache = Path(datasets.config.HF_DATASETS_CACHE, "seqmill", *folders)
    try:
        options = {"revision": source.revision, "cache_dir": str(cache)}
        return datasets.load_dataset_builder(name, source.subset, **options), True
    except ConnectionError as unreachable:
        # The user may have filled the usual cache with `load_dataset`, to work offline.
        builder = datasets.load_dataset_builder(name, source.subset, revision=source.revision)
        if source.revision not in (None, "main", _commit_of(builder)):
            raise unreachable from None
        return builder, False


def _on_hub(name: str, source: Source, wanted: tuple[str, ...], key: str) -> list[Location]:
    builder, is_own_cache = _builder(name, source, wanted)
    files = builder.config.data_files  # A builder that reads the cache has none.
    split = _pick_split(files or builder.info.splits, wanted, name, key)
    if files and is_own_cache:
        builder.config.data_files = type(files)({split: files[split]})
    # `datasets` would otherwise complain that the other splits are missing.
    builder.download_and_prepare(verification_mode="no_checks")
    paths = _cache_files(builder.as_dataset(split=split, in_memory=False))
    if not (commit := _commit_of(builder)):
        return list(map(Location, paths))
    alias = f"hf://datasets/{name}@{commit}/{builder.config.name}/{split}"
    return [
        Location(path, alias=f"{alias}/{number}" if len(paths) > 1 else alias, commit=commit)
        for number, path in enumerate(paths, start=1)
    ]


def data_files(name: str, source: Source, split: str, key: str) -> list[Location]:
    wanted = (source.split,) if source.split else _SPLIT_NAMES.get(split, (split,))
    datasets = import_extra("datasets")
    datasets.disable_progress_bars()
    try:
        return (_in_folder if Path(name).is_absolute() else _on_hub)(name, source, wanted, key)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        fix = f"Check {key}.path, `subset` and `revision`."
        message = f"The dataset {name} cannot be loaded. {fix} {error.__cause__ or error}"
        raise InputError(redact(message)) from None
