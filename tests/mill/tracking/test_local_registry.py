"""The fast path into a store's registry gives what MLflow does, or leaves the case to it."""

import shutil
from contextlib import suppress

import pytest

from seqcore.base.errors import InputError
from seqmill.store import open_store
from seqmill.tracking.client import connect, tracking_uri
from seqmill.tracking.local_registry import find_in_place
from seqmill.tracking.registry import download_model_folder

ENDINGS = ("/1", "/2", "/02", "/3", "/4", "/0", "/latest", "/LATEST", "@latest", "@best", "@Best")
ADDRESSES = [f"models:/ä 'b{each}" for each in (*ENDINGS, "@other", "", f"/{10**30}x")]
MLMODEL = "flavors: {python_function: {data: data/model}}"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A store in which two models have three versions each. A version's files name it."""
    root = tmp_path_factory.mktemp("registry") / "100%25 é?"
    root.mkdir()
    store = open_store(root)
    client = connect(tracking_uri(store))
    for name in ("ä 'b", "Ä 'B"):
        client.create_registered_model(name)
        for number in "123":
            files = root / "mlartifacts" / f"{name}-{number}"
            (files / "data/model").mkdir(parents=True)
            (files / "data/model/model.json").write_bytes(files.name.encode())
            (files / "MLmodel").write_text(MLMODEL)
            client.create_model_version(name, files.as_uri())
    client.set_registered_model_alias("ä 'b", "best", "2")
    client.set_registered_model_alias("Ä 'B", "other", "1")
    return store, client


def described(folder, exact):
    return (folder / "model.json").read_bytes(), exact


def by_mlflow(address, store):
    with suppress(InputError), download_model_folder(address, store) as found:
        return described(*found)
    return None


def test_numbers_latest_aliases_and_deleted_versions_are_read_as_mlflow_does(registry):
    store, client = registry
    for deleted, expected in (("", 8), ("3", 7), ("2", 4)):
        if deleted:
            client.delete_model_version("ä 'b", deleted)
        found = [find_in_place(each, store) for each in ADDRESSES]
        answers = [by_mlflow(each, store) for each in ADDRESSES]
        assert [each and described(*each) for each in found] == answers
        assert sum(map(bool, found)) == expected


def test_another_registry_a_copy_and_a_damaged_file_are_left_to_mlflow(
    registry, tmp_path, monkeypatch
):
    store, address = registry[0], ADDRESSES[0]
    assert find_in_place(address, store)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        with monkeypatch.context() as patch:
            patch.setenv(name, f"sqlite:///{tmp_path}/other.db")
            assert not find_in_place(address, store)
    assert not find_in_place(address, open_store(tmp_path))
    assert not (tmp_path / "mlflow.db").exists()
    copy = open_store(shutil.copytree(store.root, tmp_path / "copy"))
    assert not find_in_place(address, copy)
    (tmp_path / "copy/mlflow.db").write_text("not a database")
    assert not find_in_place(address, copy)
