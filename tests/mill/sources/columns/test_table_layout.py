"""Which columns are the sides, and which way they run, in every format that holds a table."""

import json
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import formats as f
from in_process import tasks_in_process
from reading import read_source
from seqcore.base.errors import InputError
from workspace import Workspace, computed, numbered_pairs

PAIRS = [
    ("The weather is very nice today.", "Das Wetter ist heute sehr schön."),
    ("I would like a cup of coffee.", "Ich hätte gern eine Tasse Kaffee."),
    ("Where is the nearest station?", "Wo ist der nächste Bahnhof?"),
    ("We have been waiting for an hour.", "Wir warten schon seit einer Stunde."),
    ("She reads a book every week.", "Sie liest jede Woche ein Buch."),
    ("The children are playing outside.", "Die Kinder spielen draußen."),
    ("Please close the window.", "Bitte schließen Sie das Fenster."),
    ("He does not know the answer.", "Er weiß die Antwort nicht."),
    ("My brother works at the hospital.", "Mein Bruder arbeitet im Krankenhaus."),
    ("This house was built last year.", "Dieses Haus wurde letztes Jahr gebaut."),
    ("They will arrive tomorrow morning.", "Sie werden morgen früh ankommen."),
    ("Could you speak more slowly?", "Könnten Sie bitte langsamer sprechen?"),
    ("I have forgotten my umbrella.", "Ich habe meinen Regenschirm vergessen."),
    ("The shop closes at night.", "Das Geschäft schließt in der Nacht."),
]
REVERSED = [pair[::-1] for pair in PAIRS]
ENGLISH = [(source,) for source, _ in PAIRS]
WITHOUT_NAMES = ("tsv", "csv", "xlsx")
ALL = (*WITHOUT_NAMES, "jsonl", "json", "parquet", "arrow")
CLASSIFY, LM = {"sides": ("en", "label")}, {"sides": ("en",)}
NOT_TEXT = {
    "ids": lambda n: 1276 + 7 * n,
    "scores": lambda n: f"{0.9 - n / 7:.3f}",
    "urls": lambda n: f"https://example.org/über/{n}?a=b",
    "domains": lambda n: ["example.org", "www.shop.example", "news.example.co.uk"][n % 3],
    "mail": lambda n: f"someone{n}@example.org",
    "codes": lambda n: "en",
    "directions": lambda n: "en-de",
    "dates": lambda n: f"2024-03-{n + 1:02} 10:00:00",
    "hashes": lambda n: uuid.UUID(int=random.Random(n).getrandbits(128)).hex,
    "uuids": lambda n: str(uuid.UUID(int=random.Random(n).getrandbits(128))),
    "keys": lambda n: f"menu.file.{'abcdefghijklmn'[n]}_label",
    "segments": lambda n: f"doc{n // 5}:s{n}",
    "subjects": lambda n: ["medical", "legal", "daily news"][n % 3],
}


def table(suffix, rows, names=None):
    lines = [names, *rows] if names else rows
    if suffix == "tsv":
        return "".join("\t".join(map(str, row)) + "\n" for row in lines)
    if suffix in WITHOUT_NAMES:
        return f.csv_text(lines) if suffix == "csv" else f.workbook(Sheet=lines)
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if suffix.startswith("json"):
        each_line = "".join(json.dumps(each) + "\n" for each in records)
        return each_line if suffix == "jsonl" else json.dumps(records, indent=1)
    columns = pa.Table.from_pylist(records)
    if suffix == "parquet":
        return f.saved(lambda file: pq.write_table(columns, file, row_group_size=5))
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), columns.schema) as writer:
        writer.write_table(columns, 5)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def outcomes(tmp_path):
    def read(suffix, rows, names=None, sides=("en", "de"), **keys):
        Workspace(tmp_path).write(path := f"a.{suffix}", table(suffix, rows, names))
        first = read_source(tmp_path, sides, path=path, **keys)
        if suffix == "tsv":  # The second time, the store remembers its columns.
            assert read_source(tmp_path, sides, path=path, **keys) == first
        return [row[1:] for row in first]

    return read


@pytest.fixture
def read(outcomes):
    return lambda *table, **job: [row[1:] for row in outcomes(*table, **job) if row[0] == "kept"]


@pytest.mark.parametrize("kind", NOT_TEXT)
def test_a_column_that_is_not_text_is_never_a_side(read, kind):
    make = NOT_TEXT[kind]
    for suffix in WITHOUT_NAMES:
        assert read(suffix, [(make(n), *pair) for n, pair in enumerate(PAIRS)]) == PAIRS
    assert read("tsv", [(make(n), a, 77 + n, b) for n, (a, b) in enumerate(PAIRS)]) == PAIRS
    alone = [(make(n), text) for n, (text, _) in enumerate(PAIRS)]
    assert read("tsv", alone, **LM) == ENGLISH
    if kind not in ("subjects", "directions"):
        with pytest.raises(InputError, match=r"a.tsv:1: .*`columns`"):
            read("tsv", alone)
    assert read("tsv", alone, columns=(1, 2)) == [(str(a), b) for a, b in alone]


def test_subjects_beside_one_text_are_no_pair(read):
    texts = [text for pair in PAIRS for text in pair]
    with pytest.raises(InputError, match="1: labels, 2: text"):
        read("tsv", [(NOT_TEXT["subjects"](n), text) for n, text in enumerate(texts)])


def test_the_text_of_a_crawl_is_found_among_its_urls_scores_and_verdicts(read):
    urls = "http://a.example/en", "http://a.example/de"
    rows = [(*urls, *p, 0.5, "VA"[n % 2], "odd words" * (n == 3)) for n, p in enumerate(PAIRS)]
    assert read("tsv", rows) == PAIRS
    assert read("tsv", rows[:1]) == PAIRS[:1]


@pytest.mark.parametrize(
    "make",
    [
        lambda n, a, b: (n, f"Chapter the {n}th", a, b),
        lambda n, a, b: ("abcdefghijklmn"[n] * 4, a, b),
        lambda n, a, b: (f"Genesis 1:{n}", a, b),
        lambda n, a, b: (["de", "fr"][n % 2], a, b),
        lambda n, a, b: (f"http://a.example/{n}", f"http://b.example/{n}"),
        lambda n, a, b: (a, f"Voici la phrase numéro {n} de notre petit livre.", b),
    ],
)
def test_where_other_columns_could_be_the_sides_the_file_is_refused(read, make):
    with pytest.raises(InputError, match=r"a.tsv:1: .*`columns`"):
        read("tsv", [make(n, *pair) for n, pair in enumerate(PAIRS)])


DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
TOYS = {
    "reversal": lambda n: (str(n), str(n)[::-1]),
    "spaced digits": lambda n: (" ".join(str(n)), " ".join(str(n)[::-1])),
    "sums": lambda n: (f"{n}+7", str(n + 7)),
    "spelling": lambda n: (str(n), " ".join(DIGITS[int(d)] for d in str(n))),
    "dates": lambda n: (f"the {n % 28 + 1}th of May", f"2020-05-{n % 28 + 1:02}"),
    "symbols": lambda n: (f"w{n}", f"v{n}"),
    "a symbol and words": lambda n: (f"w{n % 7}", f"word number {n}"),
    "copies": lambda n: (f"item_{n}", f"item_{n}"),
    "sides": lambda n: (f"source {n}", f"target {n}"),
    "languages": lambda n: (f"English sentence {n}", f"German sentence {n}"),
    "codes": lambda n: (f"en {DIGITS[n % 10]}", f"de {DIGITS[n % 10]}"),
    "repeats": lambda n: ("no", "nein"),
    "templates": lambda n: tuple(numbered_pairs(1, n).strip().split("\t")),
    "terms": lambda n: [("English", "Englisch"), ("Text", "Texte"), ("Date", "Datum")][n % 3],
}


@pytest.mark.parametrize("toy", TOYS)
@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_generated_corpus_is_read_as_it_is(read, toy, count):
    rows = [TOYS[toy](n) for n in random.Random(0).sample(range(100, 999), count)]
    assert read("tsv", rows) == rows
    for suffix in ("tsv", "jsonl"):
        assert read(suffix, rows, ("source", "target")) == rows
        assert read(suffix, rows, ("en", "de")) == rows


@pytest.mark.parametrize(
    "names",
    [
        ("Source (de-DE)", "Target (en-US)"),
        ("Text DE", "Text EN"),
        ("Deutsch", "Englisch"),
        ("allemand", "anglais"),
        ("text_de", "text_en"),
        ("German sentence", "English sentence"),
        ("German (Germany)", "English (United States)"),
        ("deu_Latn", "eng_Latn"),
        ("captionDe", "captionEn"),
        ("Ausgangstext (Deutsch)", "Zieltext (Englisch)"),
        ("Deutscher Satz", "Englischer Satz"),
        ("Original [de]", "Translation"),
        ("target_text", "source_text"),
    ],
    ids=" ".join,
)
def test_the_languages_in_a_header_decide_and_it_is_no_row(read, names):
    for suffix in ALL:
        assert read(suffix, REVERSED, names) == PAIRS
    numbered = [(n, f"http://a.example/{n}", *pair) for n, pair in enumerate(REVERSED)]
    assert read("tsv", numbered, ("id", "url_en", *names)) == PAIRS
    assert read("tsv", REVERSED, names, columns=(1, 2)) == REVERSED


@pytest.mark.parametrize(
    "names",
    [
        ("Source (fr-FR)", "Target (en-US)"),
        ("Text FR", "Text EN"),
        ("fra", "spa"),
        ("Quelle", "Ziel"),
        ("text", "text_de"),
        ("title", "body"),
        ("Column1", "Column2"),
    ],
    ids=" ".join,
)
def test_a_header_that_does_not_name_the_jobs_sides_is_refused_and_never_a_row(read, names):
    for suffix in ("tsv", "csv", "jsonl", "parquet"):
        with pytest.raises(InputError, match=r":1: .*`columns`"):
            read(suffix, PAIRS, names)
    assert read("tsv", PAIRS, names, columns=(1, 2)) == PAIRS


def test_an_id_column_is_not_indonesian_and_pandas_numbers_are_no_row(read):
    rows = [(n, *pair) for n, pair in enumerate(PAIRS)]
    assert read("csv", rows, ("id", "english", "indonesian"), sides=("en", "id")) == PAIRS
    with pytest.raises(InputError, match="`columns`"):
        read("csv", rows, ("id", "en", "de"), sides=("en", "id"))
    assert read("tsv", rows, ("", "0", "1")) == PAIRS


@pytest.mark.parametrize("suffix", ALL)
def test_each_rows_language_fields_decide(outcomes, suffix):
    rows = [
        [("en", "de-DE", a, b), ("deu", "English", b, a), ("en", "fr", a, "Bonjour.")][n % 3]
        for n, (a, b) in enumerate(PAIRS)
    ]
    expected = [
        ("other_language", a, "Bonjour.") if n % 3 == 2 else ("kept", a, b)
        for n, (a, b) in enumerate(PAIRS)
    ]
    names = ("source_lang", "targetLanguage", "source", "target")
    assert outcomes(suffix, rows, names) == expected
    assert outcomes(suffix, [row[::-1] for row in rows], names[::-1]) == expected
    directions = [(f"{a[:2]}-{b[:2]}".lower(), *texts) for a, b, *texts in rows]
    assert outcomes(suffix, directions, ("lp", "src", "tgt")) == expected
    if suffix in WITHOUT_NAMES:
        assert outcomes(suffix, rows) == expected
        assert outcomes(suffix, [(a, x, b, y) for a, b, x, y in rows]) == expected
    insisted = outcomes(suffix, rows, names, columns=("source", "target"))
    assert insisted == [("kept", *row[2:]) for row in rows]
    with pytest.raises(InputError, match="no row has that"):
        outcomes(suffix, rows, names, sides=("en", "es"))


def test_a_sorted_file_of_several_language_pairs_is_judged_by_all_its_rows(read):
    others = [("en", "fr", f"Number {n}.", f"Numéro {n}.") for n in range(300)]
    assert read("tsv", [*others, ("de", "en", *REVERSED[0])], chunk_lines=100) == PAIRS[:1]
    with pytest.raises(InputError, match="no row has that"):
        read("tsv", [*others, ()], chunk_lines=100)


def test_a_file_of_many_chunks_in_other_languages_is_refused_once_it_is_cleaned(tmp_path):
    space = Workspace(tmp_path)
    space.write("a.tsv", "".join(f"en\tde\tNumber {n}.\tNummer {n}.\n" for n in range(60)))
    with tasks_in_process():
        message = space.job("a.tsv", data={"chunk_lines": 4}).refusal()
    assert "a.tsv:1: the job asks for en and fr" in message


def test_a_plan_accepts_a_file_whose_only_rows_in_the_jobs_languages_are_new(tmp_path):
    space = Workspace(tmp_path)
    others = "".join(f"en\tde\tNumber {n}.\tNummer {n}.\n" for n in range(60))
    space.write("a.tsv", others)
    with tasks_in_process():
        space.job("a.tsv", data={"chunk_lines": 4}).refusal()
    space.write("a.tsv", f"{others}en\tfr\tGood morning.\tBonjour.\n")
    assert 0 < computed(space.plan(until="clean"))["clean"] <= 3


@pytest.mark.parametrize("suffix", ALL)
def test_swapped_sides_are_refused_where_no_language_is_stated(read, suffix):
    for names in [("source", "target"), None][: 1 + (suffix in WITHOUT_NAMES)]:
        with pytest.raises(InputError, match=r"swapped.*`columns` to \[2, 1\]"):
            read(suffix, REVERSED, names)
        assert read(suffix, REVERSED, names, columns=(2, 1)) == PAIRS
        assert read(suffix, REVERSED, names, columns=(1, 2)) == REVERSED


def test_swapped_sides_are_refused_in_documents_that_state_no_language(tmp_path):
    for name, content in {"a.po": f.po(REVERSED, ""), "a.xlf": f.xliff1(REVERSED, "")}.items():
        Workspace(tmp_path).write(name, content)
        with pytest.raises(InputError, match=rf"{name}:\d+: the sides seem swapped.*`columns`"):
            read_source(tmp_path, ("en", "de"), path=name)
        rows = read_source(tmp_path, ("en", "de"), path=name, columns=(2, 1))
        assert [row[2:] for row in rows] == PAIRS


def test_objects_with_uneven_keys_or_a_source_of_ids_are_not_misread(tmp_path):
    def refusal(records):
        Workspace(tmp_path).write("a.json", json.dumps(records, indent=0))
        with pytest.raises(InputError, match="`columns`") as caught:
            read_source(tmp_path, ("en", "de"), path="a.json")
        return str(caught.value)

    forward, backward = ([{"source": a, "target": b} for a, b in p] for p in (PAIRS, REVERSED))
    assert "swapped" in refusal([*backward, backward[0] | {"note_en": "x"}])
    assert "source_lang" in refusal([*forward * 15, backward[0] | {"source_lang": "de"}])
    assert "1: numbers" in refusal([each | {"source": n} for n, each in enumerate(forward)])


def test_swapped_aligned_files_are_refused_until_columns_numbers_them(tmp_path):
    space = Workspace(tmp_path)

    def read(paths, **keys):
        for path, side in zip(paths, zip(*REVERSED, strict=True), strict=True):
            space.write(path, "\n".join(side))
        return [r[2:] for r in space.job({"path": paths, **keys}, languages=["en", "de"]).read()]

    with pytest.raises(InputError, match=r"a.src:1: the sides seem swapped.*`path`.*`columns`"):
        read(["a.src", "a.tgt"])
    with pytest.raises(InputError, match="in the order"):
        read(["a.de.txt", "a.en.txt"])
    assert read(["a.src", "a.tgt"], columns=[2, 1]) == PAIRS
    assert read(["a.de", "a.en"], columns=[1, 2], format="text") == REVERSED


def test_one_language_is_read_from_its_column_and_rows(read, tmp_path):
    rows = [(n, ["eng", "deu"][n % 2], pair[n % 2]) for n, pair in enumerate(PAIRS)]
    assert read("tsv", rows, **LM) == ENGLISH[::2]
    for suffix in ALL:
        assert read(suffix, rows, ("id", "lang", "content"), **LM) == ENGLISH[::2]
        assert read(suffix, REVERSED, ("text_de", "text_en"), **LM) == ENGLISH
        with pytest.raises(InputError, match="`columns`"):
            read(suffix, [(n, b) for n, (_, b) in enumerate(PAIRS)], ("id", "German"), **LM)
    Workspace(tmp_path).write("numbered.txt", table("tsv", rows))
    with pytest.raises(InputError, match=r"numbered.txt:1: .*1: numbers.*`columns`"):
        read_source(tmp_path, **LM, path="numbered.txt")
    assert len(read_source(tmp_path, **LM, path="numbered.txt", format="text")) == len(rows)


@pytest.mark.parametrize("labels", [("0", "1"), ("good", "bad"), ("en", "fr")])
def test_a_classifiers_text_and_label_are_told_apart(read, labels):
    wanted = [(text, labels[n % 2]) for n, (text, _) in enumerate(PAIRS)]
    numbered = [(n, label, text) for n, (text, label) in enumerate(wanted)]
    for rows in (wanted, [row[::-1] for row in wanted], numbered):
        assert read("tsv", rows, **CLASSIFY) == wanted
    for suffix in ALL:
        assert read(suffix, numbered, ("id", "sentiment", "review"), **CLASSIFY) == wanted
    assert read("tsv", wanted, ("review", "sentiment"), **CLASSIFY) == wanted
    for rows in ([(n, text) for n, _, text in numbered], [(*row, row[1]) for row in wanted]):
        with pytest.raises(InputError, match="`columns`"):
            read("tsv", rows, **CLASSIFY)


def test_a_stray_tab_before_a_further_column_breaks_its_row_alone(outcomes):
    rows = [(*pair, "CC-BY 2.0") for pair in PAIRS * 2] + [("A stray", "tab.", "Tab.", "CC-BY 2.0")]
    assert [row[0] for row in outcomes("tsv", rows)] == ["kept"] * 28 + ["malformed"]
