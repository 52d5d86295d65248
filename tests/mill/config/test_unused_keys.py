from pathlib import Path

import pytest

from seqmill.config.job_file import job_text, load_job
from seqmill.config.unused_keys import warn_of_unused_keys
from workspace import Workspace

LM = ["task=lm", 'languages=["en"]']


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ([*LM, "train.steps=9"], 'train.steps has no effect with model.kind = "ngram".'),
        ([*LM, "model.dim=8", "model.layers=1"], "model.layers, model.dim have no effect with"),
        ([*LM, "model.kind=lstm", "decode.beam=2"], 'decode.beam has no effect with task = "lm".'),
        ([*LM, "filter.max_char_ratio=2"], "filter.max_char_ratio has no effect with one language"),
        (["model.kind=gru", "model.heads=2"], 'model.heads has no effect with model.kind = "gru".'),
        (["train.mask_rate=0.3"], "train.mask_rate has no effect"),
        (["filter.enabled=false", "filter.max_words=9"], "filter.max_words has no effect"),
    ],
)
def test_a_key_that_nothing_reads_is_named_once(tmp_path, caplog, overrides, warning):
    warn_of_unused_keys(load_job(Workspace(tmp_path).job("a.tsv").job_file, overrides))
    [message] = caplog.messages
    assert message.startswith(warning)


@pytest.mark.parametrize(
    "recipe", sorted(Path(__file__).parents[3].glob("jobs/*.toml")), ids=lambda p: p.stem
)
def test_the_recipes_get_no_warning_even_with_every_key_spelled_out(recipe, tmp_path, caplog):
    warn_of_unused_keys(job := load_job(recipe))
    warn_of_unused_keys(load_job(Workspace(tmp_path).write("all.toml", job_text(job))))
    assert not caplog.messages
