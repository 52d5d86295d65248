"""A source in a job with many languages gives every pair that it has, in any format."""

import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import formats
from three_languages import LANGUAGES, lines, sentences, table, tmx
from workspace import Workspace

ROWS = sentences(30)
JOB = {"languages": ["en", "id", "de", "fr"], "directions": [["en", "de"], ["fr", "en"]]}
WANTED = {("en", other): [(row["en"], row[other]) for row in ROWS] for other in ("de", "fr")}


@pytest.fixture
def space(tmp_path, without_ray):
    return Workspace(tmp_path)


def by_pair(space, *arguments):
    found = {}
    for row in space.show("rows", *arguments):
        found.setdefault(tuple(row["languages"]), []).append(tuple(row["text"]))
    return found


def jsonl(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def opus(other):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for language in ("en", other):
            archive.writestr(f"News.{other}-en.{language}", lines(ROWS, language))
    return file.getvalue()


LONG = [
    {"source_lang": source, "target_lang": target, "source": row[source], "target": row[target]}
    for source, target in (("de", "en"), ("en", "fr"))
    for row in ROWS
] + [{"source_lang": "es", "target_lang": "en", "source": "el perro", "target": "the dog"}]
SPARSE = [{"en": row["en"], other: row[other]} for other in ("de", "fr") for row in ROWS]
NAMED = [
    {"id": str(n), "French": x["fr"], "EN-us": x["en"], "text_de": x["de"]}
    for n, x in enumerate(ROWS)
]
FILES = {
    "header.tsv": table(ROWS, ["fr", "en", "de"]),
    "names.tsv": "Our corpus\n\n" + table(NAMED, list(NAMED[0])).replace("\n", "\r\n"),
    "quoted.tsv": table([{k: f'"{v}"' for k, v in x.items()} for x in ROWS]),
    "semicolons.csv": table(ROWS, separator=";"),
    "sheet.xlsx": formats.workbook(text=[LANGUAGES, *(list(row.values()) for row in ROWS)]),
    "columns.parquet": parquet([{"translation": row} for row in ROWS]),
    "objects.jsonl": jsonl({"translation": row} for row in ROWS),
    "sparse.jsonl": jsonl(SPARSE),
    "memory.tmx": tmx([row | {"ja": "犬"} for row in ROWS]),
    "sparse.tmx": tmx(SPARSE),
    "long.tsv": table(LONG, list(LONG[0])),
    "long.csv": table(LONG, list(LONG[0]), separator=","),
    "long.jsonl": jsonl(row | {"ts": 1} for row in LONG),
    "ids.jsonl": jsonl({"id": f"s{n}"} | row for n, row in enumerate(ROWS)),
    "long.parquet": parquet(LONG),
}


@pytest.mark.parametrize("name", FILES)
def test_one_file_gives_every_pair_that_it_has(space, name):
    space.write(name, FILES[name])
    space.job(name, data={"test": [{"path": name}]}, filter={"drop_overlap": False}, **JOB)
    assert space.run(until="clean")["stages"]["clean"]["computed"] == 2
    assert by_pair(space) == by_pair(space, "--split", "test") == WANTED


def pairs_of(source, target):
    return [(row[source], row[target]) for row in ROWS]


BILINGUAL = {
    "*.po": lambda x: (f"{x}.po", formats.po(pairs_of("en", x), f"Language: {x}\\n")),
    "*.xlf": lambda x: (
        f"{x}.xlf",
        formats.xliff1(pairs_of(x, "en"), f'source-language="{x}" target-language="en-GB"'),
    ),
    "*.tmx": lambda x: (f"{x}.tmx", formats.tmx(pairs_of("en", x), ("en", x))),
    "with-*.tsv": lambda x: (f"with-{x}.tsv", table(ROWS, [x, "en"])),
    "news.*.tsv": lambda x: (f"news.{x}-en.tsv", table(ROWS, [x, "en"], header=False)),
}


@pytest.mark.parametrize("glob", BILINGUAL)
def test_each_file_of_a_glob_has_languages_of_its_own(space, glob):
    for language in ("de", "fr"):
        space.write(*BILINGUAL[glob](language))
    assert by_pair(space.job(glob, **JOB)) == WANTED


def test_aligned_files_are_in_the_languages_of_their_names_or_their_source(space):
    for language, letter in zip(LANGUAGES, "xyz", strict=True):
        for name in (f"a.{language}", f"{language}/a.txt", f"{letter}.txt"):
            space.write(name, lines(ROWS, language))
    for source in (
        {"path": ["a.fr", "a.en", "a.de"]},
        {"path": ["de/a.txt", "fr/a.txt", "en/a.txt"]},
        {"path": ["z.txt", "x.txt", "y.txt"], "languages": ["fr", "en", "de"]},
    ):
        assert by_pair(space.job(source, **JOB)) == WANTED
    space.job({"path": ["x.txt", "y.txt", "z.txt"]}, languages=LANGUAGES)
    assert by_pair(space) == WANTED


def test_archives_and_tables_without_a_header(space):
    for other in ("de", "fr"):
        space.write(f"{other}-en.txt.zip", opus(other))
    assert by_pair(space.job("de-en.txt.zip", "fr-en.txt.zip", **JOB)) == WANTED
    assert by_pair(space.job("*.zip", **JOB)) == WANTED
    space.write("a.tsv", table(ROWS, header=False))
    assert by_pair(space.job("a.tsv", languages=LANGUAGES)) == WANTED
    assert by_pair(space.job({"path": "a.tsv", "languages": LANGUAGES}, **JOB)) == WANTED
    columns = (
        {"path": "a.tsv", "languages": [x, "en"], "columns": [n, 1]}
        for n, x in ((2, "de"), (3, "fr"))
    )
    assert by_pair(space.job(*columns, **JOB)) == WANTED


@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl"])
def test_an_empty_file_among_others_gives_no_rows(space, suffix):
    space.write("a.tmx", tmx(ROWS))
    space.write(f"a.{suffix}", "")
    assert by_pair(space.job("a.*", **JOB)) == WANTED


def test_a_column_goes_to_the_language_that_fits_it_best(space):
    space.write("a.tmx", tmx([{"de": row["de"], "en-GB": row["en"]} for row in ROWS]))
    space.write("b.tsv", table(ROWS[:2], ["de", "en"]))
    space.job("a.tmx", "b.tsv", languages=["de", "en", "en-GB"])
    assert {pair: len(rows) for pair, rows in by_pair(space).items()} == {
        ("de", "en-GB"): 30,
        ("de", "en"): 2,
    }


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"path": "a.tsv", "languages": ["en", "es"]}, 'has "es", which the job lacks'),
        ({"path": "a.tsv", "languages": ["de", "fr"]}, "translates only en to de, en to fr"),
        ({"path": ["a.en", "a.es"]}, 'the job lacks the language "es"'),
        ({"path": ["a.en", "b.txt"]}, "languages is missing"),
        ({"path": ["a.en", "a.fr", "a.de"], "languages": LANGUAGES}, "in the order"),
        ({"path": "a.tsv"}, "a.tsv:1: the file does not name two of the job's languages"),
        ({"path": "swapped.tsv"}, "does not name two"),
        ({"path": "spanish.csv"}, "It has 'en', 'es'"),
        ({"path": "spanish.tmx"}, "It has 'en', 'es'"),
        ({"path": "de-fr.tmx"}, "de-fr.tmx has de and fr, and the job translates only"),
        ({"path": "a.tsv", "languages": ["en", "de"]}, "has rows for en to fr"),
        ({"path": ["b.txt", "a.fr", "a.de"]}, "has a.fr in the place of de"),
        ({"path": ["a.en", "a.de"], "languages": ["en", "fr"]}, "its name says de"),
        ({"path": ["0.txt", "1.txt", "2.txt"]}, "1.txt is taken for de, and reads as fr"),
        ({"path": "mislabelled.tsv"}, "column 2 is taken for de, and reads as fr"),
        ({"path": "unnamed.csv"}, "the column 'Source' names no language"),
        ({"path": "misspelt.tsv"}, "the column 'frz' names no language, and reads as fr"),
        ({"path": "spanish.tmx", "languages": LANGUAGES}, "out of the source's `languages`"),
        ({"path": "unstated.xlf"}, "does not name two"),
        ({"path": "empty.tsv"}, "has rows for en to fr"),
    ],
)
def test_what_cannot_be_read_for_the_job_is_refused_by_name(space, source, message):
    for name in ("a.en", "a.de", "a.fr", "a.es", "b.txt"):
        space.write(name, lines(ROWS, "en"))
    spanish = [{"en": row["en"], "es": "el perro ve una casa"} for row in ROWS]
    space.write("a.tsv", table(ROWS, ["en", "de"], header=False))
    space.write("swapped.tsv", table(ROWS, ["en", "fr", "de"], header=False))
    for index, language in enumerate(("en", "fr", "de")):
        space.write(f"{index}.txt", lines(ROWS, language))
    space.write("mislabelled.tsv", "en\tde\tfr\n" + table(ROWS, ["en", "fr", "de"], header=False))
    space.write("unnamed.csv", table(ROWS, separator=",").replace("en,", "Source,", 1))
    space.write("misspelt.tsv", table(ROWS).replace("fr", "frz", 1))
    space.write("unstated.xlf", formats.xliff1(pairs_of("de", "fr"), 'source-language="de"'))
    space.write("empty.tsv", table([row | {"fr": ""} for row in ROWS]))
    space.write("spanish.csv", table(spanish, ["en", "es"], separator=","))
    space.write("spanish.tmx", tmx(spanish))
    space.write("de-fr.tmx", formats.tmx(pairs_of("de", "fr"), ("de", "fr")))
    assert message in space.job(source, languages=LANGUAGES).refusal(until="filter")


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.tsv", table(ROWS, ["en", "fr"], header=False), {"languages": ["en", "de"]}),
        ("a.tmx", formats.tmx(pairs_of("en", "fr"), ("en", "de")), {}),
    ],
    ids=["stated by the job", "stated by the file"],
)
def test_a_source_in_another_of_the_jobs_languages_is_refused(space, name, content, keys):
    space.write(name, content)
    space.write("b.tsv", table(ROWS, ["en", "fr"]))
    source = {"path": name, **keys}
    refusal = space.job(source, "b.tsv", languages=LANGUAGES).refusal(until="filter")
    assert f"{name}: the side that is taken for de reads as fr" in refusal
    insisting = source | {"languages": ["en", "de"], "columns": [1, 2]}
    space.job(insisting, "b.tsv", languages=LANGUAGES)
    assert by_pair(space)["en", "de"] == WANTED["en", "fr"]
