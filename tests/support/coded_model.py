"""A small English to French model that was trained with the default settings for codes.

`PYTHONPATH=. python tests/support/coded_model.py NAME` adds an archive of folders in format 4. Add
one whenever that format changes, and never make an old one again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import seqmill
from in_process import tasks_in_process, training_in_process
from seqmill.workflows.demo import generate_corpus
from stored import pack_models
from workspace import Workspace

ARCHIVES = Path(__file__).parents[1] / "release/stored/codes"
LINES = ["The cat sees %s.", "The <b>girl</b> likes {name} 🎉 today.", "MY QUEEN SEES A BEE."]


def train(folder, steps=900, dim=64, **tables):
    """The corpus has no codes."""
    space = Workspace(folder)
    space.write("corpus.tsv", generate_corpus(6000))
    model = {"layers": 2, "dim": dim, "heads": 2, "dropout": 0.0}
    train = {"steps": steps, "batch_tokens": 768, "checkpoint_every": steps, "precision": "fp32"}
    keys = {"tokenizer": {"size": 700}, "model": model, "train": train}
    space.job("corpus.tsv", data={"holdout": 100}, **keys, **tables)
    with tasks_in_process(), training_in_process():
        return space, space.run(until=None)


def outputs(folder):
    best = seqmill.load_model(folder).n_best(LINES, 1)
    return [each.text for [each] in best], [each.score for [each] in best]


def make(name):
    with tempfile.TemporaryDirectory() as top:
        Workspace(top).write("terms.tsv", "queen\timpératrice\n")
        decode = {"glossary": "terms.tsv", "protect": True, "beam": 2}
        _, result = train(top, dim=32, decode=decode, clean={"keep_no_break_spaces": True})
        shutil.copytree(result["model"]["path"], (models := Path(top, "models")) / "own")
        seqmill.export_model(models / "own", models / "export", to="ctranslate2")
        pack_models(models, outputs, ARCHIVES / f"{name}.tar.xz")


if __name__ == "__main__":
    make(sys.argv[1])
