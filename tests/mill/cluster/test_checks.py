import json

import pytest

from seqcore.errors import InputError
from seqmill import checks
from seqmill.cluster.capacity import alive_nodes
from seqmill.store import open_store
from seqmill.usage import Usage, recorded


def test_doctor_on_one_machine(space, monkeypatch):
    def statuses():
        outcome = space.command("doctor", "--json")
        found = json.loads(outcome.out)["checks"]
        return outcome.status, {(e["check"], e["status"]) for e in found if e["status"] != "ok"}

    assert statuses() == (0, set())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert statuses() == (1, {("tracker", "failed"), ("tracker", "warning")})


def test_a_node_with_another_version_or_without_the_store_is_refused(space, monkeypatch):
    with recorded(open_store(space.store), None) as usage:
        with pytest.raises(InputError, match="node-local folder"):
            checks.NodeCheck(Usage(usage.store, "usage/elsewhere"))(alive_nodes())
        monkeypatch.setattr(checks, "VERSION", "99.0")  # In this process only.
        with pytest.raises(InputError, match=r"seqmill is .*, and the driver's is 99\.0"):
            checks.NodeCheck(usage)(alive_nodes())
