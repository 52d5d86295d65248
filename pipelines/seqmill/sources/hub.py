"""Hugging Face `datasets` sources, resolved to the files that hold their rows."""

from collections.abc import Mapping
from pathlib import Path

from seqcore.errors import InputError
from seqcore.importing import import_extra
from seqmill.sources.config import Source

_SAVED_MARKS = ("dataset_dict.json", "state.json")
_USUAL_NAMES = {"in_domain": ("train",), "valid": ("validation", "valid", "dev")}


def _is_saved(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _SAVED_MARKS)


def is_dataset(folder: Path) -> bool:
    card = folder / "README.md"
    return _is_saved(folder) or (card.is_file() and b"\nconfigs:" in card.read_bytes())


def _files_by_split(name: str, subset: str | None, only_split: str) -> Mapping[str, list[str]]:
    datasets = import_extra("datasets")
    datasets.disable_progress_bars()
    if _is_saved(Path(name)):
        loaded = datasets.load_from_disk(name, keep_in_memory=False)
    elif Path(name).is_absolute():
        # The folder's own files, so that rows trace to them and no cache can be out of date.
        return datasets.load_dataset_builder(name, subset).config.data_files
    else:
        loaded = datasets.load_dataset(name, subset, keep_in_memory=False)
    splits = loaded if isinstance(loaded, dict) else {only_split: loaded}
    return {key: [file["filename"] for file in each.cache_files] for key, each in splits.items()}


def data_files(name: str, source: Source, split: str, key: str) -> list[str]:
    wanted = (source.split,) if source.split else _USUAL_NAMES.get(split, (split,))
    try:
        files = _files_by_split(name, source.subset, wanted[0])
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The dataset {name} cannot be loaded. Check {key}.path and `subset`. {error}"
        ) from error
    for each in wanted:
        if files.get(each):
            return list(files[each])
    found = ", ".join(map(str, files))
    raise InputError(f'The dataset {name} has no rows in "{wanted[0]}". Set {key}.split: {found}.')
