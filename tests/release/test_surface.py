"""The public surface, a fact to a line. A line of surface.txt is a promise, and is never removed.

With SEQMILL_RECORD_SURFACE=1, these tests add the lines that are new.
"""

import argparse
import inspect
import json
import os
import re
import typing
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

import seqcore
import seqmill
from seqcore.inference.hmm_tagger import HmmTagger
from seqcore.inference.language_model import GenerationState
from seqcore.inference.network_tagger import NetworkTagger
from seqcore.inference.ngram_model import NgramLanguageModel
from seqcore.inference.translator import SearchOptions
from seqcore.models.families import FAMILIES, PUBLISHED
from seqcore.tasks import TASKS
from seqcore.text.filters.config import FILTER_PRESETS
from seqcore.text.filters.reasons import Reason
from seqmill.cli.arguments import VIEWS, parsers
from seqmill.config.schema import job_keys
from seqmill.workflows.node_checks import Finding
from seqmill.workflows.submit.jobs_api import JobState
from seqmill.workflows.sweep.driver import SweepResult
from stored import JOBS

SNAPSHOT = Path(__file__).with_name("surface.txt")
MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
MEMBERS = {
    seqcore.Translator: "translate n_best ensemble directions in_direction",
    seqcore.LanguageModel: "score predict generate tokenize labels",
    NgramLanguageModel: "export_arpa",
    seqcore.MaskedModel: "fill features",
    seqcore.Classifier: "predict rank features",
    seqcore.Tagger: "predict",
    HmmTagger: "score",
    NetworkTagger: "features",
    seqcore.WordVectors: "neighbours vector tokens vectors export_word2vec",
    seqmill.Result: "to_json exit_status",
    seqmill.Job: "flat",
}
PROPERTIES = {"uri", "perplexity", "perplexity_without_oov", "bits_per_character", "sentence"}
INTERNAL = {"characters", "is_long", "log_probs_without_oov"}


def check(part, metadata):
    metadata, lines = (
        {f"{part} {each}" for each in metadata},
        set(SNAPSHOT.read_text().splitlines()),
    )
    if os.environ.get("SEQMILL_RECORD_SURFACE"):
        lines |= metadata
        SNAPSHOT.write_text("".join(f"{each}\n" for each in sorted(lines)))
    promised = {each for each in lines if each.startswith(f"{part} ")}
    assert not sorted(promised - metadata), "a release offered these"
    assert not sorted(metadata - promised), "these are new; record them if they are to stay"


def returned(name, hint):
    """Yield the attributes of the records that a type holds."""
    for inner in typing.get_args(hint):
        yield from returned(name, inner)
    if is_dataclass(hint) and hint not in (seqmill.Job, GenerationState):
        hints = typing.get_type_hints(hint)
        yield from (f"{name}.{each}" for each in PROPERTIES if hasattr(hint, each))
        for each in {field.name for field in fields(hint)} - INTERNAL:
            yield f"{name}.{each}"
            yield from returned(f"{name}.{each}", hints[each])


def signature(name, function):
    parameters = [e for e in inspect.signature(function).parameters.values() if e.name != "self"]
    needed = [e.name for e in parameters if e.default is e.empty and "VAR" not in e.kind.name]
    yield f"{name} needs ({', '.join(needed)})"
    for place, each in enumerate(parameters):
        where = f" at {place}" if "POSITIONAL" in each.kind.name else ""
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name} takes {each.name}{where}{default}"
    yield from returned(f"{name} gives ", inspect.signature(function).return_annotation)


def test_python():
    metadata = [f"Translator searches with {name}" for name in SearchOptions.__annotations__]
    for package in (seqcore, seqmill):
        for name in package.__all__:
            assert re.search(rf"`{name}\b", MANUAL), name
            found = getattr(package, name)
            assert found.__doc__, name
            metadata.append(whole := f"{package.__name__}.{name}")
            if inspect.isfunction(found):
                metadata += signature(whole, found)
    for owner, names in MEMBERS.items():
        bases = (each.__name__ for each in owner.__mro__)
        public = next(each for each in bases if each in (*seqcore.__all__, *seqmill.__all__))
        for name in names.split():
            assert re.search(rf"`{name}\b", MANUAL), name
            metadata.append(whole := f"{public}.{name}")
            if callable(found := getattr(owner, name)):
                metadata += signature(whole, found)
    check("python", metadata)


def test_commands():
    metadata = [f"show {view}" for view in VIEWS]
    for command, parser in parsers()[1].items():
        actions = [each for each in parser._actions if each.default != argparse.SUPPRESS]
        needed = [(e.option_strings or [e.dest])[-1] for e in actions if e.required]
        metadata.append(f"{command} needs ({', '.join(needed)})")
        places = iter(range(len(actions)))
        for each in actions:
            for name in each.option_strings or [f"argument {next(places)}"]:
                count = 1 if each.nargs is None else each.nargs
                metadata.append(f"{command} {name} takes {count}, or is {each.default!r}")
                metadata += (f"{command} {name} may be {choice}" for choice in each.choices or ())
    check("command", metadata)


def allowed(hint):
    if typing.get_origin(hint) is typing.Literal:
        yield from map(json.dumps, typing.get_args(hint))
    elif typing.get_origin(hint) is tuple:
        yield from (f"a list of {each}" for each in allowed(typing.get_args(hint)[0]))
    elif typing.get_origin(hint) is dict:
        yield from (f"a table of {each}" for each in allowed(typing.get_args(hint)[1]))
    elif typing.get_args(hint):
        yield from (each for inner in typing.get_args(hint) for each in allowed(inner))
    elif hint is not type(None):
        yield "table" if is_dataclass(hint) else hint.__name__


def test_job_keys_and_their_defaults(tmp_path):
    def settings(task, **overrides):
        languages = ["en", "fr"][: 1 + (task == "translate")]
        return seqmill.load_job(file, {"task": task, "languages": languages} | overrides).flat()

    (file := tmp_path / "job.toml").write_text('name = "a"\ndata.train = [{ path = "a" }]\n[gate]')
    alike = r"data\.(valid|test|in_domain|train\.filter)\."  # As data.train, or [filter].
    keys = [(key, hint) for key, hint in job_keys() if not re.match(alike, key)]
    metadata = [f"{key} may be {each}" for key, hint in keys for each in allowed(hint)]
    metadata += (f'train.best_by may be "{x}"' for spec in TASKS.values() for x in spec.best_by)
    usual = settings("translate")
    cases = {f"task {task}": settings(task) for task in TASKS}
    for kind in FAMILIES.keys() - {PUBLISHED}:
        task = next(name for name, spec in TASKS.items() if kind in spec.kinds)
        cases[kind] = settings(task, model={"kind": kind})
    cases |= {p: settings("translate", model={"preset": p}) for p in ("tiny", "base", "big")}
    cases |= {p: settings("translate", filter={"preset": p}) for p in FILTER_PRESETS}
    metadata += (f"{k} is {v!r}" for k, v in usual.items() if str(tmp_path) not in str(v))
    for case, own in cases.items():
        metadata += (f"{k} is {v!r} for {case}" for k, v in own.items() if v != usual.get(k))
    [source] = usual["data.train"]
    metadata = [each for each in metadata if not each.startswith("data.train is")]
    metadata += (f"data.train.{key} is {value!r}" for key, value in source.items() if key != "path")
    check("job", metadata)


def paths(value, prefix):
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{prefix}.{key}"
            is_listed = key == "metrics" and prefix in ("runs", "models")  # Promised as MLflow's.
            if key not in ("settings", "recipe") and not is_listed:
                yield from paths(each, f"{prefix}.{key}")
    elif isinstance(value, list):
        yield from (path for each in value for path in paths(each, f"{prefix}[]"))


@pytest.mark.usefixtures("shared_ray")
def test_json_fields_and_metric_names(latest, monkeypatch):
    def printed(label, *arguments):
        outcome = latest.command(*arguments, "--json", stdin=b"The <mask> cat\n")
        assert outcome.status == 0, outcome.err
        records = list(map(json.loads, outcome.out.splitlines()))
        metadata.extend(path for record in records for path in paths(record, label))
        return records[0]

    monkeypatch.chdir(latest.folder)
    metadata = [f"reason {each.label}" for each in Reason]
    for name, kind in {"jobs": JobState, "doctor.checks[]": Finding, "sweep": SweepResult}.items():
        metadata += (each for each in returned(name, kind) if ".result." not in each)
    for name in JOBS:
        run = latest.mlflow().get_run(printed("run", "run", f"{name}.toml", "gate={}")["run_id"])
        metadata += (f"metric {key} of {name}" for key in run.data.metrics)
        metadata += (f"tag {key}" for key in run.data.tags if not key.startswith("mlflow."))
    metadata += (f"tag {key}" for key in latest.mlflow().get_model_version("gru", "1").tags)
    for job_file in ("transformer.toml", "ngram.toml"):
        printed("plan", "plan", job_file, "data.chunk_lines=20")
    scored = ['scores.fit={kind="alignment", keep=0.5}']
    for view in VIEWS:
        more = {"line": ["pairs.tsv:2"], "scores": scored, "histograms": scored}.get(view, [])
        printed(f"show {view}", "show", "transformer.toml", view, *more)
    latest.write("a.txt", "the cat sees 1 dog\n")
    for command in (
        "score models/ngram",
        "score models/ngram --each-line",
        "predict models/lstm",
        "predict models/hmm",
        "predict models/published --top 2",
        "fill models/bert",
        "neighbours models/word2vec cat",
        "evaluate --hyp a.txt --ref a.txt --source a.txt --language en",
        "compare models:/transformer/1 models:/gru/1",
        "lineage models:/gru/1",
        "models --trained-on pairs.tsv",
        "runs",
        "init pairs.tsv -o first.toml --languages en,fr",
        "export gru.toml --to text -o rows",
        "export models/ngram --to arpa -o a.arpa",
        "gc --dry-run --forget gru",
    ):
        printed(command.split()[0], *command.split())
    check("output", metadata)
