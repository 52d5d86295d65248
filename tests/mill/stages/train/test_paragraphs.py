"""How a job decides whether its translator gets lines whole."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import seqmill
from seqmill.config.job_file import load_job
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.train import network, paragraphs
from seqmill.workflows.run import prepared_data
from workspace import TINY_MODEL, computed


def rows(count, sentences):
    texts = (" ".join([f"The cat sees {n} dogs."] * sentences) for n in range(count))
    return "".join(f"{text}\t{text.replace('The cat sees', 'Le chat voit')}\n" for text in texts)


def test_rows_count_as_often_as_training_reads_them(space, monkeypatch):
    space.write("one.tsv", rows(90, 1))
    space.write("three.tsv", rows(10, 3) + rows(10, 3))  # The repeats are dropped.
    space.job("one.tsv", "three.tsv", data={"chunk_lines": 30})
    with prepared_data(job := load_job(space.job_file), space.store, "encode") as flow:
        cleaned = flow.results[Cleaned]

        def describe(job, weight):
            last = cleaned.sources[-1]
            heavy = replace(last, source=replace(last.source, weight=weight))
            shards = [replace(x, source=heavy) if x.source is last else x for x in cleaned.training]
            flow.results.add(replace(cleaned, training=shards))
            return network.training_of(job, flow.results, flow.runner.store)

        def share(weight=1, **settings):
            changed = replace(job, train=replace(job.train, **settings))
            return describe(changed, weight).sample.share_of_paragraphs()

        assert [share(), share(9)] == pytest.approx([0.1, 0.5])
        assert share(max_length=10) == 0
        assert share(max_length=10, too_long="truncate") == pytest.approx(0.1)
        monkeypatch.setattr(paragraphs, "_MAX_SHARDS", 2)
        assert (len(describe(job, 9).sample.shards), share(9)) == (2, pytest.approx(0.5))
        assert describe(job, 1).key == replace(describe(job, 1), sample=None).key


def test_a_model_of_sentences_cuts_stdin_and_files_alike(trained, space):
    model = seqmill.load_model(folder := trained[1]["model"]["path"])
    assert model.settings.decode.split_sentences is True
    sentences = ["The cat sees a dog.", "A girl likes the red car!", "The dog sees a girl."]
    file = space.write("in.txt", line := " ".join(sentences))
    [cut], [whole] = (
        [" ".join(model.translate(sentences))],
        model.translate([line], split_sentences=False),
    )
    assert cut != whole
    for flags, expected in [([], cut), (["--no-split-sentences"], whole)]:
        piped = space.command("translate", folder, *flags, stdin=line.encode())
        named = space.command("translate", folder, file, *flags)
        assert [piped.out, named.out] == [f"{expected}\n"] * 2
        assert "warning" not in piped.err + named.err


@pytest.mark.slow
def test_a_model_of_paragraphs_gets_them_whole_unless_its_job_says_otherwise(space, without_ray):
    def stored(result):
        settings = json.loads(Path(result["model"]["path"], "model.json").read_text())
        return settings["decode"]["split_sentences"]

    space.write("three.tsv", rows(200, 3))
    space.job("three.tsv", **TINY_MODEL | {"tokenizer": {"kind": "word"}})
    assert stored(space.run(until=None)) is False
    overruled = space.run("decode.split_sentences=true", until=None)
    assert (stored(overruled), computed(overruled)["train"]) == (True, 0)
