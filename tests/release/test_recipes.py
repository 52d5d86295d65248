"""The recipes' checksums, against the copies of their corpora in SEQMILL_TEST_DATA."""

import gzip
import hashlib
import os
import re
import shlex
from pathlib import Path

import pytest

from seqcore.base.errors import InputError
from seqmill import load_job
from seqmill.cluster import Cluster
from seqmill.sources.chunks import scan_sources
from seqmill.store import open_store

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()
RECIPES = sorted(Path(__file__).parents[2].glob("jobs/*.toml"))
needs_corpora = pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")

_SPLITS = {"train": 29_000, "val": 1014, "test_2016_flickr": 1000}
# By the name that a recipe gives it: a file's copy, and its rows.
COPIES = {
    **{
        f"{split}.{language}.gz": (f"multi30k/{split}.{language}.gz", rows)
        for split, rows in _SPLITS.items()
        for language in ("en", "de", "fr")
    },
    "en_ewt-ud-train.conllu": ("labelled/ud-ewt/en_ewt-ud-train.conllu.gz", 12_544),
    "en_ewt-ud-dev.conllu": ("labelled/ud-ewt/en_ewt-ud-dev.conllu.gz", 2001),
    "en_ewt-ud-test.conllu": ("labelled/ud-ewt/en_ewt-ud-test.conllu.gz", 2077),
    "train.txt": ("lm/wikitext-2/train.txt.gz", 36_718),
    "valid.txt": ("lm/wikitext-2/valid.txt.gz", 3760),
    "test.txt": ("lm/wikitext-2/test.txt.gz", 4358),
    "timemachine.txt": ("lm/timemachine.txt.gz", 3221),
    "train_5500.label": ("labelled/trec/train.label.gz", 5452),
    "TREC_10.label": ("labelled/trec/test.label.gz", 500),
    "fra.txt.gz": ("tatoeba/fra.txt.gz", 167_130),
    "tang-poems.txt": ("lm/tang-poems.txt.gz", 37_000),
}
# A zip's checksum is that of the whole archive, and the copies have only its members. Users join
# the poems themselves, and WMT14 has no copy.
UNPINNED = {"fra-eng.zip", "SST-2.zip", "tang-poems.txt", "wmt14"}


def sources(job):
    return (*job.data.train, *job.data.valid, *job.data.test)


def published_bytes(name):
    """A copy is compressed, whether or not the published file is."""
    content = (DATA / COPIES[name][0]).read_bytes()
    return content if name.endswith(".gz") else gzip.decompress(content)


def local_overrides(recipe):
    found = re.search(r"(?m)^#.* add: (data\.root=.*)", recipe.read_text())
    return shlex.split(found[1]) if found else None


def scan(job, folder):
    with Cluster() as unstarted:
        return scan_sources(job.data, job.sides, open_store(folder / "store"), unstarted)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_pins_every_file_whose_bytes_are_known(recipe):
    for source in sources(load_job(recipe)):
        known = [path for path in source.paths if Path(path).name not in UNPINNED]
        assert len(source.checksums) == len(known), source.paths


@needs_corpora
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_each_pin_is_the_checksum_of_the_published_bytes(recipe):
    for source in sources(load_job(recipe)):
        if source.checksums:
            found = [hashlib.sha256(published_bytes(name)).hexdigest() for name in source.paths]
            assert found == list(source.checksums), source.paths


@needs_corpora
@pytest.mark.slow
@pytest.mark.parametrize("recipe", list(filter(local_overrides, RECIPES)), ids=lambda x: x.stem)
def test_a_recipe_reads_a_local_copy_as_its_comment_says(recipe, tmp_path):
    job = load_job(recipe, [f"data.root={tmp_path}", *local_overrides(recipe)[1:]])
    for name in {name for source in sources(job) for name in source.paths}:
        (tmp_path / name).write_bytes(published_bytes(name))
    rows = {
        Path(file.address).name: found.lines
        for source in scan(job, tmp_path)
        for file, found in source.files
    }
    assert rows == {name: COPIES[name][1] for source in sources(job) for name in source.paths}


def test_a_recipe_refuses_other_bytes(tmp_path):
    [recipe] = (each for each in RECIPES if each.stem == "time-machine-gru")
    (tmp_path / "timemachine.txt").write_text("Another book.\n")
    with pytest.raises(InputError, match="the job expects 8424dbd9532ac81f"):
        scan(load_job(recipe, [f"data.root={tmp_path}"]), tmp_path)
