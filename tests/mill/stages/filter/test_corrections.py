"""`filter.keep_latest`, and the web preset's rule for codes."""

import random

import pytest

from seqmill.engine import exchange
from workspace import Workspace


@pytest.fixture
def space(tmp_path, without_ray):
    return Workspace(tmp_path)


def tmx(units):
    def unit(date, *texts):
        sides = zip(("en", "fr"), texts, strict=True)
        variants = "".join(f'<tuv xml:lang="{x}"><seg>{text}</seg></tuv>' for x, text in sides)
        return f'<tu changedate="{date}">{variants}</tu>\n'

    return f"<tmx><body>\n{''.join(unit(*each) for each in units)}</body></tmx>"


def test_the_date_decides_within_a_source_and_a_later_source_corrects_an_earlier(space):
    units = [
        ("20240301T120000Z", "Save", "Enregistrer"),
        ("20230101T120000Z", "Save", "Sauver"),
        ("20200101T120000Z", "Open", "Ouvrir"),
        ("20210101T120000Z", "Open", "Ouvert"),
        ("20220101T120000Z", "Open", "Ouvrir"),
        ("20250101T120000Z", "Close", "Proche"),
        ("not a date", "Quit", "Sortir"),
        ("", "Quit", "Quitter"),
    ]
    space.write("memory.tmx", tmx(units))
    space.write("fixes.tsv", "Close\tFermer\n")
    space.write("other.tsv", "Save\tGarder\n")
    other = {"path": "other.tsv", "filter": {"keep_latest": False}}
    space.job("memory.tmx", "fixes.tsv", other, filter={"keep_latest": True})
    assert [row[1] for row in space.texts()] == [
        "Enregistrer",
        "Ouvrir",
        "Quitter",
        "Fermer",
        "Garder",
    ]
    assert [row["line"] for row in space.show("dropped", "--reason", "superseded")] == [
        3,
        4,
        5,
        7,
        8,
    ]


def test_many_chunks_give_what_one_pass_gives(space, monkeypatch):
    monkeypatch.setattr(exchange, "FAN_IN", 4)
    rng = random.Random(0)
    units = [
        (f"202{rng.randrange(3)}0101T000000Z", f"a {rng.randrange(40)}", f"b {n}")
        for n in range(200)
    ]
    space.write("memory.tmx", tmx(units))
    space.job("memory.tmx", filter={"keep_latest": True}, data={"chunk_lines": 8})
    latest = {source: target for _, source, target in sorted(units, key=lambda each: each[0])}
    assert sorted(space.texts()) == sorted(latest.items())


def test_the_web_preset_keeps_matching_codes_and_says_which_do_not_match(space):
    link = '<a href="https://example.org/a/very/long/path/to/the/manual/of/2024.html">{}</a>'
    rows = [
        (f"Please read {link.format('the manual')}.", f"Veuillez lire {link.format('le manuel')}."),
        ("%s has sent %d new messages", "%d nouveaux messages de %s"),
        ("<b>Save the file now</b>", "Enregistrez le fichier"),
    ]
    space.write("a.tsv", "".join(f"{source}\t{target}\n" for source, target in rows))
    assert space.job("a.tsv", filter={"preset": "web"}).texts() == rows[:1]
    dropped = [(row["reason"], row["value"]) for row in space.show("dropped")]
    assert dropped == [("codes", "%s"), ("codes", "<b>")]
