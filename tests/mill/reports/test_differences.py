"""Which settings `compare` shows as changed, and that one valid set is listed once."""

import json
import tarfile
from pathlib import Path

import pytest

import seqmill
from seqmill.reports import differences
from workspace import numbered_pairs

STORED = Path(__file__).parents[2] / "release/stored/format-1.tar.xz"
NETWORK = {"model": {"layers": 1, "dim": 16}, "train": {"steps": 20}, "decode": {"beam": 1}}


@pytest.fixture
def space(space, without_ray):
    space.write("a.tsv", numbered_pairs(40))
    space.write("dev.tsv", numbered_pairs(5, start=50))
    return space


def changed(space, before, after):
    runs = (space.run(*overrides, until=None)["run_id"] for overrides in (before, after))
    return seqmill.compare(*runs, store=space.store)["settings"]


def test_a_key_that_only_took_its_default_is_no_change(space):
    space.job("a.tsv", **NETWORK)
    spelled_out = "train.warmup=2", "model.ff=64", "model.decoder_layers=1", "train.workers=1"
    assert changed(space, [], [*spelled_out, "seed=2"]) == {"seed": {"before": 1, "after": 2}}
    assert list(changed(space, [], ["train.steps=30"])) == ["train.steps"]
    assert changed(space, [], ["train.warmup=5"]) == {"train.warmup": {"before": None, "after": 5}}
    assert list(changed(space, [], ["model.kind=gru"])) == ["model.kind"]


def test_a_preset_or_a_sources_own_rule_is_one_change(space):
    space.job(
        "a.tsv", task="lm", languages=["en"], data={"train": [{"path": "a.tsv", "columns": [1]}]}
    )
    assert list(changed(space, [], ["filter.preset=web"])) == ["filter.preset"]
    own = changed(space, [], ["data.train[0].filter={preset='web', min_words=2}"])
    assert own == {
        "data.train[a.tsv].filter.min_words": {"before": 1, "after": 2},
        "data.train[a.tsv].filter.preset": {"before": None, "after": "web"},
    }


def test_a_key_that_the_first_release_lacked_is_no_change(tmp_path):
    with tarfile.open(STORED) as archive:
        [name] = (each for each in archive.getnames() if each.endswith("registered/report.json"))
        old = json.load(archive.extractfile(name))
    written = {key: old["settings"][key] for key in old["settings"] if key != "train.workers"}
    (file := tmp_path / "job.toml").write_text("")
    new = old | {"settings": seqmill.load_job(file, written | {"train.steps": 61}).flat()}
    assert len(new["settings"]) > len(old["settings"])
    assert differences.settings(old, new) == {"train.steps": {"before": 60, "after": 61}}


@pytest.mark.parametrize(
    ("names", "listed"), [(["dev"], ["valid"]), (["dev", "more"], ["valid", "dev", "more"])]
)
def test_one_valid_set_is_listed_once_and_keeps_its_own_metrics(space, names, listed):
    space.job("a.tsv", data={"valid": [{"name": x, "path": "dev.tsv"} for x in names]}, **NETWORK)
    first, second = (space.run(f"seed={seed}", until=None) for seed in (1, 2))
    assert {"valid.bleu", "dev.bleu"} <= first["metrics"].keys()

    def sets_in(*arguments):
        words = (line.split()[:1] for line in space.command(*arguments).out.splitlines())
        return list(dict.fromkeys(x[0] for x in words if x and x[0] in ("valid", *names)))

    assert sets_in("run", space.job_file) == listed
    page = space.folder / "page.html"
    assert sets_in("compare", first["run_id"], second["run_id"], "-o", page) == listed
    assert ("<h3>dev" in page.read_text()) == ("dev" in listed)
    space.command("report", first["run_id"], "-o", page)
    assert ("<h3>dev <small>5 rows" in page.read_text()) == ("dev" in listed)
    assert ("dev" in space.command("models").out) == ("dev" in listed)
