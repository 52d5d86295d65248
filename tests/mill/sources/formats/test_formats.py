import gzip
import json
import lzma

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats as f
import oracle
from formats import PAIRS
from seqcore.base.errors import InputError
from seqmill.sources.base.interface import MAX_ROW_BYTES
from seqmill.sources.scanning import schedule
from workspace import Workspace, computed

MARKUP = f.escaped(PAIRS)
HEADED = [("en", "fr"), *PAIRS]
UNTIDY = [("Glossary", "", ""), (), ("id", " FR-ca", "English"), ("", "", "")]
UNTIDY += [(n, target, source) for n, (source, target) in enumerate(PAIRS)]
FILES = {
    "a.csv": f.csv_text(HEADED),
    "no header.csv": f.csv_text(PAIRS),
    "excel.CSV": "\ufeffsep=;\r\n" + f.csv_text(UNTIDY, ";"),
    "neutral.csv.gz": gzip.compress(f.csv_text([("Source", "Target"), *PAIRS], "\t").encode()),
    "a.xlsx": f.workbook(Notes=[("Read me",)], Text=UNTIDY),
    "two headers.xlsx": f.workbook(Text=[("English", "French"), *HEADED]),
    "nested.json": f.jsonl(PAIRS),
    "array.json": json.dumps(f.records(PAIRS), indent=1),
    "quoted.tsv": f.csv_text(HEADED, "\t"),
    "fields.tsv": "".join(f"fr\t{target}\ten\t{source}\n" for source, target in PAIRS),
    "flat.jsonl.xz": lzma.compress(f"\ufeff{f.jsonl(PAIRS, False)}\n".encode()),
    "nested.parquet": f.parquet(PAIRS, row_group_size=2),
    "flat.parquet": f.parquet(PAIRS, nested=False),
    "stream.arrow": f.arrow(PAIRS),
    "file.arrow": f.arrow(PAIRS, pa.ipc.new_file),
    "a.tmx": f.tmx(MARKUP, head='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'),
    "trados.tmx": f.tmx([pair[::-1] for pair in MARKUP], ("fra", "en")).encode("utf-16"),
    "a.sdlxliff": f.xliff1(MARKUP),
    "unstated.xlf": f.xliff1(MARKUP, ""),
    "reversed.xlf": f.xliff1([pair[::-1] for pair in MARKUP], 'source-language="fr"'),
    "two.xliff": f.xliff2(MARKUP),
    "a.po": "\ufeff" + f.po(PAIRS).replace("\n", "\r\n"),
    "latin.po": f.po(PAIRS, "Content-Type: text/plain; charset=CP1252\\n").encode("cp1252"),
    "wmt.xml": f.wmt_xml(MARKUP),
    "en-fr.txt.zip": f.opus(PAIRS),
}


def read(folder, name, content, **options):
    folder.write(name, content)
    return folder.job({"path": name, **options}, data={"chunk_lines": 2}).read()


def test_every_format_gives_the_same_rows_through_the_pipeline(space, monkeypatch):
    monkeypatch.setattr(schedule, "_WORTH_RAY_BYTES", 0)
    for name, content in FILES.items():
        space.write(name, content)
    for name, side in zip(("a.en.sgm", "a.fr.sgm"), zip(*PAIRS, strict=True), strict=True):
        space.write(name, f.sgml(side))
    space.job(*FILES, ["a.en.sgm", "a.fr.sgm"], filter={"dedup": False}, data={"chunk_lines": 2})
    assert space.texts() == PAIRS * (len(FILES) + 1)
    assert {(each["read"], each["kept"]) for each in space.show("funnel")} == {(3, 3)}
    assert not any(computed(space.run(until="filter")).values())


TEXT = st.text(st.sampled_from(list("ab é漢,;\"'<>&\\\n\t")), max_size=8).map(lambda t: f"x {t} y")


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_each_format(tmp_path_factory, pairs, separator):
    folder, markup = Workspace(tmp_path_factory.mktemp("any")), f.escaped(pairs)
    files = {
        "a.csv": f.csv_text([("en", "fr"), *pairs], separator),
        "a.jsonl": f.jsonl(pairs),
        "a.parquet": f.parquet(pairs),
        "a.tmx": f.tmx(markup),
        "a.xlf": f.xliff2(markup),
        "a.po": f.po(pairs),
    }
    for name, content in files.items():
        folder.write(name, content)
    expected = [tuple(map(oracle.clean, pair)) for pair in pairs]
    assert [row[2:] for row in folder.job(*files).read()] == expected * len(files)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (
            "Delete <ph>%s</ph> files from <ph>{folder}</ph>?",
            "De <ph>{folder}</ph>, ôter <ph>%s</ph> ?",
            ("Delete %s files from {folder}?", "De {folder}, ôter %s ?"),
        ),
        (
            'Cl<bpt i="1">&lt;b></bpt>ick<ept i="1">&lt;/b></ept> <hi>here</hi>.'
            "<ph>&lt;br/></ph>Go",
            'Clic<ph>&lt;img alt="<sub>photo</sub>"></ph>.',
            ("Cl<b>ick</b> here.<br/>Go", 'Clic<img alt="photo">.'),
        ),
        (
            'a <ph x="7"/> <bpt i="1" x="8">{\\b</bpt>b<ept i="1">}</ept> '
            "<ph>[0]</ph> <ph>[1]</ph>",
            '<ph>[1]</ph> <bpt i="5" x="8"/>y<ept i="5"/> <ph x="7">?</ph> <ph>[0]</ph>',
            ("a <x1/> <g2>b</g2> <x3/> <x4/>", "<x4/> <g2>y</g2> <x1/> <x3/>"),
        ),
        ('<it pos="begin">&lt;b></it>a', 'b<ph type="lb"/>c', ("<x1/>a", "b<br/>c")),
        ("{1&gt;a&lt;1}{2}", "{2}{1&gt;b&lt;1}", ("{1>a<1}{2}", "{2}{1>b<1}")),
        ("<ph>%s</ph>", "b", ("", "b")),
    ],
)
def test_a_tmx_keeps_its_codes_matched_across_the_sides(folder, source, target, expected):
    assert read(folder, "a.tmx", f.tmx([(source, target)]))[0][2:] == expected


def test_an_xliff_keeps_its_codes_and_takes_their_originals_where_it_has_them(folder):
    source = '<g id="1">A</g> <x id="2"/> <bx id="3" rid="r"/>b<ex id="4" rid="r"/> '
    source += '<x id="5" equiv-text="%d"/>'
    target = '<x id="5"/> <x id="2"/> <g id="1">漢</g><mrk mtype="x-sdl-deleted">old</mrk>'
    assert read(folder, "a.xlf", f.xliff1([(source, target)]))[0][2:] == (
        "<g1>A</g1> <x2/> <g3>b</g3> %d",
        "%d <x2/> <g1>漢</g1>",
    )
    text = '<pc id="1" dataRefStart="o" dataRefEnd="c">a</pc> <sc id="2"/>b<ec startRef="2"/>'
    data = (
        '<unit><originalData><data id="o">&lt;i></data><data id="c">&lt;/i></data></originalData>'
    )
    content = f.xliff2([(text, text)]).replace("<unit>", data)
    assert read(folder, "b.xlf", content)[0][2:] == ("<i>a</i> <g2>b</g2>",) * 2


def test_xliff_segments_pair_up_and_units_left_out_have_a_reason(folder):
    def marks(**texts):
        return "".join(f'<mrk mtype="seg" mid="{key}">{text}</mrk>' for key, text in texts.items())

    more = (
        f"<trans-unit><source>A. B. C.</source><seg-source>{marks(a='A.', b='B.', c='C.')}"
        f"</seg-source><target>{marks(b='Y.', a='X.')}</target></trans-unit>\n"
        '<trans-unit><source>alone</source></trans-unit></body></file>\n<file target-language="de">'
        "<body><trans-unit><source>no</source><target>nein</target></trans-unit>"
    )
    assert read(folder, "a.xlf", f.xliff1([], more=more)) == [
        (2, "kept", "A.", "X."),
        (2, "kept", "B.", "Y."),
        (2, "empty", "C.", ""),
        (3, "empty", "alone", ""),
        (4, "other_language", "no", "nein"),
    ]


def test_gettext_plurals_follow_the_catalogues_rule_and_doubtful_entries_are_counted(folder):
    more = (
        '\nmsgid "file"\nmsgid_plural "files"\nmsgstr[0] "none"\nmsgstr[1] "one"\n'
        'msgstr[2] "many"\n'
        '\n#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr ""\n\n#~ msgid "d"\n#~ msgstr "e"\n'
    )
    header = "Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\\n"
    assert read(folder, "a.po", f.po([], header, more)) == [
        (4, "kept", "file", "one"),
        (4, "kept", "files", "many"),
        (10, "fuzzy", "a", "b"),
        (14, "empty", "c", ""),
        (17, "obsolete", "d", "e"),
    ]


def test_broken_records_keep_their_lines(folder):
    text = 'en,fr\n"two\nlines",deux\nstray,comma,here\nlonely\nlast,\n'
    rows = [row[:2] for row in read(folder, "a.csv", text)]
    assert rows == [(2, "kept"), (4, "malformed"), (5, "malformed"), (6, "empty")]
    text = f.jsonl(PAIRS) + '{"cut\n{"en": "a", "fr": null}\n{"en": "\\ud83d", "fr": "b"}\n'
    rows = [row[:2] for row in read(folder, "a.jsonl", text, undecodable="drop")]
    assert rows[3:] == [(4, "malformed"), (5, "empty"), (6, "undecodable")]


def test_what_spreadsheets_and_pandas_write_for_no_value_is_no_text(folder):
    assert read(folder, "a.xlsx", f.workbook(A=[("en", "fr"), ("a", "#N/A")]))[0][1] == "empty"
    assert read(folder, "a.jsonl", '{"en": "a", "fr": NaN}')[0][1] == "empty"
    assert read(folder, "a.csv", "en;fr;\na;b;a note\n") == [(2, "kept", "a", "b")]
    with pytest.raises(InputError, match="asks for 3 and 4"):
        read(folder, "a.csv", f.csv_text(PAIRS), columns=[3, 4])


def test_the_files_of_two_sides_pair_up_by_name_and_language(folder):
    for name in ("x.en", "x.fr", "x.europarl.en", "x.europarl.fr"):
        folder.write(name, f"{name}\n")
    pairs = [row[2:] for row in folder.job(["*.en", "*.fr"]).read()]
    assert pairs == [("x.en", "x.fr"), ("x.europarl.en", "x.europarl.fr")]
    with pytest.raises(InputError, match="in the order"):
        folder.job(["x.fr", "x.en"]).read()


def test_columns_choose_among_languages_and_sheets(folder):
    memory = f.tmx([("color", "colour", "couleur")], ("en-US", "en-GB", "fr"))
    assert read(folder, "a.tmx", memory, columns=["en-gb", "fr"])[0][2:] == ("colour", "couleur")
    memory = memory.replace("<body>", '<header srclang="EN-us"/><body>')
    assert read(folder, "a.tmx", memory)[0][2:] == ("color", "couleur")
    book = f.workbook(One=HEADED, Two=[("en", "fr"), (12, 3.5)])
    assert read(folder, "a.xlsx", book, sheet="two") == [(2, "kept", "12", "3.5")]


SECRET = '<!DOCTYPE tmx [<!ENTITY x SYSTEM "file:///etc/hostname">]>'
HUGE = "x" * (MAX_ROW_BYTES + 1)
REFUSED = [
    (
        "a.csv",
        lambda: f.csv_text([("id", "de", "es"), (1, "a", "b")]),
        "1: .*'de', 'es'.*`columns`",
    ),
    ("a.csv", lambda: f.csv_text([("Quelle", "Ziel"), *PAIRS]), "'Quelle', 'Ziel'.*`columns`"),
    ("a.csv", lambda: "id,from,to,a,b\n" + "1,en,fr,x,y\n" * 3, "1: .*'id', 'from'.*`columns`"),
    ("a.tsv", lambda: "Deutsch\tEnglish\na\tb\n", "'Deutsch'.*`columns`"),
    ("a.csv", lambda: "a;b\nc;d\ne;f\nfr;en\ng;h\n", "4: .*`columns`"),
    ("a.csv", lambda: "en,fr\n" + "a;b\n" * 9, "2: most rows"),
    ("a.tar.gz", lambda: "", "Unpack it"),
    ("a.tmx", lambda: f.tmx([("<x/>" * 100_000, "b")]), "100,000 elements"),
    ("a.csv", lambda: "a,b;c\nd,e;f\n", "`separator`"),
    ("a.csv", lambda: 'en,fr\na,b\n"open,c\nd,e\n', "3: a quoted cell"),
    ("a.csv", lambda: f.csv_text(HEADED).encode("cp1252"), "3: .*`encoding`"),
    ("a.csv", lambda: f.csv_text(HEADED).encode("utf-16"), "utf-16"),
    ("a.csv", lambda: 'en,fr\n"' + f"{'x' * 999}\n" * 17_000, "2: the row is over 16 MiB"),
    ("a.xlsx", lambda: f.workbook(One=HEADED, Two=HEADED), '`sheet`.*"One", "Two"'),
    ("a.xlsx", lambda: f.opus(PAIRS), "damaged"),
    ("a.xlsx", lambda: "en,fr\n", "cannot be read"),
    ("a.xlsx", lambda: f.workbook(A=[(f"{n}{HUGE[:30_000]}",) for n in range(600)]), "unpacks to"),
    ("a.json", lambda: json.dumps({"data": f.records(PAIRS)}, indent=1), "one object per line"),
    ("a.jsonl", lambda: '{"de": "a", "fr": "b"}\n', "'de', 'fr'.*`columns`"),
    ("a.parquet", lambda: f.parquet(PAIRS)[:-9], "cannot be read"),
    ("a.parquet", lambda: f.parquet([("a", "b"), (HUGE, "c")]), "2: the row is over"),
    ("a.parquet", lambda: f.parquet([(HUGE[:50_000], "c")] * 6000), "6000 rows take"),
    ("a.tmx", lambda: f.tmx(MARKUP, ("en", "de-AT")), "'en', 'de-AT'.*`columns`"),
    ("a.tmx", lambda: f.tmx([("a", "b", "c")], ("en-US", "en-GB", "fr")), "both fit.*`columns`"),
    ("a.tmx", lambda: f.tmx([("a", "b"), ("a & b", "c")]), "3: the XML is not well-formed"),
    ("a.tmx", lambda: f.tmx(MARKUP)[:-20], "not well-formed"),
    ("a.tmx", lambda: f.tmx([("&x;", "b")], head=SECRET), "&x; is not read"),
    ("a.tmx", lambda: f.tmx([("&y;", "b")], head='<!DOCTYPE tmx SYSTEM "a.dtd">'), "&y; is not"),
    ("a.tmx", lambda: f.tmx([("<hi>" * 999 + "</hi>" * 999, "b")]), "nest more than"),
    ("a.tmx", lambda: f.tmx([("a", "b"), (HUGE, "c")]), "3: the row is over"),
    ("a.tmx", lambda: f.tmx([], head=f"<!--{HUGE}{HUGE[:999_999]}-->"), "over 16 MiB"),
    ("a.xml", lambda: "<html/>", "<html> does not start"),
    ("a.xlf", lambda: f.xliff1(MARKUP, 'target-language="de"'), "'de'.*`columns`"),
    ("a.po", lambda: f.po(PAIRS, "Language: de\\n"), "'de'.*`columns`"),
    ("a.po", lambda: f.po(PAIRS, more="what?\n"), "12: this is not gettext"),
    ("a.po", lambda: f.po(PAIRS).encode("cp1252"), "8: .*`encoding`"),
]


@pytest.mark.parametrize(("name", "make", "expected"), REFUSED, ids=[each[2] for each in REFUSED])
def test_a_file_that_is_unclear_broken_or_past_a_limit_is_refused(folder, name, make, expected):
    with pytest.raises(InputError, match=f"{name}.*{expected}"):
        read(folder, name, make())


def test_a_large_file_embedded_outside_the_units_is_no_row(folder):
    text = f.xliff1(MARKUP).replace(
        "<body>", f"<header><internal-file>{HUGE * 2}</internal-file></header><body>"
    )
    assert len(read(folder, "a.sdlxliff", text)) == 3


def test_sgml_sides_must_have_the_same_segments(folder):
    folder.write("a.sgm", f.sgml(["Q&A &amp; 1 < 2", "two\nlines"]))
    folder.write("b.sgm", f.sgml(["x", "y"]))
    rows = folder.job(["a.sgm", "b.sgm"]).read()
    assert rows == [(3, "kept", "Q&A & 1 < 2", "x"), (4, "kept", "two lines", "y")]
    for text, expected in ((f.sgml("x"), "has 1 segments"), (f.sgml("xy", "other"), "segment ids")):
        folder.write("b.sgm", text)
        with pytest.raises(InputError, match=expected):
            folder.read()


def test_a_test_set_leaves_out_units_that_hold_no_pair_and_says_so(space):
    space.write("a.tsv", "one\tun\n")
    space.write("t.po", f.po([*PAIRS, ("alone", "")]))
    space.job("a.tsv", data={"test": [{"path": "t.po"}]})
    assert "(1 empty)" in space.command("run", space.job_file, "--until", "clean").err
    assert space.texts("--split", "test") == PAIRS
    assert space.show("line", "t.po:13")[0]["reason"] == "empty"


def test_datasets_sources_by_folder_and_by_name(folder, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder.folder / "cache")
    splits = {"train": PAIRS[:2], "validation": PAIRS[2:]}
    loaded = {name: datasets.Dataset.from_list(f.records(each)) for name, each in splits.items()}
    datasets.DatasetDict(loaded).save_to_disk(folder.folder / "saved")
    folder.write("hub/tiny/train.parquet", f.parquet(PAIRS))
    datasets.load_dataset(str(folder.folder / "hub/tiny"))  # Offline, a name is served from cache.
    sources = [
        "saved",
        {"path": "saved", "split": "validation"},
        {"path": "hub/tiny", "format": "datasets"},
        {"path": "tiny", "format": "datasets"},
    ]
    assert [row[2:] for row in folder.job(*sources).read()] == PAIRS * 3
    with pytest.raises(InputError, match="split: train, validation"):
        folder.job({"path": "saved", "split": "dev"}).read()
    with pytest.raises(InputError, match="nobody/nothing cannot be loaded"):
        folder.job({"path": "nobody/nothing", "format": "datasets"}).read()
