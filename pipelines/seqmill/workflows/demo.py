"""A generated English-French corpus, small enough to learn in a minute, and its job.

The grammar has what makes translation more than a look-up: adjectives that follow their noun,
agreement in gender and number, elision, two-part negation and pronouns that precede the verb.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from seqcore.base.errors import InputError

PAIRS = 12_000

JOB = """\
# The corpus beside this file is generated from a small grammar. Its scores say nothing
# about real text.
name = "demo-en-fr"
languages = ["en", "fr"]

[data]
train = [{ path = "generated.en-fr.tsv" }]
holdout = 300
chunk_lines = 4000

[tokenizer]
size = 700

[model]
layers = 2
dim = 64
dropout = 0.0

[train]
steps = 600
batch_tokens = 1024
checkpoint_every = 100
"""


def _entries(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


# English, French, gender.
_BEINGS = _entries(
    "cat chat m, dog chien m, boy garçon m, girl fille f, teacher professeur m, cow vache f, "
    "student étudiant m, friend amie f, doctor médecin m, queen reine f, king roi m, "
    "elephant éléphant m, sister sœur f, brother frère m, turtle tortue f, bee abeille f"
)
_THINGS = _entries(
    "book livre m, car voiture f, house maison f, apple pomme f, tree arbre m, door porte f, "
    "bag sac m, letter lettre f, bicycle vélo m, flower fleur f, ball ballon m, chair chaise f"
)
# English, masculine, feminine, and whether it comes before the noun.
_ADJECTIVES = _entries(
    "small petit petite before, big grand grande before, pretty joli jolie before, "
    "good bon bonne before, black noir noire after, white blanc blanche after, "
    "green vert verte after, red rouge rouge after, blue bleu bleue after, "
    "heavy lourd lourde after, strange étrange étrange after, famous célèbre célèbre after"
)
# English, then French singular and plural.
_VERBS = _entries(
    "see voit voient, like aime aiment, find trouve trouvent, take prend prennent, "
    "want veut veulent, draw dessine dessinent, forget oublie oublient, hide cache cachent, "
    "sell vend vendent, follow suit suivent"
)
# English singular and plural, then French masculine, feminine and plural.
_DETERMINERS = _entries(
    "the the le la les, the the le la les, a some un une des, my my mon ma mes, "
    "this these ce cette ces"
)
_BEFORE_A_VOWEL = {"le": "l'", "la": "l'", "ne": "n'", "de": "d'", "ma": "mon ", "ce": "cet "}
_PRONOUNS = _entries("him le, her la, them les, us nous")
_ENDINGS = [
    *[("", "")] * 4,
    ("today", "aujourd'hui"),
    ("in the garden", "dans le jardin"),
    ("at school", "à l'école"),
    ("every morning", "chaque matin"),
]


@dataclass(frozen=True)
class _Phrase:
    english: str
    french: str
    is_plural: bool


def _join(word: str, following: str) -> str:
    """Join two French words, with elision or the like where the second starts with a vowel."""
    if following[0] in "aeéiou" and word in _BEFORE_A_VOWEL:
        return _BEFORE_A_VOWEL[word] + following
    return f"{word} {following}"


def _noun_phrase(rng: random.Random, nouns: list[list[str]]) -> _Phrase:
    english, french, gender = rng.choice(nouns)
    is_plural, is_feminine = rng.random() < 0.4, gender == "f"
    plural = "s" if is_plural else ""
    english, french = english + plural, french + plural
    if rng.random() < 0.7:
        adjective, *forms, place = rng.choice(_ADJECTIVES)
        form = forms[is_feminine] + plural
        english = f"{adjective} {english}"
        french = f"{form} {french}" if place == "before" else f"{french} {form}"
    determiner = rng.choice(_DETERMINERS)
    article = determiner[is_plural]
    if article == "a" and english[0] in "aeiou":
        article = "an"
    french = _join(determiner[4 if is_plural else 2 + is_feminine], french)
    return _Phrase(f"{article} {english}", french, is_plural)


def _sentence(rng: random.Random) -> tuple[str, str]:
    subject = _noun_phrase(rng, _BEINGS)
    verb, *forms = rng.choice(_VERBS)
    french_verb = forms[subject.is_plural]
    if rng.random() < 0.2:
        english_object, pronoun = rng.choice(_PRONOUNS)
        french_verb, french_object = _join(pronoun, french_verb), ""
    else:
        thing = _noun_phrase(rng, _BEINGS + _THINGS)
        english_object, french_object = thing.english, thing.french
    if rng.random() < 0.3:
        verb = f"{'do' if subject.is_plural else 'does'} not {verb}"
        french_verb = f"{_join('ne', french_verb)} pas"
        article, _, rest = french_object.partition(" ")
        if article in ("un", "une", "des"):
            french_object = _join("de", rest)
    elif not subject.is_plural:
        verb += "s"
    english_ending, french_ending = rng.choice(_ENDINGS)
    english = " ".join(filter(None, [subject.english, verb, english_object, english_ending]))
    french = " ".join(filter(None, [subject.french, french_verb, french_object, french_ending]))
    english_mark, french_mark = rng.choice([(".", "."), (".", "."), ("!", "\u202f!")])
    return english.capitalize() + english_mark, french.capitalize() + french_mark


def _noisy_line(rng: random.Random, english: str, french: str, earlier: list[str]) -> str:
    """Return the pair's line, now and then with a fault that real corpora have."""
    line = f"{english}\t{french}"
    faulty = [
        f"{english}\t",
        english,
        f"{english}\t{' '.join([french] * 9)}",
        f"{' '.join([english] * 80)}\t{' '.join([french] * 80)}",
        rng.choice(earlier or [line]),
        line.replace(" ", "\u00a0", 1),
        line.replace(" ", "  ", 1) + " \r",
        line.replace(" ", "\x07 ", 1),
    ]
    return rng.choice(faulty) if rng.random() < 0.04 else line


def generate_corpus(pairs: int = PAIRS, seed: int = 1) -> str:
    rng = random.Random(seed)
    lines: list[str] = []
    for _ in range(pairs):
        lines.append(_noisy_line(rng, *_sentence(rng), lines))
    return "\ufeff" + "\n".join(lines) + "\n"


def write_demo(folder: Path) -> Path:
    """Write the corpus and the job, and return the job's path. Existing files are kept."""
    job, corpus = folder / "job.toml", folder / "generated.en-fr.tsv"
    if folder.is_file() or (job.exists() and not corpus.exists()):
        raise InputError(
            f"{folder} holds something else already. Name another folder for the demo."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in ((corpus, generate_corpus()), (job, JOB)):
        if not path.exists():
            path.write_bytes(text.encode())
    return job
