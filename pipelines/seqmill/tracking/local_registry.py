"""Finding a model in a store's own SQLite registry, without MLflow, which takes seconds to open.

This is the fast path of `registry.download_model_folder`. It leaves every other case to that
function: a named tracker, a store that has moved, and all errors.
"""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from seqcore.inference.model_folder import SETTINGS_FILE
from seqmill.store import FolderStore, Store
from seqmill.tracking.database import DEFAULT_NAME
from seqmill.tracking.relocation import artifact_folder, path_of

ADDRESS = re.compile(r"models:/([^/@]+)(?:/(\d+|(?i:latest))|@([\w-]+))")
_OTHER_REGISTRY = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_WORKSPACE")
_PACKAGED_FOLDER = "data/model"
# MLflow keeps a deleted version's row, and marks it by its stage.
_NEWEST_MATCH = """
SELECT version, coalesce(storage_location, source, '') FROM model_versions AS v
WHERE workspace = 'default' AND name = :name AND current_stage != 'Deleted_Internal'
AND (:is_latest OR version = :number OR version IN (
    SELECT version FROM registered_model_aliases
    WHERE workspace = v.workspace AND name = v.name AND alias = :alias
))
ORDER BY version DESC LIMIT 1
"""


def find_in_place(address: str, store: Store) -> tuple[Path, str] | None:
    """Return the registry's own folder, to be read only, and the address with its number."""
    parts = ADDRESS.fullmatch(address)
    if not parts or not isinstance(store, FolderStore) or any(map(os.getenv, _OTHER_REGISTRY)):
        return None
    name, number, alias = parts.groups()
    is_latest = (number or alias).lower() == "latest"
    wanted = {"name": name, "number": number, "alias": alias, "is_latest": is_latest}
    database = (store.root / DEFAULT_NAME).resolve()
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            found = connection.execute(_NEWEST_MATCH, wanted).fetchone()
    except sqlite3.Error:
        return None
    # After a move or a copy, the database still names the files at their old place.
    if not found or not found[1].startswith(f"{artifact_folder(database).as_uri()}/"):
        return None
    folder = path_of(found[1]) / _PACKAGED_FOLDER
    return (folder, f"models:/{name}/{found[0]}") if (folder / SETTINGS_FILE).is_file() else None
