import math
from statistics import median

import pytest

from seqcore.base.errors import InputError
from seqmill.config.job_file import load_job
from seqmill.workflows.sweep.space import trial_overrides
from workspace import Workspace


def test_a_grid_has_each_combination_of_values_of_any_type(tmp_path):
    space = Workspace(tmp_path).job("a.tsv")
    vary = ["tokenizer.kind=word, bpe", 'data.train=[[{path="a,é.tsv", weight=2}], [{path="b"}]]']
    jobs = [load_job(space.job_file, each) for each in trial_overrides(vary, None, seed=1)]
    found = [(job.tokenizer.kind, job.data.train[0].path) for job in jobs]
    assert found == [("word", "a,é.tsv"), ("word", "b"), ("bpe", "a,é.tsv"), ("bpe", "b")]


def test_a_random_search_follows_its_seed_and_its_ranges():
    vary = ["rate=log:1e-5..0.1", "layers=2..4", "dropout=0.0..0.3"]
    trials = trial_overrides(vary, 400, seed=1)
    assert trials[:5] == trial_overrides(vary, 5, seed=1) != trial_overrides(vary, 5, seed=2)
    rates, layers, dropouts = zip(*([e.partition("=")[2] for e in t] for t in trials), strict=True)
    assert median(math.log10(float(each)) for each in rates) == pytest.approx(-3, abs=0.3)
    assert set(layers) == {"2", "3", "4"}
    assert 0 <= min(map(float, dropouts)) < 0.01 < 0.29 < max(map(float, dropouts)) <= 0.3
    assert len(trial_overrides(["a=1,2"], 9, seed=1)) == 2


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["a=1..2"], "--trials"),
        (["a"], "empty value"),
        (["a=log:0..1"], "above 0"),
        (["a=[x]"], "quotes"),
        (["a=1", "a=2"], "each key once"),
        ([f"{key}=1,2,3,4" for key in "abcde"], "1,024 trials"),
    ],
)
def test_a_faulty_space_is_refused(vary, message):
    with pytest.raises(InputError, match=message):
        trial_overrides(vary, None, seed=1)
