"""Files that other tools wrote. They are not in the repository, but in SEQMILL_TEST_DATA."""

import gzip
import lzma
import os
from collections import Counter
from pathlib import Path

import pytest

import oracle
from seqcore.base.errors import InputError
from workspace import Workspace

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")]

TERMS = {"columns": ["sourceString", "targetString"]}
NTREX = "ntrex/newstest2019-"
COUNTS = [
    ("tmx/tico19.en-fr.tmx.gz", "en fr", {}, {"kept": 3071}),
    ("tmx/ImportTest1G.tmx", "en-US en-GB", {}, {"kept": 3}),
    ("tmx/ImportTest2A.tmx", "en fr", {}, {"kept": 7}),
    ("tmx/ImportTest2C.tmx", "en fr", {}, {"kept": 1}),
    ("tmx/test-match-stat-en-ca.tmx", "en ca", {}, {"kept": 259}),
    ("xliff/validators.de.xlf", "en de", {}, {"kept": 116}),
    # Of its 40 units 12 have a target, and three of those hold two sentences.
    ("xliff/sap-191.en-ja.xlf", "en ja", {}, {"kept": 15, "empty": 28}),
    ("xliff/OpenXLIFF_Java_es.xlf", "en es", {}, {"kept": 519}),
    ("xliff/ex.9.5.xlf", "en fr", {}, {"kept": 1, "empty": 7}),
    # 992 entries, one of them a plural, and 36 obsolete ones.
    ("po/mc.be.cp1251.po", "en be", {}, {"kept": 885, "empty": 56, "fuzzy": 52, "obsolete": 36}),
    ("po/test_utf8.po", "en es", {}, {"kept": 733 + 19 - 1, "empty": 1}),
    ("po/python-tutorial.fr.po", "en fr", {}, {"kept": 74, "empty": 2, "fuzzy": 1}),
    ("csv/tico19-terms.en-de.csv", "en de", TERMS, {"kept": 337}),
    ("csv/tico19-terms.en-de.csv", "de en", {}, {"kept": 337}),
    ("csv/nusax-valid.csv", "en id", {}, {"kept": 100}),
    ("xlsx/translations.xlsx", "en de", {}, {"kept": 70}),
    ("jsonl/mafand.en-zul.test.json", "en zu", {}, {"kept": 998}),
    ("jsonl/wmt16.en-ro.sample.json", "en ro", {}, {"kept": 10}),
    ("parquet/es-sv.parquet", "es sv", {}, {"kept": 28}),
    ("opus/en-fr.txt.zip", "en fr", {}, {"kept": 98}),
    ("opus/en-ru.txt.zip", "en ru", {}, {"kept": 4072, "empty": 1}),
    ([f"wmt/newstest2019-ende-{s}.sgm" for s in ("src.en", "ref.de")], "en de", {}, {"kept": 75}),
    ("wmt/sample-src-ref.xml.gz", "en ha", {}, {"kept": 1000, "empty": 5}),
    ([f"{NTREX}src.eng.txt.gz", f"{NTREX}ref.fra.txt.gz"], "en fr", {}, {"kept": 1997}),
    ([f"{NTREX}ref.deu.txt.gz", f"{NTREX}ref.zho-CN.txt.gz"], "de zh", {}, {"kept": 1997}),
    ([f"newstest2009/newstest2009.{s}.gz" for s in ("en", "de")], "en de", {}, {"kept": 2525}),
]


@pytest.mark.parametrize(("path", "languages", "options", "counts"), COUNTS, ids=str)
def test_each_file_has_its_published_count(tmp_path, path, languages, options, counts):
    data = {"root": str(DATA / "formats")}
    space = Workspace(tmp_path).job(
        {"path": path, **options}, languages=languages.split(), data=data
    )
    assert Counter(row[1] for row in space.read()) == counts


def lines_of(name):
    text = gzip.decompress((DATA / name).read_bytes()).decode("utf-8-sig")
    return [line.split("\t") for line in text.split("\n") if line]


@pytest.mark.parametrize(
    ("name", "language", "columns"),
    [
        ("paracrawl-judged/v3.en-de.tsv.gz", "de", slice(2, 4)),
        ("paracrawl-judged/v6.en-fr.tsv.gz", "fr", slice(2, 4)),
        ("paracrawl-judged/v7.en-bg.tsv.gz", "bg", slice(2, 4)),
        ("tatoeba/cmn.txt.gz", "zh", slice(2)),
    ],
)
def test_the_text_is_found_among_urls_scores_and_credits(tmp_path, name, language, columns):
    rows = Workspace(tmp_path).job(str(DATA / name), languages=["en", language]).read()
    expected = [tuple(map(oracle.clean, cells[columns])) for cells in lines_of(name)]
    assert [row[2:] for row in rows if row[1] != "empty"] == list(filter(all, expected))


def test_tatoeba_is_refused_in_the_wrong_direction(tmp_path):
    with pytest.raises(InputError, match=r"swapped.*`columns` to \[2, 1\]"):
        Workspace(tmp_path).job(str(DATA / "tatoeba/fra.txt.gz"), languages=["fr", "en"]).read()


@pytest.mark.parametrize("language", ["de", "fr"])
def test_the_default_filter_keeps_99_percent_of_multi30k(space, language):
    sets = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
    data = {k: [{"path": [f"{n}.en.gz", f"{n}.{language}.gz"]}] for k, n in sets.items()}
    space.job(languages=["en", language], data=data | {"root": str(DATA / "multi30k")})
    assert space.run(until="filter")["rows"]["kept"] >= 0.99 * 29_000


def test_a_table_of_128_languages_is_cleaned_once_and_gives_every_pair(tmp_path, without_ray):
    path = DATA / "languages/ntrex.tsv.xz"
    header, *rows = (
        line.split("\t") for line in lzma.decompress(path.read_bytes()).decode().split("\n")[:-1]
    )
    space = Workspace(tmp_path).job(str(path), languages=header, filter={"enabled": False})
    assert space.run(until="clean")["stages"]["clean"]["computed"] == 1
    found = Counter((row["languages"][1], *row["text"]) for row in space.show("rows"))
    assert found == Counter(
        (language, oracle.clean(row[0]), oracle.clean(text))
        for row in rows
        for language, text in zip(header[1:], row[1:], strict=True)
    )
