"""Held-out rows are new to the job, to its ancestors and to the champion."""

import json
import os
import random
import shutil
import tomllib
from pathlib import Path

import pytest

import seqmill
from stored import ARCHIVES, unpack
from workspace import TINY_MODEL, computed

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()


def letters(text):
    return "".join(filter(str.isalpha, text.casefold()))


def sentences(count, seed):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcdefgh", k=4)) for _ in range(60)]
    return [" ".join(chance.choices(words, k=5)) for _ in range(count)]


def pairs(count, seed=0):
    return list(zip(sentences(count, seed), sentences(count, seed + 1000), strict=True))


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def held_out(space, *overrides):
    return [space.texts("--split", split, *overrides) for split in ("valid", "test")]


def shared(rows, others):
    known = {(side, letters(text)) for row in others for side, text in enumerate(row)}
    return [row for row in rows if known & {(i, letters(text)) for i, text in enumerate(row)}]


def test_no_held_out_row_shares_a_side_with_another_split_however_it_is_typed(space):
    chance, rows = random.Random(0), pairs(600)
    fresh = iter(sentences(2000, 7))
    for source, target in rows[:300]:
        retyped = f"{source.upper()} {chance.randrange(99)}!", next(fresh)
        rows.append(chance.choice([retyped, (next(fresh), target), (next(fresh), f"({target})")]))
    rows += [(next(fresh), "Yes, it is.") for _ in range(100)]
    space.write("a.tsv", tsv(rows))
    space.write(
        "b.tsv", tsv((f"{source}?", "another way of saying it") for source, _ in rows[:600])
    )
    space.job("a.tsv", "b.tsv", data={"holdout": None})
    train, (valid, test) = space.texts(), held_out(space)
    assert (len(valid), len(test)) == (100, 100)
    assert not shared(valid + test, train) + shared(valid, test)
    assert sum(target == "Yes, it is." for _, target in train) == 100
    lost = [tuple(row["text"]) for row in space.show("dropped", "--reason", "overlap")]
    assert lost == shared(lost, valid + test)

    chance.shuffle(rows)
    space.write("a.tsv", tsv(rows))
    assert list(map(set, held_out(space, "data.chunk_lines=400"))) == [set(valid), set(test)]


@pytest.mark.parametrize(
    ("row", "warning"),
    [("take {n} mg\tprenez {n} mg", "differ only in"), ("{text}\tgood one", "share a few targets")],
)
def test_a_corpus_of_templates_keeps_its_training_rows(space, row, warning):
    lines = (row.format(n=n, text=text) for n, text in enumerate(sentences(200, 0)))
    space.write("a.tsv", "\n".join(lines))
    space.job("a.tsv", data={"holdout": None})
    outcome = space.command("run", space.job_file, "--until", "filter", "--json")
    assert json.loads(outcome.out)["rows"]["dropped"] == {"holdout": 40}
    assert warning in outcome.err


@pytest.mark.slow
@pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")
@pytest.mark.parametrize(
    ("files", "target", "least"),
    [
        (["tatoeba/fra.txt.gz"], "fr", 1000),
        (["domains/emea/train.en.gz", "domains/emea/train.de.gz"], "de", 300),
    ],
)
def test_real_corpora_leak_nothing_into_full_sets(space, tmp_path, files, target, least):
    path = [str(DATA / each) for each in files]
    space.job(path if path[1:] else path[0], languages=["en", target], data={"holdout": None})
    seqmill.export_rows(space.job_file, tmp_path, to="text", store=space.store)
    train, valid, test = (
        list(
            zip(
                *((tmp_path / f"{s}.{x}").read_text().split("\n")[:-1] for x in ("en", target)),
                strict=True,
            )
        )
        for s in ("train", "valid", "test")
    )
    assert min(len(valid), len(test)) >= least
    with_letters = [row for row in valid + test if all(map(letters, row))]
    assert not shared(with_letters, train)


def test_a_chunk_with_no_kept_row_does_no_harm(space):
    space.write("a.tsv", "\t\n" * 50 + tsv(pairs(40)))
    rows = space.job("a.tsv", data={"holdout": 5, "chunk_lines": 20}).run(until="filter")["rows"]
    assert rows["dropped"] == {"empty": 50, "holdout": 10}


def test_fine_tuning_is_never_tested_on_an_ancestors_rows(trained, space):
    origin, first = trained
    parent_rows = origin.texts()
    shutil.copytree(first["model"]["path"], space.folder / "parent")
    old = (origin.folder / "corpus.tsv").read_bytes()
    space.write("more.tsv", old + tsv(pairs(40)).encode())
    space.write("seen.tsv", tsv(parent_rows[:200]))
    space.write("new.tsv", tsv(pairs(30, seed=5)))
    how = {"tokenizer": {}, "model": {"from": "parent"}, "train": {"steps": 1}}
    space.job("more.tsv", data={"holdout": 400}, **how)
    valid, test = held_out(space)
    assert len(valid) + len(test) > 75
    assert not shared(valid + test, parent_rows)
    warning = space.command("show", space.job_file, "funnel").err
    assert f"the others trained {space.folder / 'parent'} (the parent)" in warning

    # The child never reads seen.tsv, so only its parent's record can tell.
    child = space.job("new.tsv", **how).run(until=None)["model"]["uri"]
    shutil.rmtree(space.folder / "parent")
    space.job("seen.tsv", data={"holdout": None}, **how | {"model": {"from": child}})
    assert 'data.test = [{ path = "test.tsv" }]' in space.refusal(until=None)
    space.write("mixed.tsv", tsv(parent_rows[:7] + pairs(30, seed=5)[:2] + pairs(5, seed=9)))
    space.write("other.tsv", tsv(pairs(9, seed=11)))
    space.job(
        "other.tsv", data={"test": [{"path": "mixed.tsv"}]}, **how | {"model": {"from": child}}
    )
    assert space.run(until="filter")["overlap"] == {"test": {"overlap": 9, "overlap_kept": 9}}


def test_a_challenger_is_judged_on_rows_that_the_champion_never_saw(space):
    lines = sentences(500, 0)
    space.write("a.txt", "\n".join(lines[:300]))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 10}, gate={"max_p": 1})
    space.run(until=None)
    champion_rows = space.texts()
    space.write("a.txt", "\n".join(lines))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 60}, gate={"max_p": 1})
    sets = held_out(space)
    assert list(map(len, sets)) == [60, 60]
    assert not shared(sets[0] + sets[1], champion_rows)
    judged = json.loads(space.command("run", space.job_file, "--json").out)
    assert judged["gate"]["metrics"]["valid.bits_per_character"]["p_value"]

    space.mlflow().set_registered_model_alias("test", "champion", "2")
    again = space.run(until=None)
    assert (again["model"]["version"], held_out(space)) == (2, sets)
    assert not any(computed(again).values())

    # A later champion has no say in a remake, and an earlier one keeps its say.
    remake = space.write("again.toml", seqmill.lineage("models:/test/2", store=space.store)["job"])
    assert tomllib.loads(remake.read_text())["data"]["unseen_by"] == ["models:/test/1"]
    remade = json.loads(space.command("run", remake, "--json").out)
    assert remade["metrics"] == again["metrics"]
    assert not any(count for stage, count in computed(remade).items() if stage != "register")


def test_a_champion_that_came_after_the_sets_and_saw_them_is_not_judged(space, monkeypatch):
    space.write("a.txt", "\n".join(sentences(300, 0)))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 5}, gate={"max_p": 1})
    space.run(until=None)
    monkeypatch.setattr("seqmill.tracking.gate.champion.Champions._current", lambda _: None)
    outcome = space.command("run", space.job_file, "data.holdout=30", "--json")
    assert outcome.status == 3
    assert "trained on rows that this job held out" in json.loads(outcome.out)["gate"]["reason"]


def test_a_remake_needs_no_champion_whose_sets_the_job_would_have_chosen_anyway(space):
    space.write("a.txt", "\n".join(sentences(300, 0)))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 10}, gate={"max_p": 1})
    space.run(until=None)
    space.command("run", space.job_file, "ngram.order=2")
    job = tomllib.loads(seqmill.lineage("models:/test/2", store=space.store)["job"])
    assert not job["data"].get("unseen_by")


@pytest.mark.parametrize(
    "key", ["data.unseen_by=['models:/test/1']", "gate.against=models:/test/1"]
)
def test_rows_are_new_to_a_named_model_in_a_run_that_stops_early(space, key):
    lines = sentences(500, 0)
    space.write("a.txt", "\n".join(lines[:300]))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 10}).run(until=None)
    seen = space.texts()
    space.write("a.txt", "\n".join(lines))
    space.job("a.txt", task="lm", languages=["en"], data={"holdout": 60})
    assert shared(held_out(space)[0], seen)
    valid, test = held_out(space, key)
    assert (len(valid), len(test)) == (60, 60)
    assert not shared(valid + test, seen)
    assert "models:/absent/1" in space.refusal(key.replace("test", "absent"))


def test_one_models_sets_are_not_reused_if_another_has_trained_on_them(space):
    lines = sentences(500, 0)
    for name, count, holdout in (("b", 500, 5), ("a", 300, 20)):
        space.write(f"{name}.txt", "\n".join(lines[:count]))
        space.job(f"{name}.txt", name=name, task="lm", languages=["en"], data={"holdout": holdout})
        space.run(until=None)
    assert held_out(space, "data.unseen_by=['models:/a/1']") == held_out(space)
    both = "data.unseen_by=['models:/a/1', 'models:/b/1']"
    assert "models:/b/1 (a model in data.unseen_by)" in space.refusal(both)
    space.job("a.txt", task="mlm", languages=["en"], data={"holdout": 20})
    shown = space.command("show", space.job_file, "funnel", both)
    assert shown.status == 0
    assert 'models:/a/1, which seqmill did not train for task = "mlm"' in shown.err


def test_a_parent_without_a_record_is_known_by_its_store_or_else_by_its_files(
    tmp_path, shared_ray, monkeypatch
):
    space = unpack(ARCHIVES / "format-1.tar.xz", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_bytes())["jobs"]["transformer"]
    parent_rows = [row["text"] for row in expected["views"]["rows"]]
    space.write("more.tsv", (tmp_path / "pairs.tsv").read_bytes() + b"\n" + tsv(pairs(9)).encode())
    how = {"tokenizer": {}, "model": {"from": "models/transformer"}, "data": {"holdout": 30}}
    valid, test = held_out(space.job("more.tsv", **how))
    assert min(len(valid), len(test)) > 10
    assert not shared(valid + test, parent_rows)
    shutil.rmtree(space.store)
    assert "was trained on pairs.tsv" in space.job("pairs.tsv", **how).refusal()
    # A very large file is known even if its digest differs, as a composite one would.
    monkeypatch.setattr("seqmill.stages.filter.seen_rows.MAX_SHA256_BYTES", 0)
    space.write("large.tsv", (tmp_path / "pairs.tsv").read_bytes().replace(b"e", b"a", 1))
    assert "was trained on large.tsv" in space.job("large.tsv", **how).refusal()


def test_rows_that_training_leaves_out_for_their_tokens_are_accounted_for(space):
    lengths = [(3, 3), (6, 6), (7, 5), (5, 7), (2, 4), (9, 9)]
    space.write("a.tsv", "".join(f"{'word ' * a}\t{'mot ' * b}\n" for a, b in lengths))
    settings = TINY_MODEL | {"tokenizer": {"kind": "word"}, "train": {"steps": 1, "max_length": 6}}
    space.job("a.tsv", **settings)
    rows = {"read": 6, "kept": 3, "dropped": {"over_max_length": 3}}
    assert space.show("funnel") == [{"source": "a.tsv", **rows}]
    assert [row["line"] for row in space.show("dropped")] == [3, 4, 6]
    assert [row["line"] for row in space.show("rows")] == [1, 2, 5]
    [fate] = space.show("line", "a.tsv:4")
    assert (fate["fate"], fate["reason"]) == ("dropped", "over_max_length")
    assert space.run()["rows"] == rows
    assert space.show("funnel", "train.too_long=truncate")[0]["kept"] == 6
    assert "train.max_length" in space.refusal("train.max_length=1")


def test_only_sets_that_were_really_chosen_are_called_too_small(space):
    space.write("a.tsv", tsv(pairs(60)))
    space.job("a.tsv", data={"holdout": 50})
    planned, ran = (
        space.command(each, space.job_file, "--until", "filter") for each in ("plan", "run")
    )
    assert (planned.status, ran.status) == (0, 0)
    assert "A held-out set has only" not in planned.err
    assert "since a.tsv can spare no more" in ran.err
