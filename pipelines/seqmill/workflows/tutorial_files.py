"""The tutorial's files: an English-German bicycle workshop manual, generated from a small grammar.

A general model gets the trade's terms wrong, so there is something to learn. The second week brings
terms that the first lacks, and the crawl has the faults that text from the web has.
"""

import csv
import io
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seqcore.base.errors import InputError

Pair = tuple[str, str]


class _Noun(NamedTuple):
    english: str
    article: str
    german: str


def _nouns(text: str) -> list[_Noun]:
    entries = (entry.partition("=") for entry in text.split(","))
    return [_Noun(english.strip(), *german.split()) for english, _, german in entries]


_PARTS = _nouns(
    "stem = der Vorbau, headset = der Steuersatz, fork = die Gabel, rim = die Felge, "
    "hub = die Nabe, spoke = die Speiche, tube = der Schlauch, tyre = der Reifen, "
    "crank = die Kurbel, chainring = das Kettenblatt, sprocket = das Ritzel, "
    "derailleur = das Schaltwerk, brake pad = der Bremsbelag, brake lever = der Bremshebel, "
    "seat post = die Sattelstütze, saddle = der Sattel, mudguard = das Schutzblech, "
    "rack = der Gepäckträger, bottom bracket = das Tretlager, handlebar = der Lenker"
)
_ELECTRIC_PARTS = _nouns(
    "battery pack = der Akku, drive unit = der Motor, charging port = die Ladebuchse, "
    "wiring loom = der Kabelbaum, remote = das Bedienteil, controller = das Steuergerät"
)
_TOOLS = _nouns(
    "hex key = der Inbusschlüssel, spanner = der Maulschlüssel, rag = der Lappen, "
    "brush = die Bürste, gauge = die Lehre, puller = der Abzieher"
)
_ADJECTIVES = (
    ("", ""),
    ("new", "neu"),
    ("old", "alt"),
    ("worn", "verschlissen"),
    ("dirty", "verschmutzt"),
)
# Each case's articles, by the nominative's.
_ARTICLES = {
    "nom": {"der": "der", "die": "die", "das": "das"},
    "acc": {"der": "den", "die": "die", "das": "das"},
    "dat": {"der": "dem", "die": "der", "das": "dem"},
}
# A slot is a part, another part or a tool. The German one adds its case.
_MANUAL = (
    ("Check {a} and {b} for play.", "Prüfen Sie {a_acc} und {b_acc} auf Spiel."),
    ("Clean {a} with {t}.", "Reinigen Sie {a_acc} mit {t_dat}."),
    ("Remove {a} before you fit {b}.", "Bauen Sie {a_acc} aus, bevor Sie {b_acc} einbauen."),
    ("Replace {a} if {b} is cracked.", "Ersetzen Sie {a_acc}, wenn {b_nom} gerissen ist."),
    ("Do not let {a} rub against {b}.", "Lassen Sie {a_acc} nicht an {b_dat} schleifen."),
    ("Put {t} next to {a}.", "Legen Sie {t_acc} neben {a_acc}."),
)
_SHOP = (
    ("We ship {a} together with {b}.", "Wir liefern {a_acc} zusammen mit {b_dat}."),
    ("Does {a} fit {b}?", "Passt {a_nom} zu {b_dat}?"),
    ("You need {t} for {a}.", "Sie brauchen {t_acc} für {a_acc}."),
    ("Order {a} and {b} today.", "Bestellen Sie {a_acc} und {b_acc} noch heute."),
)


def _phrase(slot: str, noun: _Noun, adjective: Pair) -> dict[str, str]:
    """Return a slot's English text, and its German text in each case."""
    forms = {slot: " ".join(filter(None, ["the", adjective[0], noun.english]))}
    for case, articles in _ARTICLES.items():
        article = articles[noun.article]
        ending = "e" if article == noun.article else "en"
        words = article, adjective[1] and adjective[1] + ending, noun.german
        forms[f"{slot}_{case}"] = " ".join(filter(None, words))
    return forms


def _pairs(rng: random.Random, frames: Sequence[Pair], subjects: Sequence[_Noun]) -> Iterator[Pair]:
    """Yield pairs without end. Each is about one of the `subjects`."""
    while True:
        subject = rng.choice(subjects)
        other = rng.choice([each for each in _PARTS if each != subject])
        slots = _phrase("t", rng.choice(_TOOLS), ("", ""))
        slots |= _phrase("a", subject, rng.choice(_ADJECTIVES))
        slots |= _phrase("b", other, rng.choice(_ADJECTIVES))
        english, german = rng.choice(frames)
        yield english.format(**slots), german.format(**slots)


def _take_new(pairs: Iterator[Pair], count: int, seen: set[Pair]) -> list[Pair]:
    taken: list[Pair] = []
    while len(taken) < count:
        if (pair := next(pairs)) not in seen:
            seen.add(pair)
            taken.append(pair)
    return taken


def _as_crawled(rng: random.Random, pair: Pair, pairs: Sequence[Pair]) -> Pair:
    english, german = pair
    faulty = [
        *[(english, rng.choice(pairs)[1])] * 4,
        (english, english),
        (f'<a href="/shop">{english}</a>', german),
        ("Home › Shop › Parts › Offers", "Start › Shop › Teile › Angebote"),
        (english, "Ce produit n'est plus disponible dans notre boutique."),
    ]
    return rng.choice(faulty) if rng.random() < 0.3 else pair


def _tmx(pairs: Sequence[Pair]) -> bytes:
    root = Element("tmx", version="1.4")
    SubElement(root, "header", srclang="en-GB", segtype="sentence", datatype="plaintext")
    body = SubElement(root, "body")
    for pair in pairs:
        unit = SubElement(body, "tu")
        for language, text in zip(("en-GB", "de-DE"), pair, strict=True):
            SubElement(SubElement(unit, "tuv", {"xml:lang": language}), "seg").text = text
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _csv(pairs: Sequence[Pair]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([("English", "German"), *pairs])
    return text.getvalue().encode()


def tutorial_files() -> dict[str, bytes]:
    rng, seen = random.Random(1), set[Pair]()
    frames = (*_MANUAL, *_SHOP)
    test = _take_new(_pairs(rng, frames, [*_PARTS, *_ELECTRIC_PARTS]), 200, seen)
    first_week = _take_new(_pairs(rng, _MANUAL, _PARTS), 2000, seen)
    second_week = _take_new(_pairs(rng, _MANUAL, _ELECTRIC_PARTS), 1500, seen)
    crawl = _take_new(_pairs(rng, _SHOP, _PARTS), 3000, seen)
    lines = ("\t".join(_as_crawled(rng, pair, crawl)) + "\n" for pair in crawl)
    return {
        "memories/week-1.tmx": _tmx(first_week),
        "crawl.tsv": "".join(lines).encode(),
        "test.csv": _csv(test),
        "week-2.tmx": _tmx(second_week),
    }


def write_tutorial_files(folder: Path) -> list[str]:
    """Write the files and return their names. A folder that has other things is refused."""
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name another folder for the tutorial.")
    for name, content in (files := tutorial_files()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return list(files)
