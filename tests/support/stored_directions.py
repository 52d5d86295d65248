"""Model folders of format 3, which have several directions, as a release stored them.

`PYTHONPATH=. python tests/support/stored_directions.py NAME` adds an archive. Add one whenever the
format of these folders changes, and never make an old one again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import seqmill
from in_process import tasks_in_process, training_in_process
from published import write_published
from stored import pack_models
from three_languages import FOUR_WAYS, LANGUAGES, sentences, table
from workspace import Workspace

ARCHIVES = Path(__file__).parents[1] / "release/stored/directions"


def outputs(folder):
    """Return the texts and the scores of a few translations in each direction."""
    model, best = seqmill.load_model(folder), []
    for source, target in model.directions:
        lines = [row[source] for row in sentences(2)]
        best += model.in_direction(source, target).n_best(lines, 1, beam=2, max_tokens=6)
    return [each.text for [each] in best], [each.score for [each] in best]


def make(name):
    with tempfile.TemporaryDirectory() as top, tasks_in_process(), training_in_process():
        space, models = Workspace(top), Path(top, "models")
        space.write("a.tsv", table(sentences(120)))
        train = {"steps": 60, "batch_tokens": 400, "learning_rate": 0.01}
        for kind, model in (
            ("own", {"layers": 1, "dim": 16, "heads": 1}),
            ("nllb", {"from": str(write_published("nllb", Path(top, "parent")))}),
        ):
            keys = {"languages": LANGUAGES, "directions": FOUR_WAYS, "tokenizer": {}}
            space.job("a.tsv", data={"holdout": 5}, model=model, train=train, **keys)
            shutil.copytree(space.run(until=None)["model"]["path"], models / kind)
        seqmill.export_model(models / "own", models / "export", to="ctranslate2")
        pack_models(models, outputs, ARCHIVES / f"{name}.tar.xz")


if __name__ == "__main__":
    make(sys.argv[1])
