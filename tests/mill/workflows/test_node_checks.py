import json

import pytest

from seqcore.base.errors import InputError
from seqmill.cluster.capacity import alive_nodes
from seqmill.store import open_store
from seqmill.store.journal import Journal, open_journal
from seqmill.tracking.client import tracking_uri
from seqmill.workflows import node_checks


def test_doctor_on_one_machine(space, monkeypatch):
    def statuses():
        outcome = space.command("doctor", "--json")
        found = json.loads(outcome.out)["checks"]
        return outcome.status, {(e["check"], e["status"]) for e in found if e["status"] != "ok"}

    assert statuses() == (0, set())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert statuses() == (1, {("tracker", "failed"), ("tracker", "warning")})


def test_a_node_with_another_version_or_without_the_store_is_refused(space, monkeypatch):
    with open_journal(open_store(space.store), None) as journal:
        with pytest.raises(InputError, match="node-local folder"):
            node_checks.NodeCheck(Journal(journal.store, "usage/elsewhere"))(alive_nodes())
        monkeypatch.setattr(node_checks, "VERSION", "99.0")  # In this process only.
        with pytest.raises(InputError, match=r"seqmill is .*, and the driver's is 99\.0"):
            node_checks.NodeCheck(journal)(alive_nodes())


def test_several_nodes_may_share_only_the_stores_own_tracker_and_not_in_a_sweep(tmp_path):
    store = open_store(tmp_path)

    def is_refused(uri, is_sweep=False):
        return bool(list(node_checks.check_shared_tracker(uri, store, is_sweep)))

    assert not is_refused(tracking_uri(store))
    assert is_refused(tracking_uri(store), is_sweep=True)
    assert is_refused(f"sqlite:///{tmp_path}/other.db")
    assert not is_refused("http://127.0.0.1:5000", is_sweep=True)
