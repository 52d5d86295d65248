"""What a release stored, and how to use it.

`python tests/support/stored.py NAME` adds an archive from generated text. Add one whenever a format
changes. Never make an old one again: it stands for what users have.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

import families
import seqmill
from published import write_bert
from seqcore.models.families import FAMILIES
from seqcore.tasks import TASKS
from seqcore.training.checkpoint import Checkpoint
from seqcore.training.loop import TrainerCallbacks
from seqmill.cluster.connection import start_embedded_ray
from seqmill.tracking.registry import download_version
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace

ARCHIVES = Path(__file__).parents[1] / "release/stored"
LINES = ["The cat sees a dog.", "red cats eat <mask> fish", "Unseen Ωmega"]
PAIRS = [f"{task}-{kind}" for kind in FAMILIES for task in TASKS if kind in TASKS[task].kinds]

_SHAPE = {"layers": 1, "dim": 8, "heads": 2, "dropout": 0.0}
_TRAIN = {"steps": 60, "batch_tokens": 128, "learning_rate": 0.03, "precision": "fp32"}
_TRAIN |= {"schedule": "constant", "warmup": 2, "checkpoint_every": 60}
# By name: the task, the corpus, the model and the tokenizer.
JOBS = {
    "transformer": ("translate", "pairs.tsv", _SHAPE, {"kind": "bpe", "size": 340}),
    "gru": ("translate", "pairs.tsv", _SHAPE | {"kind": "gru"}, {"kind": "moses", "shared": False}),
    "ngram": ("lm", "text.txt", {}, {"kind": "unigram", "size": 340}),
    "lstm": ("lm", "text.txt", _SHAPE | {"kind": "lstm"}, {"kind": "char"}),
    "bert": ("mlm", "text.txt", _SHAPE | {"max_positions": 32}, {"kind": "wordpiece", "size": 340}),
    "published": ("classify", "labels.tsv", {"from": "bert"}, {}),
    "hmm": ("tag", "tags.txt", {}, {}),
    "word2vec": ("embed", "text.txt", {"dim": 8}, {"kind": "word"}),
}


def outputs(model):
    """Return a model's texts and numbers, for fixed lines."""
    if "translate" in model.commands:
        search = {"beam": 2, "max_tokens": 6, "keep_codes": False}  # The model's own output.
        best = [each[0] for each in model.n_best(LINES, 1, **search)]
        return [each.text for each in best], [each.score for each in best]
    if "generate" in model.commands:
        return [model.generate("The", max_tokens=4)], list(map(float, model.score(LINES).log_probs))
    if "neighbours" in model.commands:
        return list(model.tokens), model.vectors.ravel().tolist()
    texts = (
        [e.text for e in model.fill(LINES)] if "fill" in model.commands else model.predict(LINES)
    )
    if "score" in model.commands:
        return texts, list(map(float, model.score(LINES).log_probs))
    return texts, np.concatenate([each.sentence for each in model.features(LINES)]).tolist()


# A path changes when a store moves. The others explain a dropped row, and are worked out anew.
_NOT_STORED = ("file", "rule", "side", "language", "value", "limit")


def views(job_file, store):
    """Return what the shards, the vocabulary and the counts hold."""
    names = ["rows", "dropped", "vocab", *["ngrams"] * (job_file.stem in ("ngram", "transformer"))]
    return {
        name: [
            {key: value for key, value in record.items() if key not in _NOT_STORED}
            for record in seqmill.show(job_file, name, order=2, store=store)
        ]
        for name in names
    }


def losses(pair, checkpoint=None, hooks=None, steps=34):
    model = families.build(*pair.split("-"), {"dim": 8, "layers": 1})
    how = {"learning_rate": 0.02, "schedule": "constant", "warmup": 2, "log_every": 1}
    trainer = families.trainer(model, hooks=hooks, steps=steps, **how)
    if checkpoint:
        trainer.restore(Checkpoint.load(checkpoint))
    trainer.run()
    return model, [metrics["train.loss"] for _, metrics in trainer.progress.history]


def _write_corpora(space):
    pairs = [line for line in generate_corpus(150).split("\n") if len(line) < 200]
    text = [line.split("\t")[0] for line in pairs[1:-1] if line.split("\t")[0].isascii()]
    space.write("pairs.tsv", "\n".join([*pairs[:-1], pairs[5], "Alone\t"]))
    space.write("text.txt", "\n".join(text))
    space.write("labels.tsv", "".join(f"{line}\t{line.startswith('The')}\n" for line in text))
    tagged = ([f"{word}/{'SL'[len(word) > 3]}" for word in line.split()] for line in text)
    space.write("tags.txt", "\n".join(map(" ".join, tagged)))
    write_bert(space.folder / "bert", hidden_size=8, intermediate_size=8, num_hidden_layers=1)


def _run_jobs(space, expected):
    for name, (task, corpus, model, tokenizer) in JOBS.items():
        languages = ["en", "fr"][: 1 + (task == "translate")]
        settings = {"model": model, "tokenizer": tokenizer} | ({"train": _TRAIN} if model else {})
        space.job(
            corpus, name=name, task=task, languages=languages, data={"holdout": 10}, **settings
        )
        job = space.job_file.rename(space.folder / f"{name}.toml")
        result = seqmill.run(job, store=space.store)
        shutil.copytree(result.model.path, space.folder / "models" / name)
        expected["jobs"][name] = {
            "metrics": result.metrics,
            "rows": asdict(result.rows),
            "views": views(job, space.store),
        }


def _keep_from_mlflow(space):
    """The database names this folder, so only the files that seqmill reads back are kept."""
    version = space.mlflow().get_model_version("transformer", "1")
    kept = space.folder / "registered"
    with download_version(space.mlflow(), version) as folder:
        shutil.copytree(folder, kept, ignore=shutil.ignore_patterns("wheels"))
    space.mlflow().download_artifacts(version.run_id, "report.json", kept)
    for name in ("mlartifacts", "scans", "locks", "tmp"):
        shutil.rmtree(space.store / name, ignore_errors=True)
    (space.store / "mlflow.db").unlink()


def make(name):
    start_embedded_ray(num_cpus=2, num_gpus=0)
    with tempfile.TemporaryDirectory() as folder:
        space, expected = Workspace(folder), {"jobs": {}, "losses": {}}
        _write_corpora(space)
        _run_jobs(space, expected)
        _keep_from_mlflow(space)
        models = space.folder / "models"
        for precision in ("fp32", "int8"):
            export = models / f"ctranslate2-{precision}"
            seqmill.export_model(
                models / "transformer", export, to="ctranslate2", precision=precision
            )
        for pair in PAIRS:
            (saved := space.folder / "checkpoints" / pair).mkdir(parents=True)
            model, _ = losses(
                pair, hooks=TrainerCallbacks(save=lambda each, to=saved: each.save(to)), steps=30
            )
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copytree(families.save(model, Path(scratch)), models / pair)
            expected["losses"][pair] = losses(pair)[1]
        expected["models"] = {e.name: outputs(seqmill.load_model(e)) for e in models.iterdir()}
        space.write("expected.json", json.dumps(expected))
        ARCHIVES.mkdir(parents=True, exist_ok=True)
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "x:xz") as archive:
            archive.add(folder, ".")


def pack_models(models, outputs_of, archive):
    """Write a new archive of the folders in `models`, with what each of them gives."""
    expected = {each.name: outputs_of(each) for each in sorted(models.iterdir())}
    (models / "expected.json").write_text(json.dumps(expected))
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "x:xz") as opened:
        for each in sorted(models.iterdir()):
            opened.add(each, each.name)


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return Workspace(folder)


if __name__ == "__main__":
    make(sys.argv[1])
