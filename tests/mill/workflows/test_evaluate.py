"""The `evaluate` command."""

import csv
import gzip
import json
import os
import shlex
from pathlib import Path

import pytest
import sacrebleu

import seqmill
from workspace import Workspace

WMT22 = Path(os.environ.get("SEQMILL_TEST_DATA", "absent"), "wmt22").resolve()
OUTPUTS = ["Der Hund läuft im Park .", "", "Es sind 12 Katzen da", "Good day", "ja ja ja ja"]
FIRST = ["Der Hund rennt im Park.", "Hallo", "Es sind 13 Katzen da.", "Guten Tag", "Ja"]
SECOND = ["Ein Hund läuft im Park.", "Hi", "Da sind 13 Katzen.", "Tag", "Jawohl"]
SOURCES = ["The dog runs in the park.", "Hello", "There are 13 cats.", "Good day", "Yes"]


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = Workspace(tmp_path)
    for name, lines in {"hyp": OUTPUTS, "a": FIRST, "b": SECOND, "src": SOURCES}.items():
        space.write(name, "".join(f"{each}\n" for each in lines))
    return space


def test_several_references_give_sacrebleus_scores_and_the_faults_have_their_lines(space):
    arguments = shlex.split("evaluate --hyp hyp --ref a --ref b --source src --language de")
    found = json.loads(space.command(*arguments, "--json").out)
    for name, metric in ("bleu", "BLEU"), ("chrf", "CHRF"), ("ter", "TER"):
        oracle = getattr(sacrebleu, metric)()
        assert found[name] == pytest.approx(oracle.corpus_score(OUTPUTS, [FIRST, SECOND]).score)
        assert found["signatures"][name] == str(oracle.get_signature())
        assert found["intervals"][name][0] < found[name] < found["intervals"][name][1]
    lines = {"empty": [2], "lost_numbers": [3], "copied": [4], "repeating": [5]}
    lines |= {"invented_numbers": [3], "broken_codes": []}
    assert (found["faulty_lines"], found["signature"]) == (lines, found["signatures"]["bleu"])
    assert "1 copied from the source, such as line 4" in space.command(*arguments).out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x", "\ufeff" + "\r\n".join(OUTPUTS)),
        ("x.gz", gzip.compress("\n".join(OUTPUTS).encode(), mtime=0)),
        ("-", "\n".join(OUTPUTS)),
    ],
)
def test_a_file_as_users_save_it_gets_the_same_scores(space, name, content):
    stdin = space.write(name, content).read_bytes()
    arguments = "evaluate", "--hyp", name, "--ref", "a", "--language", "DE", "--json"
    found = json.loads(space.command(*arguments, stdin=stdin).out)
    assert found == seqmill.evaluate(hyp="hyp", ref="a", language="de")


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        (b"a\nb\n", "--language de", "x has 2 lines but a has 5"),
        (b"a\ncaf\xe9\n\n\n\n", "--language de", "x:2: the bytes are not valid utf-8"),
        (b"\n" * 5, "", "needs its --language"),
        (b"\n" * 5, "--language de --tokenizer moses", "use 13a"),
        (b"\n" * 5, "--language de --source gone", "no file gone"),
    ],
)
def test_a_fault_is_named(space, content, flags, expected):
    space.write("x", content)
    outcome = space.command("evaluate", "--hyp", "x", "--ref", "a", *flags.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert expected in outcome.err


def test_a_line_as_long_as_a_page_gets_no_ter(space):
    space.write("long", "word " * 600)
    outcome = space.command(*shlex.split("evaluate --hyp long --ref long --language en --json"))
    assert (list(json.loads(outcome.out)["signatures"]), outcome.status) == (["bleu", "chrf"], 0)
    assert "Line 1 has 600 words" in outcome.err


def test_chrf_plus_plus_on_request(space):
    arguments = "evaluate --hyp hyp --ref a --language de --chrf-plus-plus --json"
    found = json.loads(space.command(*arguments.split()).out)
    expected = sacrebleu.CHRF(word_order=2).corpus_score(OUTPUTS, [FIRST]).score
    assert found["chrf_plus_plus"] == pytest.approx(expected)
    assert "chrF++" in space.command(*arguments.split()[:-1]).out


@pytest.mark.slow
@pytest.mark.skipif(not WMT22.is_dir(), reason="needs real corpora")
@pytest.mark.parametrize(
    ("pair", "system"),
    [
        *(("de-en", each) for each in ("JDExploreAcademy", "LT22", "Online-A")),
        *(("en-zh", each) for each in ("HuaweiTSC", "Online-G", "Online-W")),
    ],
)
def test_wmt22s_official_bleu(pair, system):
    rows = csv.DictReader((WMT22 / "automatic-scores.tsv").read_text().split("\n"), delimiter="\t")
    official = {r["metric"]: r["score"] for r in rows if (r["pair"], r["system"]) == (pair, system)}
    hyp, *refs = (
        WMT22 / f"generaltest2022.{pair}.{each}.{pair[3:]}.gz"
        for each in (f"hyp.{system}", "ref.A", "ref.B")
    )
    for name, ref in ("bleu-A", refs[0]), ("bleu-all", refs):
        found = seqmill.evaluate(hyp=hyp, ref=ref, language=pair[3:], ter=False)
        assert found["bleu"] == pytest.approx(float(official[name]), abs=1e-9)


@pytest.mark.parametrize("language", ["cn", "zh"])
def test_a_language_that_does_not_fit_the_script_gets_a_warning(space, language):
    file = space.write("a.txt", "今天天气很好。\n")
    outcome = space.command("evaluate", "--hyp", file, "--ref", file, "--language", language)
    assert ("Check --language" in outcome.err) == (language == "cn")
