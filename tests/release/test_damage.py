"""What was cut short or altered is made again or refused, and never used."""

import json
import pickle
import re

import pytest

import seqmill
from seqcore.base.checksums import write_checksums
from seqmill.store import open_store
from workspace import computed

HARMS = {
    "cut": lambda data: data[: len(data) // 2],
    "altered": lambda data: data[:-9] + bytes([data[-9:][0] ^ 1]) + data[-9:][1:],
}


def files_in(folder):
    return sorted(each for each in folder.rglob("*") if each.is_file() and each.stat().st_size > 8)


def harmed(files, harm):
    for file in files:
        file.write_bytes(HARMS[harm](whole := file.read_bytes()))
        yield file
        file.write_bytes(whole)


@pytest.mark.parametrize("harm", HARMS)
def test_a_model_is_refused_with_the_name_of_the_damaged_file(latest, harm):
    for name in ("transformer", "ngram", "hmm", "published", "ctranslate2-int8"):
        folder = latest.folder / "models" / name
        for file in harmed(files_in(folder), harm):
            named = "" if file.name == "SHA256SUMS" else file.relative_to(folder).as_posix()
            with pytest.raises(seqmill.InputError, match=f"is damaged: {re.escape(named)}"):
                seqmill.load_model(folder)


@pytest.mark.parametrize("harm", HARMS)
def test_no_unit_with_a_damaged_file_is_found(latest, harm):
    store = open_store(latest.store)
    units = [each.parent for each in latest.store.rglob("manifest.json")]
    groups = {each.relative_to(latest.store).parts[0] for each in units}
    assert {"clean", "vocab", "encode", "checkpoints"} < groups
    for unit in units:
        name = unit.relative_to(latest.store).as_posix().rsplit("/", 1)
        assert store.find(*name)
        for file in harmed(files_in(unit), harm):
            assert not store.find(*name), file


def test_a_large_unit_is_read_again_after_a_change_that_keeps_its_size(tmp_path):
    store = open_store(tmp_path)
    unit = store.publish("a", "b", lambda to: {"size": (to / "x").write_bytes(bytes(2 << 20))})
    assert store.find("a", "b")
    for _ in harmed([unit.path / "x"], "altered"):
        assert not store.find("a", "b")
    assert store.find("a", "b")


def test_an_altered_shard_is_made_again_and_nothing_else(latest, shared_ray):
    job = latest.folder / "transformer.toml"
    seqmill.run(job, store=latest.store, until="ngram")
    [shard] = (latest.folder / e["path"] for e in seqmill.show(job, "shards", store=latest.store))
    shard.write_bytes(HARMS["altered"](whole := shard.read_bytes()))
    work = computed(seqmill.run(job, store=latest.store, until="ngram").to_json())
    assert (work["encode"], sum(work.values()), shard.read_bytes()) == (1, 1, whole)


def test_a_model_of_a_later_release_is_refused_by_its_version(latest):
    file = latest.folder / "models/ngram/model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(seqmill.InputError, match="format version 99"):
        seqmill.load_model(file.parent)


def test_a_model_with_right_digests_still_runs_no_code(latest):
    class Trap:
        def __reduce__(self):
            return open, (str(latest.folder / "sprung"), "w")

    for file in latest.folder.glob("models/*/weights.safetensors"):
        file.write_bytes(pickle.dumps(Trap()))
        write_checksums(file.parent)
        with pytest.raises(seqmill.InputError, match="cannot be loaded"):
            seqmill.load_model(file.parent)
    assert not (latest.folder / "sprung").exists()
