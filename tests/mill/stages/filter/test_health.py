import gzip
import html
import os
import re
from pathlib import Path

import pytest

from in_process import tasks_in_process
from made_up_pairs import as_tsv, made_up_pairs, slipped
from workspace import Workspace


@pytest.fixture
def space(tmp_path):
    with tasks_in_process():
        yield Workspace(tmp_path)


def warnings(space, *overrides):
    return space.run(*overrides, until="filter").get("warnings", [])


@pytest.mark.parametrize(
    ("rows", "first", "offset", "chunk_lines"),
    [(300, 0, 1, 10**5), (300, 180, -1, 10**5), (900, 300, 57, 10**5), (9000, 5600, 2, 300)],
)
def test_a_slip_is_named_with_its_source_line_and_offset(space, rows, first, offset, chunk_lines):
    space.write("good.tsv", as_tsv(made_up_pairs(300, seed=1)))
    space.write("bad.tsv", as_tsv(slipped(made_up_pairs(rows), first, offset)))
    space.job("good.tsv", {"path": "bad.tsv", "name": "crawl"}, data={"chunk_lines": chunk_lines})
    [warning] = warnings(space)
    pattern = r"crawl seems to have slipped from about line (\d+) of .*bad.tsv.* (\d+) rows? (\w+)"
    line, rows_off, where = re.match(pattern, warning).groups()
    assert abs(int(line) - first) < 60
    assert (int(rows_off), where) == (abs(offset), "below" if offset > 0 else "above")
    assert warning in space.command("run", space.job_file, "--until", "filter").err
    assert warnings(space, "filter.enabled=false") == [warning]
    assert warnings(space, "filter.check_health=false") == []
    assert warnings(space, "data.train[1].filter={check_health=false}") == []


def test_a_source_with_many_untranslated_rows_is_named_unless_they_are_dropped_or_usual(space):
    def write(copies):
        rows = [(a, a if n < copies else b) for n, (a, b) in enumerate(made_up_pairs(300))]
        space.write("a.tsv", as_tsv(rows))

    write(copies=120)
    [warning] = warnings(space.job("a.tsv"))
    assert warning.startswith("40% of the rows of a.tsv are untranslated")
    assert warnings(space, "filter.max_copied_share=0.7") == []
    assert warnings(space, 'languages=["en-US","en-GB"]') == []
    write(copies=30)
    assert warnings(space) == []


@pytest.mark.parametrize("chunk_lines", [10**5, 300])
def test_a_slip_in_a_test_set_is_named_too(space, chunk_lines):
    space.write("good.tsv", as_tsv(made_up_pairs(300, seed=1)))
    space.write("bad.tsv", as_tsv(slipped(made_up_pairs(1200), 750)))
    data = {"test": [{"path": "bad.tsv"}], "chunk_lines": chunk_lines}
    [warning] = warnings(space.job("good.tsv", data=data))
    line = re.match(r"The set test seems to have slipped from about line (\d+) of .*bad", warning)[
        1
    ]
    assert abs(int(line) - 750) < 60


@pytest.mark.parametrize(
    ("change", "form"),
    [
        (lambda text: re.sub("([.?])", r" \1", text), "already tokenized"),
        (lambda text: html.escape(text.replace("a", "a'")), "escaped"),
        (lambda text: re.sub(r"\b(\w)(\w)", r"\1@@ \2", text, count=2), "already split"),
    ],
)
def test_text_that_is_not_raw_is_named_only_beside_raw_text(space, change, form):
    space.write("raw.tsv", as_tsv(made_up_pairs(200, seed=1)))
    space.write("odd.tsv", as_tsv((change(a), b) for a, b in made_up_pairs(200)))
    [warning] = warnings(space.job("raw.tsv", "odd.tsv"))
    assert re.match(rf"The en text of \S*odd.tsv is {form}.* unlike that of \S*raw.tsv", warning)
    [warning] = warnings(space.job("raw.tsv", data={"test": [{"path": "odd.tsv"}]}))
    assert warning.startswith("The en text of the set test is")
    assert warnings(space.job("odd.tsv")) == []
    if form == "escaped":
        assert warnings(space.job("raw.tsv", "odd.tsv"), "clean.html_entities=true") == []


def aligned(stem, *languages):
    return {"path": [f"{stem}.{each}.gz" for each in languages]}


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("SEQMILL_TEST_DATA"), reason="needs SEQMILL_TEST_DATA")
def test_real_corpora_raise_no_false_alarm_and_each_slip_is_found(space):
    root = Path(os.environ["SEQMILL_TEST_DATA"])
    news = [f"news/newstest{year}" for year in (2008, *range(2010, 2019))]
    raw = [aligned(each, "en", "de") for each in ("multi30k/train", "bible/bible", *news)]
    tokenized = [aligned(f"domains/{each}/train", "en", "de") for each in ("emea", "gnome")]
    french = [aligned("domains/python-docs/docs", "en", "fr"), {"path": "tatoeba/fra.txt.gz"}]
    jobs = [
        ("de", [*raw, {"path": "paracrawl-judged/v3.en-de.tsv.gz", "columns": [3, 4]}]),
        ("de", tokenized),
        ("fr", [*french, aligned("multi30k/train", "en", "fr")]),
        ("ja", [aligned("kyoto/kyoto", "en", "ja")]),
        ("zh", [{"path": "tatoeba/cmn.txt.gz", "columns": [1, 2]}]),
    ]
    for language, sources in jobs:
        space.job(*sources, languages=["en", language], data={"root": str(root)})
        assert warnings(space) == []
    sets = [{"name": f"set{at}", **each} for at, each in enumerate(raw[2:])]
    space.job(raw[0], languages=["en", "de"], data={"root": str(root), "test": sets})
    assert warnings(space) == []
    space.job(raw[0], *tokenized, languages=["en", "de"], data={"root": str(root)})
    assert ["already tokenized" in each for each in warnings(space)] == [True, True]

    for source in (*raw[:3], *tokenized):
        texts = (gzip.decompress((root / each).read_bytes()).decode() for each in source["path"])
        pairs = list(zip(*(x.replace("\t", " ").split("\n")[:400] for x in texts), strict=True))
        space.write("bad.tsv", as_tsv(slipped(pairs, 200)))
        [warning] = warnings(space.job("bad.tsv", languages=["en", "de"]))
        assert abs(int(re.search(r"line (\d+)", warning)[1]) - 200) < 40
