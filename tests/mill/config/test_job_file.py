import re
from pathlib import Path

import pytest

from seqcore.base.errors import InputError
from seqmill.config.job_file import job_text, load_job
from workspace import Workspace

ROOT = Path(__file__).parents[3]
JOB = """\
name = "a"
languages = ["en", "fr"]

[data]
train = [
  { path = "a.tsv" },
]

[train]
steps = 5
"""


@pytest.fixture
def load(tmp_path):
    def load(text=JOB, *overrides):
        (tmp_path / "job.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_job(tmp_path / "job.toml", overrides)

    return load


def test_overrides_take_toml_values_and_bare_strings(load, tmp_path):
    overrides = ["train.steps=200", "name=2024", "tokenizer.kind=word", "model.dropout=0"]
    job = load(JOB, *overrides, "data.root=a=b", 'data.test=[{path=["x", "y"]}]')
    assert (job.train.steps, job.name, job.tokenizer.kind, job.model.dropout) == (
        200,
        "2024",
        "word",
        0,
    )
    assert (job.data.root, job.data.test[0].paths) == (str(tmp_path / "a=b"), ("x", "y"))


def test_a_preset_gives_the_shape_and_a_key_beside_it_wins(load):
    model = load(JOB, "model.preset=base", "model.layers=3").model
    assert (model.layers, model.dim, model.heads, model.ff_width) == (3, 512, 8, 2048)


def test_a_job_saved_on_windows_loads_the_same(load):
    assert load("\ufeff" + JOB.replace("\n", "\r\n")) == load()


def test_the_logged_job_loads_back_equal(load):
    job = load(JOB, "tokenizer.reserved=['<é>']", "train.learning_rate=1e-3", "model.from=m")
    assert load(job_text(job)) == job


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("steps", "stpes", "job.toml:10: train.stpes is not a job key. Did you mean train.steps?"),
        ("steps", "Steps", "Did you mean train.steps?"),
        (
            "steps = 5",
            "beam = 5",
            "job.toml:10: train.beam is not a job key. Did you mean decode.beam?",
        ),
        ("[train]", "[trian]", "job.toml:9: trian is not a job key. Did you mean train?"),
        (
            "path",
            "paht",
            "job.toml:6: data.train[0].paht is not a job key. Did you mean data.train[0].path?",
        ),
        ("5", '"5"', 'job.toml:10: train.steps is "5"; use a whole number'),
        ("5", "true", "train.steps is true; use a whole number"),
        ("5", "0", "job.toml:10: train.steps is 0; use 1 or more"),
        ("steps = 5", "learning_rate = nan", "train.learning_rate is"),
        ("steps = 5", "learning_rate = inf", "train.learning_rate is"),
        ("steps = 5", 'precision = "FP32"', "use 'auto', 'fp32', 'bf16' or 'fp16'"),
        ('"a.tsv"', "7", "job.toml:6: data.train[0].path is 7"),
        ('"a.tsv"', '["a", "b", "c"]', "data.train[0].path names 3 file(s) for en and fr"),
        ('"a.tsv"', '"a.tsv", encoding = "utf-9"', "job.toml:6: data.train[0].encoding"),
        ('"a.tsv"', '"a.tsv", columns = [0, 1]', "count columns from 1"),
        ('{ path = "a.tsv" }', '"a.tsv"', '{ path = "corpus.tsv" }'),
        ('"a.tsv"', '"a.tsv", weight = 0', "job.toml:6: data.train[0].weight is 0"),
        ('name = "a"', "", "name is missing"),
        ('"a"', '"a/b"', "job.toml:1: name is 'a/b'"),
        ('"a"', "“a”", "line 1"),
        (', "fr"', "", "job.toml:2: languages has 1 entries"),
    ],
)
def test_a_fault_is_named_with_its_line_and_fix(load, old, new, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        load(JOB.replace(old, new))


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.step=3", "train.step=3: train.step is not a job key. Did you mean train.steps?"),
        ("model.heads=3", "model.heads=3: model.heads is 3; use a divisor of dim"),
        ("train.steps=many", 'train.steps=many: train.steps is "many"'),
        ("train.steps", "KEY=VALUE"),
        ("name.first=a", "name is not a table"),
    ],
)
def test_a_bad_override_is_named(load, override, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        load(JOB, override)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("scores.fti.min=0.3", "scores.fti.min=0.3: the job has no scores.fti. Use scores.fit, or"),
        ("scores.own.kind=embedding", "scores.own.kind=embedding: scores.own.model is missing"),
    ],
)
def test_a_score_that_the_file_lacks_is_blamed_on_its_override(load, override, expected):
    with pytest.raises(InputError, match=f"^{re.escape(expected)}"):
        load(f'{JOB}\n[scores.fit]\nkind = "alignment"\n', override, "seed=2")


def test_a_fault_in_the_files_own_score_is_blamed_on_the_file(load):
    with pytest.raises(InputError, match=r"job\.toml:\d+: scores\.fit\.kind is missing"):
        load(f"{JOB}\n[scores.fit]\n", "scores.fit.min=0.3")


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.toml")), ids=lambda path: path.name)
def test_every_recipe_loads_and_names_a_public_download(path):
    job = load_job(path)
    assert job.name == path.stem
    is_public = job.data.root.startswith("https://") or job.data.train[0].format == "datasets"
    assert is_public or job.name == "tang-poems"  # Users join its files.


def test_a_key_that_is_set_wins_over_any_preset(tmp_path):
    sources = '[{path="a.tsv", filter={preset="web", max_repeats=9}}]'
    (tmp_path / "a.toml").write_text(f'name="a"\nlanguages=["en","de"]\ndata.train={sources}')
    rules = load_job(tmp_path / "a.toml", ["filter.max_char_ratio=3.0"]).data.train[0].filter
    assert (rules.max_char_ratio, rules.max_repeats, rules.drop_garbled) == (3, 9, True)


def test_an_override_reaches_one_source_and_a_dict_is_merged(tmp_path):
    data = {"train": [{"path": "a"}, {"path": "b"}]}
    file = Workspace(tmp_path).job("a", data=data, train={"batch_tokens": 99}).job_file
    job = load_job(file, ["data.train[1].filter.min_words=3", "data.train[1].name=2024"])
    first, second = job.data.train
    assert (first.filter, second.filter.min_words, second.name) == (None, 3, "2024")
    with pytest.raises(InputError, match=r"no train\[2\]"):
        load_job(file, ["data.train[2].weight=2"])
    train = load_job(file, {"train": {"steps": 5}}).train
    assert (train.steps, train.batch_tokens) == (5, 99)
