"""A hidden Markov model that a tree of tasks estimates, against one from whole count tables."""

import random

import numpy as np

from in_process import tasks_in_process
from seqcore.counted.hmm import estimation
from seqcore.counted.hmm.model import Hmm
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqcore.text.columns import Words, text_array
from seqmill.config.job_file import load_job
from seqmill.stages.flow import stages_for
from seqmill.stages.train.result import Trained
from seqmill.workflows.run import prepared_data
from workspace import Workspace


def test_merging_leaves_out_nothing_that_the_estimate_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(estimation, "_MAX_RARE_CANDIDATES", 25)
    rng, space = random.Random(0), Workspace(tmp_path)
    words = [" ".join(f"w{int(200 ** rng.random())}" for _ in range(6)) for _ in range(90)]
    tags = [" ".join(rng.choices("ABC", k=6)) for _ in words]
    space.write("a.tsv", "".join(f"{w}\t{t}\n" for w, t in zip(words, tags, strict=True)))
    space.job(
        {"path": "a.tsv", "format": "tsv"},
        task="tag",
        languages=["en"],
        model={"kind": "hmm"},
        tokenizer={"kind": "space", "size": 20},
        data={"chunk_lines": 12},
    )
    job = load_job(space.job_file)
    with tasks_in_process(fan_in=2), prepared_data(job, space.store, "vocab") as flow:
        flow.stages = stages_for(job, "train")
        flow.finish()
        trained = flow.results[Trained]
    vocabulary = trained.vocabularies.load()[0].vocabulary
    model = Hmm.load(trained.unit.path / WEIGHTS_FILE, len(vocabulary))

    words, tags = (Words.split(text_array(side)) for side in (words, tags))
    counts = estimation.count_emissions(words, tags), estimation.count_transitions(tags)
    np.testing.assert_equal(vars(model), vars(estimation.estimate(*counts, vocabulary)))
