"""Updating the addresses in a SQLite tracker after its folder was renamed or copied.

MLflow stores the absolute address of each experiment's, run's and model's files, and has no call
that changes one. They are rewritten in the database, so that MLflow's own tools see the change.
"""

import logging
import shutil
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

log = logging.getLogger(__name__)

EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
ARTIFACTS = "mlartifacts"
_FIRST_ADDRESS_TAG = "seqmill.first_address"  # Only versions that have moved have this tag.
_ADDRESS_COLUMNS = (
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def artifact_folder(database: Path) -> Path:
    """Return where artifacts go when no server decides it."""
    return database.parent / ARTIFACTS


def path_of(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))


def move_of(source: str | None, tags: Mapping[str, str]) -> tuple[Path, Path] | None:
    """Return the old and new name of the folder that a model version moved with, if it moved."""
    if not source or _FIRST_ADDRESS_TAG not in tags:
        return None
    old, new = path_of(tags[_FIRST_ADDRESS_TAG]), path_of(source)
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
    return old, new


def _former_roots(connection: sqlite3.Connection, root: str) -> list[str]:
    """Return the outdated artifact folders of seqmill's experiments. Others are left alone."""
    query = (
        "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
        "USING (experiment_id) WHERE key = ? AND value = ? AND artifact_location GLOB ? "
        "AND artifact_location != ?"
    )
    [tag] = EXPERIMENT_TAGS.items()
    return [uri for (uri,) in connection.execute(query, [*tag, f"file://*/{ARTIFACTS}", root])]


def _copy_in(source: Path, target: Path) -> None:
    log.info("Copying %s, which the tracker lists but lacks.", source)
    shutil.copytree(source, draft := target.with_name(f"{target.name}.new"), dirs_exist_ok=True)
    draft.rename(target)


def _rebase(connection: sqlite3.Connection, former: str, root: str, may_copy: bool) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO model_version_tags (key, value, name, version) "
        "SELECT ?, source, name, version FROM model_versions WHERE instr(source, ?) = 1",
        [_FIRST_ADDRESS_TAG, f"{former}/"],
    )
    for table, column in _ADDRESS_COLUMNS:
        query = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) = 1"
        for row, old in connection.execute(query, [f"{former}/"]).fetchall():
            new = root + old.removeprefix(former)
            source, target = path_of(old), path_of(new)
            # The files are still at the old place if the database was moved without them, or if
            # MLflow wrote to it before its addresses were updated.
            if not target.exists() and ".." not in target.parts and source.is_dir():
                if not may_copy:
                    continue
                _copy_in(source, target)
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [new, row])
    connection.execute(
        "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", [root, former]
    )


def relocate(connection: sqlite3.Connection, folder: Path, may_copy: bool) -> None:
    """Point everything that was stored beside the database at `folder`, in one transaction."""
    root = folder.as_uri()
    if not _former_roots(connection, root):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for former in _former_roots(connection, root):
            _rebase(connection, former, root, may_copy)
