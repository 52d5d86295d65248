"""Fetching a sentence-transformers model by its Hub name or its folder, without unneeded files."""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from seqcore.base.errors import InputError
from seqmill.base.addresses import is_hub_name, is_registered
from seqmill.store.bucket import local_folder
from seqmill.tracking.hub import download_files

_MODULES = "modules.json"
_SETTINGS = (".json", ".txt", ".model")


def _needed(names: Collection[str], folder: Path) -> list[str]:
    """Choose each module's settings, and its weights in one format. Repositories hold several."""
    modules = json.loads((folder / _MODULES).read_bytes()) if _MODULES in names else []
    places = {PurePosixPath(each["path"]) for each in modules} | {PurePosixPath()}
    paths = [
        path for path in map(PurePosixPath, names) if {path.parent, *path.parents[:-1]} & places
    ]
    with_safetensors = {path.parent for path in paths if path.suffix == ".safetensors"}

    def is_needed(path: PurePosixPath) -> bool:
        is_only_weights = path.match("pytorch_model*.bin") and path.parent not in with_safetensors
        return path.suffix in (*_SETTINGS, ".safetensors") or is_only_weights

    return sorted(map(str, filter(is_needed, paths)))


@contextmanager
def encoder_folder(model: str) -> Iterator[tuple[Path, str]]:
    """Yield a folder with links to the model's files, and an address that will always mean it."""
    if is_registered(model):
        source, address = None, model
    elif is_hub_name(model, Path.cwd()):
        source, address = download_files(model, _MODULES, _needed)
    else:
        source, address = local_folder(model), model
    if not source or not any((source / each).is_file() for each in (_MODULES, "config.json")):
        raise InputError(
            f"{model} is not a sentence-transformers model. Name its folder, or one on the Hub, "
            'such as "sentence-transformers/LaBSE". For a translator, use kind = "translator".'
        )
    names = [x.relative_to(source).as_posix() for x in source.rglob("*") if x.is_file()]
    with tempfile.TemporaryDirectory() as scratch:
        for name in _needed(names, source):
            (link := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((source / name).resolve())
        yield Path(scratch), address
