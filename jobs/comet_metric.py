"""COMET as a metric of a job, run in an environment of its own. docs/evaluating.md shows its use.

seqmill imports this file and calls `comet`. That starts the same file again as a server, with the
other environment's Python, and the two exchange a line of JSON for each batch.
"""

import json
import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

MODEL = "Unbabel/wmt22-comet-da"  # A Hub name, or the path of a .ckpt file.


@cache  # The server lives as long as this process does, so it loads the model once.
def _server() -> subprocess.Popen[str]:
    environment = Path(os.environ.get("COMET_ENV", "~/comet-env")).expanduser()
    # With -I, no PYTHONPATH can bring seqmill's own libraries into the server.
    command = [environment / "bin" / "python", "-I", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def comet(sources: list[str], outputs: list[str], references: list[str]) -> list[float]:
    server = _server()
    print(json.dumps([sources, outputs, references]), file=server.stdin, flush=True)
    answer = json.loads(server.stdout.readline() or '{"error": "Its process has ended."}')
    if "error" in answer:
        raise RuntimeError(f"COMET gave no scores. {answer['error']}")
    return answer["scores"]


@cache
def _model():
    from comet import download_model, load_from_checkpoint

    return load_from_checkpoint(MODEL if MODEL.endswith(".ckpt") else download_model(MODEL))


def _predict(columns: list[list[str]]) -> list[float]:
    import torch

    rows = [{"src": src, "mt": mt, "ref": ref} for src, mt, ref in zip(*columns, strict=True)]
    gpus = int(torch.cuda.is_available())
    return _model().predict(rows, gpus=gpus, progress_bar=False).scores


def _serve() -> None:
    # Whatever a library prints goes to stderr, where it cannot be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logging.disable(logging.INFO)  # Lightning would describe the machine for every batch.
    for line in sys.stdin:
        try:
            answer = {"scores": _predict(json.loads(line))}
        except Exception as error:  # The job shows this message, and not the server's log.
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
