"""The command in a process of its own, as users start it."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest
import requests

from workspace import TINY_MODEL, Workspace, numbered_pairs

HEAVY = ["numpy", "pyarrow", "pydantic", "ray", "torch", "mlflow"]


def imported_by(*arguments, watched=HEAVY):
    script = f"""
import contextlib, sys
from seqmill.cli.main import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
    assert main({list(map(str, arguments))!r}) == 0
print(*(name for name in {watched!r} if name in sys.modules))
"""
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, input="A cat.\n", text=True).split()


def test_help_imports_nothing_heavy():
    assert imported_by("--help") == []


def test_data_stages_load_neither_torch_nor_mlflow(tmp_path):
    space = Workspace(tmp_path).job("a.tsv", tokenizer={"kind": "bpe"})
    space.write("a.tsv", numbered_pairs(5))
    loaded = imported_by("run", space.job_file, "--until", "ngram", "--store", space.store)
    assert loaded == HEAVY[:4]


def test_translating_with_a_registered_model_loads_only_what_the_network_needs(trained):
    watched = [*HEAVY, "sqlalchemy", "torch._dynamo", "sympy", "transformers"]
    loaded = imported_by(
        "translate", "models:/test/1", "--store", trained[0].store, watched=watched
    )
    assert loaded == ["numpy", "pyarrow", "torch"]


def test_a_fault_gives_status_2_and_one_line(tmp_path):
    process = Workspace(tmp_path).job("gone.tsv").start("run", "job.toml")
    out, err = process.communicate()
    assert (process.returncode, out, err.count("\n")) == (2, "", 1)


def addresses_of(process):
    """Return the addresses that the process and its descendants listen on or talk to."""
    found = set()
    with suppress(psutil.Error):
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with suppress(psutil.Error):
                found |= {
                    (c.raddr or c.laddr).ip
                    for c in each.net_connections()
                    if c.raddr or c.status == "LISTEN"
                }
    return {getattr(ip_address(each), "ipv4_mapped", None) or ip_address(each) for each in found}


@pytest.fixture
def proxy():
    """The environment for an HTTP proxy that answers nothing, and the requests that it got."""
    seen = []
    with socket.create_server(("127.0.0.1", 0)) as server:

        def listen():
            with suppress(OSError):
                while True:
                    with server.accept()[0] as connection:
                        seen.append(connection.recv(200))

        threading.Thread(target=listen, daemon=True).start()
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        yield (
            {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"},
            seen,
        )


@pytest.fixture
def as_a_user(monkeypatch):
    """Drop every variable that would keep Ray or MLflow quiet on the product's behalf."""
    for name in list(os.environ):
        if name.startswith(("RAY_", "MLFLOW_", "PYTEST_")) or name in ("DO_NOT_TRACK", "CI"):
            monkeypatch.delenv(name)


def test_a_two_worker_run_stays_on_loopback_and_asks_no_other_host(tmp_path, proxy, as_a_user):
    environment, requests_seen = proxy
    space = Workspace(tmp_path).job("a.tsv", data={"holdout": 1}, **TINY_MODEL)
    space.write("a.tsv", numbered_pairs(20))
    process = space.start(
        "run", "job.toml", "train.workers=2", "train.steps=100", "--json", environment=environment
    )
    addresses = set()
    while process.poll() is None:
        addresses |= addresses_of(process)
        time.sleep(0.5)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert json.loads(out)["model"]["version"] == 1
    assert addresses
    assert [each for each in addresses if not each.is_loopback] == []
    assert requests_seen == []


def test_ui_serves_the_stores_runs_on_loopback(trained, proxy, as_a_user):
    (space, result), (environment, requests_seen) = trained, proxy
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        assert space.command("ui", "--port", port).status == 2
    process = space.start("ui", "--port", port, environment=environment)
    try:
        url = f"{process.stdout.readline().strip()}/api/2.0/mlflow/runs/get"
        reply = None
        while reply is None and process.poll() is None:
            time.sleep(0.5)
            with suppress(requests.ConnectionError):
                reply = requests.get(url, {"run_id": result["run_id"]})
        assert reply.json()["run"]["info"]["status"] == "FINISHED"
        assert all(each.is_loopback for each in addresses_of(process))
        assert requests_seen == []
    finally:
        for each in [*psutil.Process(process.pid).children(True), process]:
            each.kill()
        process.communicate()
