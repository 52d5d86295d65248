"""Hub names, against a server on this machine that answers as the Hub does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

import seqmill
from published import pairs
from seqcore.base.checksums import file_digest
from seqmill.store import open_store, sha256
from seqmill.store.journal import open_journal
from seqmill.workflows.submit.submission import pack_job, unpack_job

COMMIT = "c0ffee" * 6 + "0000"


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    """Serve a small T5 as acme/t5, acme/gated and acme/huge. Yield the files that were fetched."""
    folder, fetched = published("t5"), []
    files = {each.name: each.read_bytes() for each in folder.iterdir()} | {"own.py": b"1 / 0"}
    huge = json.dumps(json.loads(files["config.json"]) | {"vocab_size": 10**11}).encode()

    class Hub(BaseHTTPRequestHandler):
        def answer(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_GET(self):
            _, owner, name, _, revision, file, *_ = self.path.split("/")
            if owner == "api":
                siblings = [{"rfilename": each} for each in files]
                self.answer(
                    200, json.dumps({"id": "t5", "sha": COMMIT, "siblings": siblings}).encode()
                )
            elif name not in ("t5", "huge"):
                self.answer(401, X_Error_Code="GatedRepo" if name == "gated" else "RepoNotFound")
            elif revision not in ("main", COMMIT):
                self.answer(404, X_Error_Code="RevisionNotFound")
            else:
                fetched.extend([file] * (self.command == "GET"))
                body = huge if (name, file) == ("huge", "config.json") else files[file]
                self.answer(200, body, X_Repo_Commit=COMMIT, ETag=sha256(body))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_OFFLINE": False,
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        yield fetched
        server.shutdown()


def hub_job(space, **model):
    space.write("train.tsv", "".join("\t".join(row) + "\n" for row in pairs(60)))
    return space.job(
        "train.tsv", model={"from": "acme/t5"} | model, tokenizer={}, train={"steps": 1}
    )


def test_a_submitted_job_needs_no_hub_and_its_lineage_pins_the_commit(
    hub, space, without_ray, published, monkeypatch
):
    store = open_store(space.store)
    with open_journal(store, None, is_upload=True) as journal:
        packed = pack_job(seqmill.load_job(hub_job(space, revision="main").job_file), journal, True)
    assert (hub.count("model.safetensors"), "own.py" in hub) == (1, False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with monkeypatch.context() as on_the_cluster:
        on_the_cluster.setattr(constants, "HF_HUB_CACHE", str(space.folder / "empty"))
        result = seqmill.run(unpack_job(packed, store), store=space.store)
    lineage = seqmill.lineage(result.model.uri, store=space.store)
    assert lineage["parents"]["parent.model"] == f"acme/t5@{COMMIT}"
    assert (lineage["settings"]["model.from"], lineage["settings"]["model.revision"]) == (
        "acme/t5",
        COMMIT,
    )
    digests = lineage["recipe"]["parent"]["hugging_face_files"]
    assert digests["model.safetensors"] == file_digest(published("t5") / "model.safetensors")
    # Offline, the pinned job finds the model in the cache, and its weights in the store.
    again = seqmill.plan(space.write("again.toml", lineage["job"]), store=space.store)
    assert again.stages["train"].computed == 0
    assert len(list(space.store.glob("inputs/*/*/weights.safetensors"))) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"from": "acme/gated"}, "is gated. Accept its terms"),
        ({"from": "acme/absent"}, "did not give a model of that name"),
        ({"revision": "v2"}, "has no such revision"),
        ({"from": "acme/huge"}, "GB of memory on one worker"),
    ],
)
def test_a_model_that_cannot_be_had_or_held_is_refused_before_its_weights(
    hub, space, model, message
):
    assert message in hub_job(space, **model).refusal(until=None)
    assert "model.safetensors" not in hub
    assert not (space.store / "raw").exists()
