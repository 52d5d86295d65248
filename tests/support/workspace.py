"""A folder with a job file and a store, and ways to run commands in it."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
import tomli_w

import oracle
from seqcore.text.filters.reasons import Reason
from seqmill.cli.main import main
from seqmill.cluster import Cluster
from seqmill.config.job_file import load_job
from seqmill.sources.chunks import scan_sources
from seqmill.store import open_store

TINY_MODEL = {
    "tokenizer": {"size": 600},
    "model": {"layers": 1, "dim": 32, "heads": 2},
    "train": {"steps": 20, "batch_tokens": 256, "checkpoint_every": 10, "log_every": 1},
    "decode": {"beam": 2},
}


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Workspace:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.job_file = self.folder / "job.toml"
        self.store = self.folder / "store"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def job(self, *train, data=None, **settings):
        """Write a job that, unless told otherwise, uses `word` tokens and holds nothing out."""
        sources = [each if isinstance(each, dict) else {"path": each} for each in train]
        defaults = {"name": "test", "languages": ["en", "fr"], "tokenizer": {"kind": "word"}}
        data = {"train": sources, "holdout": 0} | (data or {})
        data = {key: value for key, value in data.items() if value is not None}
        self.job_file.write_text(tomli_w.dumps(defaults | settings | {"data": data}))
        return self

    def command(self, *arguments, stdin=b""):
        """Run the command line in this process, on the Ray that the tests share."""
        out, err = io.StringIO(), io.StringIO()
        with (
            redirect_stdout(out),
            redirect_stderr(err),
            patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        ):
            status = main([*map(str, arguments), "--store", str(self.store)])
        return Outcome(status, out.getvalue(), err.getvalue())

    def _json_lines(self, *arguments):
        outcome = self.command(*arguments, "--json")
        assert outcome.status == 0, outcome.err
        return [json.loads(line) for line in outcome.out.split("\n") if line]

    def run(self, *arguments, until="ngram", command="run"):
        limit = ["--until", until] if until else []
        return self._json_lines(command, self.job_file, *arguments, *limit)[0]

    def plan(self, *arguments, until="ngram"):
        return self.run(*arguments, until=until, command="plan")

    def show(self, *arguments):
        return self._json_lines("show", self.job_file, *arguments)

    def texts(self, *arguments):
        return [tuple(row["text"]) for row in self.show("rows", *arguments)]

    def read(self):
        """Return each training row's line, fate after cleaning and texts, with no Ray."""
        job, store, rows = load_job(self.job_file), open_store(self.store), []
        with Cluster() as unstarted:
            sources = scan_sources(job.data, job.sides, store, unstarted)
        for chunk in (chunk for each in sources for chunk in each.chunks):
            raw = chunk.read_rows()
            sides = (map(oracle.clean, side.to_pylist()) for side in raw.sides)
            for line, reason, *texts in zip(raw.lines.tolist(), raw.reasons, *sides, strict=True):
                fate = Reason(reason or (Reason.KEPT if all(texts) else Reason.EMPTY))
                rows.append((chunk.origin(line)["line"], fate.label, *texts))
        return rows

    def refusal(self, *arguments, until="ngram"):
        limit = ["--until", until] if until else []
        outcome = self.command("run", self.job_file, *arguments, *limit)
        assert (outcome.status, outcome.out) == (2, ""), outcome.err
        return outcome.err

    def start(self, *arguments, environment=None, prefix=()):
        """Start the command in a process of its own, where it has to start its own Ray."""
        command = [*prefix, sys.executable, "-m", "seqmill", *arguments, "--store", self.store]
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def mlflow(self):
        from seqmill.tracking.client import connect

        return connect(f"sqlite:///{self.store}/mlflow.db")


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def is_alive(process, named=""):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE and process.name().startswith(named)
    return False


def computed(result):
    return {name: stage["computed"] for name, stage in result["stages"].items()}


def numbered_pairs(count, start=0):
    return "".join(
        f"word{i % 7} number {i}\tmot{i % 5} nombre {i}\n" for i in range(start, start + count)
    )
