"""Jobs that are submitted to real Ray nodes, with S3 and MLflow on PostgreSQL, while parts die.

The corpus is Multi30k where SEQMILL_TEST_DATA has it, and otherwise generated.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path

import boto3
import pytest
import requests

import seqcore
import seqmill
from seqmill.workflows.demo import generate_corpus
from stack import Stack
from workspace import TINY_MODEL, Workspace, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() or not shutil.which("weed"), reason="needs root and SeaweedFS"),
]

NAME = """it's "$(touch x)" `é`; a"""
URL_SECRETS = ["hunter2-in-a-url", "signed-in-a-url"]
RULES = """
from pathlib import Path

BANNED = Path(__file__).with_name("banned words.txt").read_text().split()

def keep(source, target):
    return not any(word in source for word in BANNED)
"""


class Client:
    """A user's machine. Its files and its copy of seqmill are hidden from the nodes."""

    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.environment = stack.environment | {"SEQMILL_CACHE": str(folder / "cache")}
        self.s3 = boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
        )

    def start(self, *arguments, **variables):
        environment = os.environ | self.environment | variables
        return subprocess.Popen(
            [sys.executable, "-m", "seqmill", *map(str, arguments)],
            cwd=self.folder,
            env={name: value for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def call(self, *arguments, stdin="", **variables):
        return finish(self.start(*arguments, **variables), stdin=stdin)

    def json(self, *arguments):
        return json.loads(self.call(*arguments, "--json")[0])

    def names(self, prefix):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket="seqmill", Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", ())]

    def read(self, name):
        return self.s3.get_object(Bucket="seqmill", Key=name)["Body"].read()

    def units(self, prefix):
        return [each for each in self.names(prefix) if each.endswith("/manifest.json")]

    def last_checkpoint(self, store):
        names = (each.split("/")[-2] for each in self.units(f"{store}/checkpoints/"))
        return max((int(name) for name in names if name.isdigit()), default=0)

    def ray(self, path):
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        return requests.get(f"{self.stack.address}/api/jobs/{path}", headers=token).json()

    def log(self, job_id):
        return self.ray(f"{job_id}/logs")["logs"]

    def mlflow(self, path, **query):
        user = (self.environment[f"MLFLOW_TRACKING_{each}"] for each in ("USERNAME", "PASSWORD"))
        url = f"{self.environment['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/{path}"
        if path == "runs/search":
            return requests.post(url, json=query, auth=tuple(user)).json()
        return requests.get(url, query, auth=tuple(user)).json()

    def runs(self, name):
        found = self.mlflow("experiments/get-by-name", experiment_name=name)["experiment"]
        return self.mlflow("runs/search", experiment_ids=[found["experiment_id"]])["runs"]

    def steps(self, run_id):
        found = self.mlflow("metrics/get-history", run_id=run_id, metric_key="train.loss")
        return sorted(each["step"] for each in found.get("metrics", ()))

    def versions(self, name):
        found = self.mlflow("model-versions/search")["model_versions"]
        return [each["version"] for each in found if each["name"] == name]

    def cached(self, node):
        return {path.name for path in (self.stack.disk(node) / "home").rglob("entries/*/files/*")}


def finish(process, status=0, stdin=""):
    out, err = process.communicate(stdin)
    assert (process.returncode, "Traceback" in err) == (status, False), err
    return out, err


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    hidden = [Path(each.__file__).parent for each in (seqcore, seqmill)]
    hidden += [each._path for each in metadata.distributions(name="seqmill")]
    with Stack(tmp_path_factory.mktemp("stack"), hidden=hidden) as stack:
        for node in ("head", "cpu", "gpu"):  # Spare each node compiling the same kernels.
            kernels = stack.disk(node) / "home/.cache/seqmill"
            kernels.mkdir(parents=True, exist_ok=True)
            for file in Path.home().glob(".cache/seqmill/*.so"):
                shutil.copy(file, kernels)
        yield Client(stack, tmp_path_factory.mktemp("client"))


@pytest.fixture
def served(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def write_corpus(space):
    names = ["train.en.gz", "train.de.gz"]
    real = Path(os.environ.get("SEQMILL_TEST_DATA", "/nowhere"), "multi30k")
    pairs = [line.split("\t") for line in generate_corpus(29_000).splitlines() if "\t" in line]
    for side, name in enumerate(names):
        generated = gzip.compress("".join(f"{pair[side]}\n" for pair in pairs).encode())
        space.write(
            f"my $(data)/{name}", (real / name).read_bytes() if real.exists() else generated
        )
    return [f"my $(data)/{name}" for name in names]


def test_two_jobs_share_the_store_and_one_goes_on_where_the_other_was_stopped(client):
    space = Workspace(client.folder / "twins")
    space.write("a.tsv", generate_corpus(1500))
    train = TINY_MODEL["train"] | {"steps": 600, "checkpoint_every": 50}
    data = {"holdout": 10, "chunk_lines": 400}
    space.job("a.tsv", name="twins", data=data, **TINY_MODEL | {"train": train})
    arguments = "submit", space.job_file, "--store", "s3://seqmill/twins", "--json"
    ids = [json.loads(finish(p)[0])["job_id"] for p in [client.start(*arguments) for _ in range(2)]]
    wait_until(lambda: client.last_checkpoint("twins"))
    [first] = [each for each in ids if "MLflow run" in client.log(each)]
    [second] = set(ids) - {first}

    # The node with a GPU has trained, and has had none of the data tasks' files.
    assert "progress.json" in client.cached("gpu") - client.cached("cpu")
    assert {"hashes.arrow", "counts.arrow"} <= client.cached("cpu") - client.cached("gpu")

    stopped = client.json("jobs", "stop", first)
    assert (stopped["status"], stopped["exit_status"]) == ("STOPPED", 143)
    saved = client.last_checkpoint("twins")
    assert saved < 600
    logs, _ = client.call("jobs", "logs", second, "--follow")
    assert "Waiting for another run that trains the same model" in logs
    assert f"from the checkpoint of step {saved}" in logs
    [run] = client.runs("twins")
    assert (run["info"]["status"], client.versions("twins")) == ("FINISHED", ["1"])
    assert client.steps(run["info"]["run_id"]) == list(range(1, 601))
    listed = map(json.loads, client.call("jobs", "list", "--json")[0].splitlines())
    links = {each["job_id"]: (each["status"], each["run_url"].split("/")[-1]) for each in listed}
    statuses = {first: "STOPPED", second: "SUCCEEDED"}
    assert links == {job: (status, run["info"]["run_id"]) for job, status in statuses.items()}


def test_files_are_translated_in_order_and_not_again(client):
    lines = [line.split("\t")[0] for line in generate_corpus(50).splitlines()]
    (client.folder / "in.txt").write_text("\n".join(lines))
    arguments = "translate", "models:/twins/1", "in.txt", "--chunk-lines", 20, "--beam", 1
    remotely = (*arguments, "--address", client.stack.address)
    fresh = client.start("translate", "models:/twins/1", "--beam", 1)
    out, err = client.call(*remotely)
    assert "Translated 3 chunk(s)" in err
    assert out == finish(fresh, stdin="\n".join(lines))[0]
    assert len(set(out.splitlines())) > 5
    assert client.call(*remotely) == (out, "")


def test_doctor_reports_on_each_node_and_what_cannot_work_is_refused(client):
    space = Workspace(client.folder / "refused")
    space.write("a.tsv", generate_corpus(200))
    submit = partial(client.start, "submit", space.job("a.tsv").job_file, "--wait")
    refused = {
        "resources.clean needs 64 CPUs": submit("resources.clean.cpus=64", "--until", "clean"),
        "is a node-local folder": submit("--store", space.store),
        "is SQLite": submit(MLFLOW_TRACKING_URI="sqlite:////tmp/runs.db"),
        "refuses the token": submit(RAY_AUTH_TOKEN="wrong"),
    }
    report = client.json("doctor")
    for cause, process in refused.items():
        assert cause in finish(process, status=2)[1]
    found = {(each["where"], each["check"]): each for each in report["checks"]}
    for node in map(client.stack.ip, ("head", "cpu", "gpu")):
        assert {found[node, each]["status"] for each in ("versions", "store", "tracker")} == {"ok"}
    assert "torch finds 0" in found[client.stack.ip("gpu"), "gpus"]["message"]
    assert found["cluster", "all-reduce"]["message"].startswith("Gloo over 2 nodes: ")
    assert (found["client", "tracker"]["status"], report["ok"]) == ("ok", True)


def manifests_of(units, read):
    found = {"/".join(str(name).split("/")[-3:-1]): json.loads(read(name)) for name in units}
    for each in found.values():
        each["facts"].pop("files_read", None)  # It has each machine's own paths.
    return {name: (each["files"], each["facts"]) for name, each in found.items()}


def test_a_job_outlives_two_nodes_and_both_servers(client, tmp_path, served, shared_ray):
    stack, space, steps = client.stack, Workspace(client.folder / "job"), 200
    (tmp_path / "more.tsv").write_text("A private line.\tEine private Zeile.\n")
    private = f"http://me:{URL_SECRETS[0]}@{served}/more.tsv?X-Amz-Signature={URL_SECRETS[1]}"
    space.write("rules.py", RULES)
    space.write("banned words.txt", "green")
    train = {"steps": steps, "checkpoint_every": 40, "workers": 2, "device": "cpu"}
    space.job(
        write_corpus(space),
        private,
        name=NAME,
        languages=["en", "de"],
        data={"holdout": 20, "chunk_lines": 1500},
        python_files=["*.txt"],
        filter={"function": "rules:keep"},
        **TINY_MODEL | {"train": TINY_MODEL["train"] | train},
    )
    embedded = space.run(until="encode")
    expected = manifests_of(space.store.glob("*/*/manifest.json"), Path.read_bytes)
    assert embedded["rows"]["dropped"]["function"] > 100

    waiting = client.start("submit", space.job_file, "--wait", "--json")

    def until(condition):
        wait_until(lambda: waiting.poll() is not None or condition())
        assert waiting.poll() is None, waiting.communicate()

    before = len(client.units("store/clean/"))
    until(lambda: len(client.units("store/clean/")) > before)
    stack.kill("cpu")
    assert len(client.units("store/clean/")) < embedded["stages"]["clean"]["computed"]
    until(lambda: client.units("store/filter/"))  # The other node has had to finish `clean`.
    stack.kill("s3")
    stack.start("cpu")
    stack.start("s3")
    until(lambda: client.last_checkpoint("store"))
    stack.kill("gpu")
    stack.kill("mlflow")
    saved = client.last_checkpoint("store")
    until(lambda: client.last_checkpoint("store") > saved)  # Training needs no tracker.
    stack.start("mlflow")
    out, err = finish(waiting)

    state = json.loads(out)
    assert (state["status"], state["result"]["rows"]) == ("SUCCEEDED", embedded["rows"])
    stages = [f"store/{name}/" for name in embedded["stages"]]
    units = [name for prefix in stages for name in client.units(prefix)]
    assert manifests_of(units, client.read) == expected
    assert "Training on 2 CPU worker(s) in" in err
    assert "1 of 2 workers train" in err
    [run] = client.runs(NAME)
    assert (run["info"]["run_id"], run["info"]["status"]) == (state["run_id"], "FINISHED")
    assert client.steps(state["run_id"]) == list(range(1, steps + 1))
    assert client.versions(NAME) == ["1"]
    use = partial(client.call, "translate", stdin="A man sees a dog.\n", SEQMILL_STORE=None)
    assert use(f"models:/{NAME}/1")[0].strip()

    records = [name for name in client.names("store/") if name.endswith((".json", ".jsonl"))]
    written = [out, err, json.dumps([run, client.ray("")]), *map(client.read, records)]
    for each in client.s3.list_objects_v2(Bucket="mlflow")["Contents"]:
        written.append(client.s3.get_object(Bucket="mlflow", Key=each["Key"])["Body"].read())
    on_nodes = (stack.disk(node) / "ray" for node in ("head", "cpu", "gpu"))
    for folder in on_nodes:
        files = [*folder.rglob("submission.json"), *folder.rglob("job-driver-*.log")]
        written += map(Path.read_bytes, files)
    everything = "".join(map(str, written))
    assert f"***@{served}" in everything
    assert [each for each in (*stack.secrets, *URL_SECRETS) if each in everything] == []
