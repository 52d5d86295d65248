"""The tracker is checked first, and its database survives being interrupted."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import seqmill
from seqcore.base.errors import InputError
from seqmill.store import open_store
from seqmill.tracking import aliases, client
from seqmill.tracking.registry import find_version
from seqmill.tracking.run import tracked_run
from workspace import Workspace


@pytest.fixture
def project(tmp_path):
    space = Workspace(tmp_path).job("a.txt", task="lm", languages=["en"])
    space.write("a.txt", "a b\nb a\n")
    space.store.mkdir()
    return space


def new_run(space, name="test", **options):
    with tracked_run(open_store(space.store), name, "key", has_work=True, **options) as run:
        return run


def execute(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def migrate_halfway(database, statements):
    """Leave what MLflow leaves when it is stopped after so many changes to the schema."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine, event

    engine, left = create_engine(f"sqlite:///{database}"), iter(range(statements))

    @event.listens_for(engine, "before_cursor_execute")
    def stop(connection, cursor, statement, *_):
        if statement.split()[0] in ("CREATE", "ALTER", "DROP") and next(left, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        _initialize_tables(engine)
    engine.dispose()


@pytest.mark.parametrize("statements", [0, 9, 40])
def test_a_half_made_database_with_no_run_mends_itself(project, statements):
    migrate_halfway(project.store / "mlflow.db", statements)
    run = new_run(project)
    assert project.mlflow().get_run(run.id).info.status == "FINISHED"


def test_an_interrupt_while_the_database_is_made_leaves_none(project):
    from sqlalchemy import Engine, event

    def stop(connection, cursor, statement, *_):
        if statement.lstrip().startswith("ALTER"):
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            new_run(project)
    finally:
        event.remove(Engine, "before_cursor_execute", stop)
    assert not (project.store / "mlflow.db").exists()
    assert new_run(project).id == new_run(project).id


def test_a_damaged_database_with_a_run_is_named_and_kept(project):
    run, database = new_run(project), project.store / "mlflow.db"
    run.client.log_text(run.id, "", "job.toml")
    execute(database, "UPDATE alembic_version SET version_num = 'unknown'")
    for damaged in (database.read_bytes(), database.read_bytes()[:5000], b"not a database" * 99):
        database.write_bytes(damaged)
        outcome = project.command("models")
        assert (outcome.status, f"cannot open {database}" in outcome.err) == (2, True), outcome.err
        assert database.read_bytes() == damaged


@contextmanager
def server_of_version(version):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in ("/health", "/version") else 404)
            self.end_headers()
            self.wfile.write(version.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_old_server_is_refused_before_any_stage(project, monkeypatch):
    with server_of_version("2.22.2") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert "version 2.22.2, and seqmill needs 3." in project.refusal(until=None)
    assert not (project.store / "clean").exists()


def test_names_that_databricks_would_refuse_are_refused_without_asking_it(project, monkeypatch):
    job, store = seqmill.load_job(project.job_file), open_store(project.store)
    monkeypatch.setattr(client, "connect", lambda uri: pytest.fail(f"It asked {uri}."))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://profile")
    with pytest.raises(InputError, match=r'experiment must be a path.*"/Shared/test"'):
        client.require_usable(store, job)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    with pytest.raises(InputError, match=r"CATALOG\.SCHEMA\.MODEL"):
        client.require_usable(store, replace(job, experiment="/Shared/test"))


def test_jobs_share_an_experiment_but_no_run(project):
    one, other = (new_run(project, name, experiment="/Shared/mt") for name in ("one", "other"))
    assert (one.id != other.id, one.experiment_id) == (True, other.experiment_id)
    assert one.client.get_experiment(one.experiment_id).name == "/Shared/mt"
    one.client.delete_experiment(one.experiment_id)
    job = replace(seqmill.load_job(project.job_file), experiment="/Shared/mt")
    with pytest.raises(InputError, match="is deleted"):
        client.require_usable(open_store(project.store), job)


def test_latest_is_the_highest_version_in_any_stage(project):
    mlflow = project.mlflow()
    mlflow.create_registered_model("m")
    with pytest.raises(InputError, match="no versions"):
        find_version(mlflow, "models:/m/latest")
    for _ in range(11):
        mlflow.create_model_version("m", "file:///nowhere")
    mlflow.delete_model_version("m", "11")
    with pytest.warns(FutureWarning):
        mlflow.transition_model_version_stage("m", "10", "Archived")
    assert int(find_version(mlflow, "models:/m/Latest").version) == 10


def test_the_lock_of_a_job_that_died_on_this_machine_is_taken_at_once(project):
    mlflow = project.mlflow()
    mlflow.create_registered_model("m")
    with aliases.promotion_lock(mlflow, "m"):
        [(tag, owner)] = mlflow.get_registered_model("m").tags.items()
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    mlflow.set_registered_model_tag("m", tag, owner.replace(str(os.getpid()), str(ended.pid), 1))
    with aliases.promotion_lock(mlflow, "m"):
        assert tag not in mlflow.get_registered_model("m").tags
