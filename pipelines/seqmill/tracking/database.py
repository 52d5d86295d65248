"""A SQLite tracker's file: creating it atomically, repairing it, and reading a read-only one."""

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from seqcore.base.errors import InputError
from seqmill.store.folder import is_writable
from seqmill.tracking.relocation import EXPERIMENT_TAGS, artifact_folder, relocate

log = logging.getLogger(__name__)

DEFAULT_NAME = "mlflow.db"
_SCHEME = "sqlite:///"
# A new MLflow database already has one row in each of these tables.
_SEEDED_TABLES = ("alembic_version", "experiments", "workspaces")
_SQLITE_SUFFIXES = ("", "-journal", "-wal", "-shm")
_BUSY_TIMEOUT = 60


def database_uri(database: Path) -> str:
    if not set(str(database)) & set("%?"):
        return f"{_SCHEME}{database}"
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def database_file(uri: str) -> Path | None:
    if not uri.startswith(_SCHEME):
        return None
    from sqlalchemy import make_url

    return Path(make_url(uri).database or "").resolve()


def _with_suffix(database: Path, suffix: str) -> Path:
    return database.with_name(database.name + suffix)


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=_BUSY_TIMEOUT))


def _damaged(database: Path, cause: object) -> InputError:
    return InputError(
        f"MLflow cannot open {database}: {str(cause).partition(chr(10))[0]}\nIt may hold runs, so "
        "it is left as it is. Restore it from a backup, or move it aside and run each job again: "
        "that registers the models anew, from the weights in the store."
    )


def _holds_records(database: Path) -> bool:
    """Return whether the database holds any rows besides those of MLflow's own setup."""
    try:
        with _connect(database) as connection:
            tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                quoted, seeded = table.replace('"', '""'), int(table in _SEEDED_TABLES)
                query = f'SELECT 1 FROM "{quoted}" LIMIT 1 OFFSET {seeded}'
                if connection.execute(query).fetchone():
                    return True
    except sqlite3.DatabaseError as error:
        # Every run logs a file, so a store with no artifacts has had no run.
        is_unused = database.name == DEFAULT_NAME and not artifact_folder(database).exists()
        if isinstance(error, sqlite3.OperationalError) or not is_unused:
            raise _damaged(database, error) from None
    return False


def _open_in_mlflow(database: Path) -> None:
    """Have MLflow create any missing tables and check the schema's version."""
    # A pooled connection would keep using the file after it is moved or replaced.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with _connect(database) as connection:  # MLflow would retry an unreadable file for minutes.
        connection.execute("PRAGMA schema_version")
    SqlAlchemyStore(database_uri(database), artifact_folder(database).as_uri())


def _open_error(database: Path) -> Exception | None:
    try:
        _open_in_mlflow(database)
    except Exception as error:  # From SQLite, SQLAlchemy, Alembic or MLflow itself.
        return error
    return None


def _create(database: Path) -> None:
    """Build the database under another name and rename it, as MLflow's setup is not atomic."""
    draft = _with_suffix(database, ".new")
    for suffix in _SQLITE_SUFFIXES:
        _with_suffix(draft, suffix).unlink(missing_ok=True)
        _with_suffix(database, suffix).unlink(missing_ok=True)  # A stale journal would be replayed.
    _open_in_mlflow(draft)
    with _connect(draft) as connection, connection:
        # A job named "Default" uses MLflow's first experiment, so that must be movable too.
        folder = artifact_folder(database).as_uri()
        connection.execute("UPDATE experiments SET artifact_location = ?", [folder])
        connection.executemany(
            "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, 0)",
            EXPERIMENT_TAGS.items(),
        )
    draft.replace(database)


def _create_or_check(database: Path) -> None:
    if not database.exists() or not _holds_records(database):
        with filelock.FileLock(_with_suffix(database, ".lock")):
            is_unused = database.exists() and not _holds_records(database)
            if is_unused and (not database.stat().st_size or _open_error(database)):
                log.info("%s was left half made and has no runs, so it is made again.", database)
                database.replace(_with_suffix(database, ".broken"))
            if not database.exists():
                _create(database)
    if cause := _open_error(database):
        raise _damaged(database, cause)


def require_writable(database: Path) -> None:
    if not _is_writable(database):
        raise InputError(
            f"The tracker {database} is read-only, and this command must write to it. Make it and "
            "its folder writable, or set MLFLOW_TRACKING_URI to another."
        )


def _is_writable(database: Path) -> bool:
    # SQLite writes its journal beside the file.
    return is_writable(database) and is_writable(database.parent)


def prepare(database: Path) -> None:
    """Create or check the database, and update its addresses if its folder has moved."""
    require_writable(database)
    _create_or_check(database)
    with _connect(database) as connection:
        relocate(connection, artifact_folder(database), may_copy=True)


@contextmanager
def readable(database: Path) -> Iterator[Path]:
    """Yield the prepared database or, if it is read-only, a prepared copy of it."""
    if _is_writable(database):
        prepare(database)
        yield database
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.db")
        for suffix in _SQLITE_SUFFIXES:
            if _with_suffix(database, suffix).exists():
                shutil.copyfile(_with_suffix(database, suffix), _with_suffix(copy, suffix))
        if cause := _open_error(copy):
            raise _damaged(database, cause)
        with _connect(copy) as connection:
            relocate(connection, artifact_folder(database), may_copy=False)
        yield copy
