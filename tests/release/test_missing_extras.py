"""Without an extra, whatever needs it stops before any work, and says how to install it."""

import json
import os
import shlex
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

import coded_model
import stored
import stored_published
from seqcore.base.importing import EXTRAS
from seqmill.workflows.demo import generate_corpus

ROOT = Path(__file__).parents[2]
LIBRARIES = "ctranslate2", "datasets", "peft", "psycopg", "sentence_transformers", "transformers"
TUNED, EXPORT = "translate-nllb/model", "export"
RUN = "run", "job.toml"
EVALUATE = "--source", "a.tsv", "--ref", "a.tsv"


def python_without(folder, *libraries):
    """Return the Python of a new environment that has all of this one's libraries but those."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith(libraries):
            (packages / each.name).symlink_to(each)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    # The space must be quoted in the advice, and for Ray.
    return python_without(tmp_path_factory.mktemp("no extras"), *LIBRARIES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, published):
    top = tmp_path_factory.mktemp("job")
    stored.unpack(stored_published.ARCHIVES / "format-2.tar.xz", top)
    space = stored.unpack(coded_model.ARCHIVES / "format-4.tar.xz", top)
    (top / "marian").symlink_to(published("marian"))
    space.write("a.tsv", generate_corpus(200))
    space.write("saved/dataset_dict.json", json.dumps({"splits": ["train"]}))
    space.job("a.tsv", data={"holdout": 10}, tokenizer={}, train={"steps": 2})
    return top


def command(python, folder, *arguments, **variables):
    return subprocess.run(
        [python, "-m", "seqmill", *arguments],
        cwd=folder,
        env=os.environ | variables,
        input="The cat sees a dog.\n",
        capture_output=True,
        text=True,
        timeout=300,
    )


def refusal(python, folder, *arguments, **variables):
    done = command(python, folder, *arguments, **variables)
    # A single line shows that there was no traceback, and that neither Ray nor a stage started.
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def assert_advises(message, python, extra):
    assert f"extra `{extra}`" in message
    advice = shlex.split(message.partition("Run: ")[2])
    assert advice == [str(python), "-m", "pip", "install", *EXTRAS[extra]]


def translated_by(model):
    return f'data.train=[{{path="a.tsv"}}, {{path="a.tsv", translate={{model="{model}"}}}}]'


def test_the_advice_is_what_the_extras_install():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert {name: tuple(each) for name, each in extras.items() if name != "dev"} == EXTRAS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("transformers", ["translate", "marian"]),
        ("transformers", ["translate", TUNED]),
        ("transformers", ["translate", TUNED, "a.en", "-o", "a.fr"]),
        ("transformers", ["evaluate", TUNED, *EVALUATE]),
        ("transformers", ["export", TUNED, "--to", "transformers", "-o", "new"]),
        ("transformers", [*RUN, "model.from=marian"]),
        ("transformers", [*RUN, "model.from=marian", "model.lora=2"]),
        ("transformers", [*RUN, f"model.from={TUNED}"]),
        ("transformers", [*RUN, "tokenizer.from=marian"]),
        ("transformers", [*RUN, "gate.against=marian"]),
        ("transformers", [*RUN, f"gate.against={TUNED}"]),
        ("transformers", [*RUN, translated_by(TUNED)]),
        ("transformers", [*RUN, 'scores.fit={kind="embedding", model="owner/name"}']),
        ("transformers", ["plan", "job.toml", "model.from=marian"]),
        ("ctranslate2", ["export", "own", "--to", "ctranslate2", "-o", "new"]),
        ("ctranslate2", ["translate", EXPORT]),
        ("ctranslate2", ["translate", EXPORT, "a.en", "-o", "a.fr"]),
        ("ctranslate2", ["evaluate", EXPORT, *EVALUATE]),
        ("ctranslate2", [*RUN, translated_by(EXPORT)]),
        ("ctranslate2", [*RUN, f'scores.fit={{kind="translator", model="{EXPORT}"}}']),
        ("datasets", [*RUN, 'data.train=[{path="owner/name", format="datasets"}]']),
        ("datasets", [*RUN, 'data.train=[{path="saved"}]']),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_each_use_of_a_missing_extra_is_refused(bare, folder, extra, arguments):
    (folder / "a.en").write_text("The cat sees a dog.\n")
    assert_advises(refusal(bare, folder, *arguments), bare, extra)
    assert not (folder / "new").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "scheme", "arguments"),
    [
        ("MLFLOW_TRACKING_URI", "postgresql", RUN),
        ("MLFLOW_TRACKING_URI", "postgresql+psycopg2", RUN),
        ("MLFLOW_REGISTRY_URI", "postgresql", RUN),
        ("MLFLOW_TRACKING_URI", "postgresql", ["models"]),
        ("MLFLOW_TRACKING_URI", "postgresql", ["translate", "models:/test/1"]),
        ("MLFLOW_TRACKING_URI", "postgresql", ["ui"]),
    ],
)
def test_a_tracker_on_postgresql_needs_its_driver(bare, folder, variable, scheme, arguments):
    # The address names a socket in the test's own folder, so no server is ever reached.
    address = f"{scheme}:///mlflow?host={folder}"
    assert_advises(refusal(bare, folder, *arguments, **{variable: address}), bare, "server")


@pytest.mark.slow
def test_lora_needs_more_than_transformers_itself(folder, tmp_path):
    python = python_without(tmp_path, "peft")
    message = refusal(python, folder, *RUN, "model.from=marian", "model.lora=2")
    assert "needs peft" in message
    assert_advises(message, python, "transformers")


def test_an_environment_without_pip_gets_uvs_command(folder, tmp_path):
    python = python_without(tmp_path, "pip", "ctranslate2")
    advice = f"uv pip install --python {python} 'ctranslate2>=4.6.3'\n"
    assert refusal(python, folder, "translate", EXPORT).endswith(f"Run: {advice}")


@pytest.mark.slow
def test_training_and_an_export_for_datasets_need_no_extra(bare, folder, tmp_path):
    options = "--store", tmp_path / "store", "--json"
    done = command(bare, folder, *RUN, "decode.beam=1", *options)
    assert json.loads(done.stdout)["training"]["steps"] == 2, done.stderr
    done = command(bare, folder, "export", "job.toml", "--to", "datasets", "-o", tmp_path, *options)
    assert json.loads(done.stdout)["rows"]["train"] > 100, done.stderr
    assert "configs:" in (tmp_path / "README.md").read_text()
