"""Generated sentences in English, German and French, which a tiny network learns in seconds."""

import random
from itertools import product

LANGUAGES = ["en", "de", "fr"]
FOUR_WAYS = [["en", "de"], ["de", "en"], ["en", "fr"], ["fr", "en"]]
_SLOTS = [
    "the dog|der Hund|le chien, the woman|die Frau|la femme, the child|das Kind|l'enfant, "
    "my brother|mein Bruder|mon frère, our teacher|unser Lehrer|notre professeur",
    "sees|sieht|voit, buys|kauft|achète, draws|zeichnet|dessine, finds|findet|trouve, "
    "forgets|vergisst|oublie",
    "a house|ein Haus|une maison, the newspaper|die Zeitung|le journal, "
    "a flower|eine Blume|une fleur, the key|den Schlüssel|la clé, a window|ein Fenster|une fenêtre",
    "with pleasure|mit Vergnügen|avec plaisir, every morning|jeden Morgen|chaque matin, "
    "in the garden|im Garten|dans le jardin, after school|nach der Schule|après l'école",
]


def sentences(count=500, start=0):
    """Return up to 500 distinct rows, each as a dict by language."""
    choices = [[each.split("|") for each in slot.split(", ")] for slot in _SLOTS]
    rows = [
        dict(zip(LANGUAGES, map(" ".join, zip(*parts, strict=True)), strict=True))
        for parts in product(*choices)
    ]
    random.Random(0).shuffle(rows)
    return rows[start : start + count]


def table(rows, languages=LANGUAGES, header=True, separator="\t"):
    lines = [languages] * header + [[row.get(each, "") for each in languages] for row in rows]
    return "".join(separator.join(cells) + "\n" for cells in lines)


def lines(rows, language):
    return "".join(f"{row[language]}\n" for row in rows)


def tmx(rows):
    units = (
        "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in row.items())
        for row in rows
    )
    body = "".join(f"<tu>{each}</tu>\n" for each in units)
    return f'<tmx version="1.4"><header/><body>\n{body}</body></tmx>\n'
