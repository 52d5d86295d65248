"""Model folders of format 2, fine-tuned from published architectures, as a release stored them.

`PYTHONPATH=. python tests/support/stored_published.py NAME` adds an archive. Add one whenever the
format of these folders changes, and never make an old one again.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import families
import fine_tuning
import seqcore
import stored
from published import write_published

ARCHIVES = Path(__file__).parents[1] / "release/stored/published"
_MODELS = [("translate", "nllb"), ("translate", "llama"), ("lm", "gpt2"), ("tag", "xlm-roberta")]


def make(name):
    expected = {}
    with tempfile.TemporaryDirectory() as top:
        for task, kind in _MODELS:
            parent, rows = write_published(kind, Path(top, kind)), families.ROWS[task]
            model = fine_tuning.start(parent, scratch := Path(top, f"{task}-{kind}"), task, rows)
            weights = families.trainer(model, rows, steps=30, learning_rate=0.01).run()
            folder = fine_tuning.save(model, weights, scratch)
            expected[scratch.name] = stored.outputs(seqcore.load_model(folder))
        Path(top, "expected.json").write_text(json.dumps(expected))
        ARCHIVES.mkdir(exist_ok=True)
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "x:xz") as archive:
            for each in ["expected.json", *(f"{model}/model" for model in expected)]:
                archive.add(Path(top, each), each)


if __name__ == "__main__":
    make(sys.argv[1])
