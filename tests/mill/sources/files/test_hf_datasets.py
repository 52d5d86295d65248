"""Data sets on a Hub, which is a small server of the test's own."""

import hashlib
import json
import os
import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import formats as f
from file_server import FileHandler, serving

OLD, NEW = "a" * 40, "b" * 40
REVISIONS = {"v1": OLD, OLD: OLD, "main": NEW, NEW: NEW}
CARD = b"""---
configs:
- config_name: en-fr
  data_files:
  - {split: train, path: en-fr/train-*}
  - {split: validation, path: en-fr/validation-*}
  - {split: test, path: en-fr/test-*}
dataset_info:
  config_name: en-fr
  splits:
  - {name: train, num_examples: 1}
  - {name: validation, num_examples: 1}
  - {name: test, num_examples: 1}
---
"""
REPOSITORY = {
    commit: {"README.md": CARD}
    | {
        f"en-fr/{split}-0.parquet": f.parquet([(f"{age} {split}", "texte")])
        for split in ("train", "validation", "test")
    }
    for commit, age in ((OLD, "old"), (NEW, "new"))
}


def entry(path, content):
    digest = hashlib.sha1(content).hexdigest()
    return {"type": "file", "path": path, "size": len(content), "oid": digest}


class Hub(FileHandler):
    def answer(self):
        path = unquote(urlsplit(self.path).path)
        asked = re.fullmatch(r"(?:/api)?/datasets/org/pairs(?:/([\w-]+)/(\w+)/?(.*))?", path)
        if not asked:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if not (commit := REVISIONS.get(asked[2] or "main")):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files, name, headers = REPOSITORY[commit], asked[3], {"X-Repo-Commit": commit}
        if asked[1] == "resolve":
            if name not in files:
                return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
            self.server.fetched += [name] * (self.command == "GET")
            return 200, headers | {"ETag": entry(name, files[name])["oid"]}, files[name]
        found = {"id": "org/pairs", "sha": commit}
        if asked[1] in ("tree", "paths-info"):
            found = [entry(*each) for each in files.items() if each[0].startswith(name)]
            found += [{"type": "directory", "path": "en-fr", "oid": "0"}] * (not name)
        return 200, headers, json.dumps(found).encode()

    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, headers, body = self.answer()
        self.start(status, headers | {"Content-Length": len(body)})
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET


# `datasets` reads its endpoint and its offline switch once, so it needs a process of its own.
READ = """
import json, sys
import datasets
from seqcore.base.errors import InputError
from seqmill.reports.lineage import pinned_source
from seqmill.config.job_file import load_job
from seqmill.sources.chunks import scan_sources
from seqmill.store import open_store
from workspace import Workspace

datasets.config.USE_PARQUET_EXPORT = False  # It would ask a second server about the data set.
for source in json.loads(sys.argv[2]):
    space = Workspace(sys.argv[1]).job({"path": "org/pairs", "format": "datasets"} | source)
    try:
        [row] = space.read()
        job = load_job(space.job_file)
        [scanned] = scan_sources(job.data, job.sides, open_store(space.store), None)
        pinned = pinned_source(scanned)
        print(json.dumps([row[2], str(scanned.files[0][0]), pinned.revision, pinned.sha256]))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def read(folder, server, sources, offline):
    variables = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(folder / "cache"),
        "HF_HUB_OFFLINE": str(int(offline)),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    others = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
    command = [sys.executable, "-c", READ, folder, json.dumps(sources)]
    done = subprocess.run(command, env=others | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def test_one_split_of_one_revision_is_fetched_and_its_commit_is_pinned(tmp_path):
    sources = [{}, {"revision": "v1"}, {"revision": OLD, "split": "test"}, {"revision": "v9"}]
    expected = [
        [text, f"hf://datasets/org/pairs@{commit}/en-fr/{text.split()[1]}", commit, None]
        for text, commit in (("new train", NEW), ("old train", OLD), ("old test", OLD))
    ]
    with serving(Hub) as server:
        server.fetched = []
        for offline in (False, True):
            *found, refusal = read(tmp_path, server, sources, offline)
            assert found == expected
            assert "`revision`" in refusal
    fetched = [name for name in server.fetched if name != "README.md"]
    assert fetched == [f"en-fr/{split}-0.parquet" for split in ("train", "train", "test")]
