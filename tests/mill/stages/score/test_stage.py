"""Scores through the command line. Tasks run in this process, so test_actors.py covers Ray."""

import math
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import families
import seqmill
from in_process import tasks_in_process
from made_up_pairs import as_tsv, made_up_pairs
from seqcore.backends.export import export_ctranslate2
from seqmill.stages.score import alignment
from seqmill.store import open_store
from seqmill.store.journal import open_journal
from seqmill.workflows.submit.submission import pack_job, unpack_job
from workspace import Workspace, computed

SCORERS = """
import math

def number(sources, targets):
    with open(__file__ + ".log", "a") as log:
        log.writelines(f"{each}\\n" for each in sources)
    return [float(each.split()[0]) for each in sources]

def length(*sides):
    return list(map(len, sides[0]))

def short(sources, targets):
    return [1.0] * (len(sources) - any("777 " in each for each in sources))
"""


@pytest.fixture
def space(tmp_path):
    with tasks_in_process(fan_in=3):
        space = Workspace(tmp_path)
        space.write("mine.py", SCORERS)
        yield space


def write_numbers(space, values, function="number", data=None, **score):
    space.write("a.tsv", "".join(f"{x} w{at}\tmot m{at}\n" for at, x in enumerate(values)))
    scores = {"n": {"kind": "function", "function": f"mine:{function}", **score}}
    return space.job({"path": "a.tsv", "columns": [1, 2]}, scores=scores, data=data)


def scored_texts(space):
    """Return what the function has been given since the last call."""
    log = space.folder / "mine.py.log"
    texts = log.read_text().splitlines()
    log.write_text("")
    return texts


def kept_lines(space, *overrides):
    return [row["line"] for row in space.show("rows", *overrides)]


def test_rows_that_rules_drop_are_not_scored_and_a_new_threshold_scores_nothing(space):
    write_numbers(space, [], min=2)
    space.write("a.tsv", f"1 a\tb\n3 a\tb\n3 a\tb\n4\t{'x ' * 9}\n5 a\t\n2 a\tb\n")
    first = space.run(until="filter")
    assert list(first["stages"]) == ["clean", "score", "filter"]
    assert first["rows"]["dropped"] == {"score": 1, "duplicate": 1, "ratio": 1, "empty": 1}
    assert scored_texts(space) == ["1 a", "3 a", "2 a"]
    scores = [(row["line"], row["scores"]) for row in space.show("scores")]
    assert scores == [(1, {"n": 1}), (2, {"n": 3}), (6, {"n": 2})]
    whys = [
        [x[key] for key in ("rule", "language", "value", "limit")] for x in space.show("dropped")
    ]
    assert whys == [
        ["scores.n.min", None, 1, 2],
        [None] * 4,
        ["filter.max_word_ratio", "fr", 5, 3],
        [None, "fr", None, None],
    ]
    text = space.command("show", space.job_file, "dropped").out
    assert "\tscore\t1 a\tb\tscores.n.min: the score is 1 (limit 2)\n" in text
    assert "filter.max_word_ratio: fr is longer, by an adjusted ratio of 5 (limit 3)\n" in text
    text = space.command("show", space.job_file, "dropped", "scores.n.min=2.0000001").out
    assert "the score is 2 (limit 2.0000001)\n" in text
    assert space.show("line", "a.tsv:1")[0]["rule"] == "scores.n.min"
    assert (
        "filter.max_words was" in space.plan("filter.max_words=9", until="filter")["why"]["score"]
    )
    assert computed(space.plan("scores.n.min=3", until="filter"))["score"] == 0
    assert computed(space.run("scores.n.min=3", until="filter"))["score"] == 0
    assert kept_lines(space, "scores.n.min=3") == [2]
    assert scored_texts(space) == []
    assert "Lower the score's `min`" in space.refusal("scores.n.min=9")


@pytest.mark.parametrize("seed", range(4))
def test_keep_takes_exactly_the_best_share_whatever_the_chunks_ties_and_signs(space, seed):
    generator = random.Random(seed)
    values = [
        generator.choice([0.0, -0.0, 1, -1e30, generator.gauss(0, 10**seed)]) for _ in range(90)
    ]
    write_numbers(space, values, keep=(share := [0.1, 0.5, 0.75, 1][seed]))
    kept = kept_lines(space)
    assert sorted(values[line - 1] for line in kept) == sorted(values)[-round(share * 90) :]
    assert kept_lines(space, "data.chunk_lines=8") == kept
    lowest = pytest.approx(min(values[line - 1] for line in kept), rel=1e-7)
    assert [each["limit"] for each in space.show("dropped")] == [lowest] * (90 - len(kept))

    [histogram] = space.show("histograms", "data.chunk_lines=8")
    edges = [-math.inf, *(each["low"] for each in histogram["bins"][1:]), math.inf]
    assert [each["rows"] for each in histogram["bins"]] == np.histogram(values, edges)[0].tolist()
    assert sum(each["dropped"] for each in histogram["bins"]) == 90 - len(kept)
    near, cut = [*histogram["best_dropped"], *histogram["worst_kept"]], 90 - len(kept)
    assert [each["score"] for each in near] == sorted(values)[max(cut - 4, 0) : cut + 4]
    assert all(values[each["line"] - 1] == each["score"] for each in near)


def test_low_rows_are_not_held_out_and_a_trusted_source_loses_none(space):
    write_numbers(space, [], min=1)
    rows = [(f"{at % 2} {a}", b) for at, (a, b) in enumerate(made_up_pairs(90))]
    space.write("a.tsv", as_tsv(rows))
    held_out = space.texts("--split", "valid", "data.holdout=10")
    assert [source[0] for source, _ in held_out] == ["1"] * 10
    space.write("b.tsv", "0 trusted\tfiable\n")
    both = "data.train=[{path='a.tsv'}, {path='b.tsv', filter={enabled=false}}]"
    assert [each["kept"] for each in space.show("funnel", both)] == [45, 1]
    assert len(space.show("scores", both)) == 91
    assert len(kept_lines(space, "filter.enabled=false")) == 45


@pytest.mark.parametrize("threshold", [{"min": 1}, {"keep": 0.5}])
@pytest.mark.parametrize("dedup", ["true", "false"])
def test_a_copy_of_a_low_row_is_not_held_out_in_its_place(space, threshold, dedup):
    write_numbers(space, [], data={"holdout": 10, "chunk_lines": 100}, **threshold)
    rows = [(f"{at % 2} {a}", b) for at, (a, b) in enumerate(made_up_pairs(120))]
    space.write("a.tsv", as_tsv([*rows, *rows, *((f"{a}!", b) for a, b in rows)]))
    rules = f"filter={{dedup={dedup}, drop_near_duplicates=true}}"
    for view in (("--split", "valid"), ("--split", "test")):
        assert [source[0] for source, _ in space.texts(*view, rules)] == ["1"] * 10
    assert {source[0] for source, _ in space.texts(rules)} == {"1"}


def test_a_score_with_no_threshold_changes_no_held_out_row(space):
    write_numbers(space, [], data={"holdout": 10})
    rows = [(f"1 {a}", b) for a, b in made_up_pairs(120)]
    space.write("a.tsv", as_tsv([*rows, *((f"{a}!", b) for a, b in rows)]))
    view = ("--split", "valid", "filter.drop_near_duplicates=true")
    assert space.texts(*view) == space.texts(*view, "scores={}") != []


def test_an_edit_scores_only_the_slices_around_it(space):
    write_numbers(space, range(4000)).run(until="score")
    assert len(scored_texts(space)) == 4000
    space.write("a.tsv", "7 new\trow\n" + (space.folder / "a.tsv").read_text())
    space.run(until="score")
    assert 0 < len(scored_texts(space)) < 1000


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("nan", "a.tsv:12: scores.n (mine:number) returned NaN"),
        ("x", "a.tsv:12: scores.n (mine:number) failed: ValueError"),
    ],
)
def test_a_faulty_scorer_names_the_line_and_finished_scores_are_kept(space, value, message):
    values = list(range(2000))
    write_numbers(space, [*values[:11], value, *values[12:]])
    assert message in space.refusal()
    scored_texts(space)
    write_numbers(space, values).run(until="score")
    assert 0 < len(scored_texts(space)) < 1000
    assert "row(s) from here" in write_numbers(space, values, "short").refusal()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scores.n.keep=80", "scores.n.keep is 80.0; use a share"),
        ("scores.n={kind='alignment', min=1, keep=1}", "keep one of the two"),
        ("scores.n={kind='embedding'}", "scores.n.model is missing"),
        ("scores.n={min=1}", 'scores.n.kind is missing; use "alignment"'),
        ("scores.n.model=x", 'is not for kind = "function"'),
        ("scores.n.minn=1", "Did you mean scores.n.min?"),
        ("score.n.min=1", "Did you mean scores?"),
        ("scores.n.min=nan", "use an ordinary number"),
        ("scores.kind=alignment", "such as [scores.fit]"),
        ("scores={'a.b'={kind='alignment'}}", "has the name 'a.b'"),
        ("scores.n={kind='embedding', model='.'}", "is not a sentence-transformers model"),
        ("scores.n.function=mine:absent", "mine:absent cannot be imported"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(space, override, message):
    assert message in write_numbers(space, [1]).refusal(override)


def test_a_job_in_one_language_can_use_only_a_function(space):
    space.write("a.txt", "a\nbbb\n")
    scores = {"n": {"kind": "function", "function": "mine:length", "min": 2}}
    space.job("a.txt", task="lm", languages=["en"], scores=scores)
    assert kept_lines(space) == [2]
    assert "compares a text with its translation" in space.refusal("scores.n={kind='alignment'}")


def test_alignment_finds_shifted_pairs_and_gives_the_same_scores_in_any_chunks(space, monkeypatch):
    pairs, is_bad = made_up_pairs(1500), np.arange(1500) % 3 == 0
    shifted = [(a, pairs[at - 1][1] if is_bad[at] else b) for at, (a, b) in enumerate(pairs)]
    space.write("a.tsv", as_tsv(shifted))
    space.job("a.tsv", filter={"enabled": False}, scores={"fit": {"kind": "alignment"}})

    def scores(*overrides):
        return [row["scores"]["fit"] for row in space.show("scores", *overrides)]

    assert computed(space.plan(until="filter"))["score"] > 0
    whole = scores()
    assert roc_auc_score(~is_bad, whole) > 0.99
    monkeypatch.setattr(alignment, "_WORD_PAIRS_PER_REDUCER", 50_000)
    assert scores("data.chunk_lines=200") == pytest.approx(whole)
    monkeypatch.setattr(alignment, "_MAX_ROWS", 800)
    sampled = scores()
    assert sampled != whole
    assert roc_auc_score(~is_bad, sampled) > 0.98
    assert scores("filter.enabled=true", "filter.max_chars=1") == []


def test_embedding_is_the_cosine_that_the_library_gives(space, published):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    model = SentenceTransformer(str(published("bert")))
    model.append(Dense(32, 8))
    model.save(str(space.folder / "encoder"))
    space.write("encoder/onnx/model.json", "{}")
    pairs = [("the cat sat", "dog"), ("dog", "dog"), ("cafe, " * 99, "中 文 the cat " * 40)]
    space.write("a.tsv", as_tsv(pairs))
    space.job(
        {"path": "a.tsv", "columns": [1, 2]},
        scores={"e": {"kind": "embedding", "model": "encoder"}},
    )
    expected = [
        float(torch.cosine_similarity(*model.encode(x, convert_to_tensor=True), 0)) for x in pairs
    ]
    assert [row["scores"]["e"] for row in space.show("scores")] == pytest.approx(expected, abs=1e-5)
    assert not list(space.store.rglob("onnx"))

    # A submitted job finds its model and its function in the store.
    job = seqmill.load_job(space.job_file, ["scores.n={kind='function', function='mine:length'}"])
    with open_journal(store := open_store(space.store), None, is_upload=True) as journal:
        packed = pack_job(job, journal, True)
    shutil.rmtree(space.folder / "encoder")
    (space.folder / "mine.py").unlink()
    rows = list(seqmill.show(unpack_job(packed, store), "scores", store=space.store))
    assert rows[0]["scores"] == {"e": pytest.approx(expected[0], abs=1e-5), "n": 11}


def test_a_translator_gives_its_mean_log_probability_in_the_direction_that_it_has(space):
    model = families.train(families.build("translate", "transformer"), steps=30)
    model.settings = replace(model.settings, languages=("en", "fr"))
    folder, (sources, targets) = (
        families.save(model, space.folder),
        families.ROWS["translate"],
    )
    export_ctranslate2(folder, space.folder / "fast", "fp32", False)
    targets = [targets[0], *targets[:0:-1]]
    expected = [x["log_prob"] / x["answers"] for x in model.likelihoods(sources, targets)]
    space.write("a.tsv", as_tsv(zip(sources, targets, strict=True)))
    scores = {x: {"kind": "translator", "model": str(y)} for x, y in (("m", folder), ("f", "fast"))}
    languages = list(model.settings.languages)
    for order in (1, -1):
        source = {"path": "a.tsv", "columns": [1, 2][::order]}
        space.job(source, languages=languages[::order], scores=scores)
        for name in scores:
            found = [row["scores"][name] for row in space.show("scores")]
            assert found == pytest.approx(expected, abs=1e-5 if name == "m" else 0.02)
    assert "and the job has ja to ko" in space.refusal('languages=["ja", "ko"]')
