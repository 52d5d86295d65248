"""`mlflow models serve`, for each kind of model, once its store is gone."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests

import families
import seqmill
from seqmill.store import open_store
from seqmill.tracking import registry
from seqmill.tracking.run import tracked_run
from workspace import wait_until

pytestmark = pytest.mark.slow

LINES = ["red cats eat <mask> fish", "", "We SING\u00a0é!", "cats"]
# seqmill needs these, and a model's requirements do not bring them.
NOT_REQUIRED = [
    "boto3",
    "openpyxl",
    "polib",
    "psutil",
    "ray",
    "rich",
    "s3fs",
    "sacrebleu",
    "shtab",
    "tomli_w",
]
EXPECTED = {
    "translate": lambda model: model.translate(LINES),
    "lm": lambda model: pytest.approx(model.score(LINES, separately=True).log_probs, rel=1e-4),
    "mlm": lambda model: [each.text for each in model.fill(LINES)],
    "classify": lambda model: model.predict(LINES),
    "tag": lambda model: list(map(" ".join, model.predict(LINES))),
    "embed": lambda model: pytest.approx(np.array([*np.zeros((3, 32)), model.vector("cats")])),
}


def register(space, task, kind):
    """Return the model's folder. A network is made here, since Ray Train is slow to start."""
    languages, is_counted = ["en"] * (1 + (task == "translate")), kind in ("ngram", "hmm")
    space.write("a.txt", "red/A cats/N eat/V\nwe/N sing/V\n")
    model = {"kind": kind} | ({} if is_counted else {"dim": 32})
    space.job("a.txt", task=task, languages=languages, tokenizer={"kind": "space"}, model=model)
    if is_counted:
        return space.run(until=None)["model"]["path"]
    space.store.mkdir()
    folder = families.save(families.train(families.build(task, kind), steps=20), space.store)
    with tracked_run(open_store(space.store), "test", "key", has_work=True) as run:
        registry.register(run, seqmill.load_job(space.job_file), folder, 0, {registry.CARD: ""}, {})
    return folder


@contextmanager
def serving(address, environment):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = "-m", address, "-p", str(port), "--env-manager", "local"
    server = psutil.Popen(
        [sys.executable, "-m", "mlflow", "models", "serve", *flags], env=environment
    )

    def is_up():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/ping").ok

    try:
        wait_until(is_up)
        yield lambda lines, **more: requests.post(
            f"http://127.0.0.1:{port}/invocations", json={"inputs": lines, **more}
        )
    finally:
        for each in [*server.children(recursive=True), server]:
            each.kill()
        server.wait()


@pytest.mark.parametrize(
    "case",
    [
        *("translate transformer", "lm ngram", "lm gru", "mlm bert", "classify transformer"),
        *("tag hmm", "tag lstm", "embed word2vec"),
    ],
)
def test_raw_text_is_served_empty_long_and_at_once(space, monkeypatch, case):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{space.folder}/tracker/runs.db")
    task, kind = case.split()
    expected = EXPECTED[task](seqmill.load_model(register(space, task, kind)))
    shutil.rmtree(space.store)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for name in NOT_REQUIRED:
        space.write(f"absent/{name}.py", f"raise ModuleNotFoundError('{name}')")
    environment["PYTHONPATH"] = str(space.folder / "absent")
    with serving("models:/test/1", environment) as post, ThreadPoolExecutor(8) as pool:
        for answer in pool.map(post, [LINES] * 8):
            found = answer.json()["predictions"]
            assert (np.array(found) if task == "embed" else found) == expected
        assert post([]).status_code == 400  # By MLflow, which finds no column in it.
        if task == "translate":
            assert post(LINES, params={"to": "en"}).json()["predictions"] == expected
            shorter = post(LINES, params={"beam": 1, "max_tokens": 1}).json()["predictions"]
            assert [len(each.split()) for each in shorter] == [1, 0, 1, 1]
            [forced] = post(["cats"], params={"glossary": '{"cats": "Ω"}'}).json()["predictions"]
            assert ("Ω" in forced, post(LINES, params={"beam": 0}).status_code) == (True, 400)
            refused = post(LINES, params={"from": "en", "to": "es"})
            assert (refused.status_code, "not from en to es" in refused.text) == (400, True)
        assert len(post([""]).json()["predictions"]) == 1
        assert len(post(["red cats eat fish. " * 1000]).json()["predictions"]) == 1


def test_the_requirements_hold_a_wheel_of_this_code_that_pip_installs(space):
    register(space, "lm", "ngram")
    root = Path(space.mlflow().get_model_version("test", "1").source.removeprefix("file://"))
    *_, wheel = (root / "requirements.txt").read_text().split()
    target = space.folder / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", target, wheel]
    subprocess.run(pip, cwd=root, check=True)
    script = "import seqmill.cluster.code_package as p; print(p.__file__, p.code_digest())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=target, text=True)
    code = seqmill.lineage("models:/test/1", store=space.store)["seqmill"]["code"]
    assert printed.split() == [str(target / "seqmill/cluster/code_package.py"), code]
