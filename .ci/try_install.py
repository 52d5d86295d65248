"""Tries the seqmill of this Python in an empty folder: the demo, then each extra that is named.

With `advice` instead, it prints the install command that seqmill gives for each missing extra.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PROGRAM = str(Path(sys.executable).with_name("seqmill"))
JOB, MODEL, CORPUS = "seqmill-demo/job.toml", "models:/demo-en-fr/1", "generated.en-fr.tsv"
# Enough steps to learn, and few enough to be quick.
SHORT = "train.steps=60", "train.learning_rate=0.005", "data.holdout=20"
PUBLISHED_JOB = """
name = "tuned"
languages = ["en", "fr"]
data = { train = [{ path = "few.tsv" }], holdout = 5 }
scores.fit = { kind = "embedding", model = "encoder", keep = 0.9 }
model = { from = "marian", lora = 2 }
train = { steps = 4, batch_tokens = 256 }
decode = { beam = 1 }
"""


def seqmill(*arguments: str, stdin: str = "") -> str:
    print("seqmill", *arguments, file=sys.stderr, flush=True)
    options = {"input": stdin, "stdout": subprocess.PIPE, "text": True, "check": True}
    return subprocess.run([PROGRAM, *arguments], **options).stdout


def translation(model: str) -> str:
    [line] = seqmill("translate", model, stdin="The cat sees a dog.\n").splitlines()
    return line


def try_none() -> None:
    seqmill("report", MODEL, "-o", "report.html")
    assert "demo-en-fr" in Path("report.html").read_text()


def try_ctranslate2() -> None:
    seqmill("export", MODEL, "--to", "ctranslate2", "--beam", "1", "-o", "exported")
    greedy = seqmill("translate", MODEL, "--beam", "1", stdin="The cat sees a dog.\n")
    assert translation("exported") == greedy.strip()


def try_datasets() -> None:
    exported = seqmill("export", JOB, *SHORT, "--to", "datasets", "-o", "rows", "--json")
    source = 'data.train=[{path="../rows"}]'
    result = json.loads(seqmill("run", JOB, source, "--until", "clean", "--json"))
    assert result["rows"]["read"] == json.loads(exported)["rows"]["train"] > 10_000


def try_server() -> None:
    sys.path.append(str(CHECKOUT / "infra"))
    from stack import processes, services

    def start(server: processes.Server, log: Path) -> None:
        started.callback((process := processes.Process(server, log)).stop)
        deadline = time.monotonic() + 120
        while not process.has_exited() and time.monotonic() < deadline:
            with suppress(OSError):
                if server.is_ready():
                    return
            time.sleep(0.2)
        raise SystemExit(log.read_text())

    ports = dict(zip(("postgres", "mlflow"), services.free_ports(2), strict=True))
    secrets = dict.fromkeys(("postgres", "mlflow", "flask"), "only-for-this-trial")
    here, host = Path.cwd(), services.LOOPBACK
    with ExitStack() as started:
        database = services.postgres(here / "postgres", ports["postgres"], secrets["postgres"])
        start(database, here / "postgres.log")
        started.callback(os.environ.pop, "MLFLOW_TRACKING_URI", None)
        account = f"mlflow:{secrets['postgres']}@{host}:{ports['postgres']}"
        os.environ["MLFLOW_TRACKING_URI"] = f"postgresql://{account}/postgres"
        seqmill("run", JOB, *SHORT)
        assert json.loads(seqmill("models", "--json"))["uri"] == MODEL
        # The server reads the same database through the other driver, and asks for a password.
        start(services.mlflow(here / "mlflow", host, ports, {}, secrets), here / "mlflow.log")
        url = f"http://{host}:{ports['mlflow']}/api/2.0/mlflow/registered-models/search"
        assert services.get(url).status_code == 401
        found = services.get(url, auth=(services.MLFLOW_USER, secrets["mlflow"])).json()
        assert [each["name"] for each in found["registered_models"]] == ["demo-en-fr"]


def try_transformers() -> None:
    sys.path.append(str(CHECKOUT / "tests/support"))
    from sentence_transformers import SentenceTransformer

    from published import write_published

    write_published("marian", Path("marian"))
    SentenceTransformer(str(write_published("bert", Path("bert")))).save("encoder")
    lines = Path("seqmill-demo", CORPUS).read_bytes().split(b"\n")
    Path("few.tsv").write_bytes(b"\n".join(lines[:200]))
    Path("tuned.toml").write_text(PUBLISHED_JOB)
    result = json.loads(seqmill("run", "tuned.toml", "--json"))
    assert result["rows"]["dropped"]["score"] > 10, result["rows"]
    seqmill("export", "models:/tuned/1", "--to", "transformers", "-o", "tuned")
    assert translation("tuned") == translation("models:/tuned/1")


def print_advice() -> None:
    from seqcore.base.importing import EXTRAS, require_extra

    for extra in EXTRAS:
        try:
            require_extra(extra, "a_module_that_is_missing")
        except Exception as error:
            print(str(error).partition("Run: ")[2])


TRIALS: dict[str, Callable[[], None]] = {
    "none": try_none,
    "ctranslate2": try_ctranslate2,
    "datasets": try_datasets,
    "server": try_server,
    "transformers": try_transformers,
}


def main(names: list[str]) -> None:
    if names == ["advice"]:
        return print_advice()
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS", "SEQMILL_STORE"):
        os.environ.pop(name, None)
    os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_WAIT_POLICY": "PASSIVE"}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        seqmill("demo", *SHORT)
        assert translation(MODEL).endswith((".", "!"))
        for name in names:
            TRIALS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
