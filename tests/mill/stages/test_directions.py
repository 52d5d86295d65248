"""The data stages of a job with several directions."""

from collections import Counter
from itertools import combinations, permutations

import pytest

from three_languages import FOUR_WAYS, LANGUAGES, sentences, table, tmx
from workspace import Workspace, computed

ROWS = sentences()
JOB = {"languages": LANGUAGES, "directions": FOUR_WAYS}


@pytest.fixture
def space(tmp_path, without_ray):
    return Workspace(tmp_path)


def texts_of(rows):
    return {text for row in rows for text in row["text"]}


def test_rules_and_duplicates_apply_to_each_pair(space):
    first, second, third = ROWS[:3]
    rows = [first, first | {"fr": second["fr"]}, third | {"de": "sehr " * 300}, second | {"fr": ""}]
    space.write("a.tsv", table([*rows[::-1], {"fr": "seul"}]))
    space.job("a.tsv", filter={"scripts": ["Latin"] * 3, "min_script_share": 0.5}, **JOB)
    assert space.show("funnel") == [
        {"source": "a.tsv", "languages": ["en", x], "directions": [f"en_{x}", f"{x}_en"]}
        | {"read": kept + len(dropped), "kept": kept, "dropped": dict.fromkeys(dropped, 1)}
        for x, kept, dropped in (("de", 2, ["duplicate", "too_long", "empty"]), ("fr", 3, []))
    ]
    fates = [(x["languages"][1], x["reason"]) for x in space.show("line", "a.tsv:5")]
    assert fates == [("de", "duplicate"), ("fr", None)]
    assert "a.tsv, en_fr and fr_en" in space.command("show", space.job_file, "funnel").out


def test_both_directions_read_the_same_stored_rows(space):
    space.write("a.tsv", table(ROWS, ["en", "de"]))
    one = space.job("a.tsv", languages=["en", "de"]).run(until="encode")
    space.job("a.tsv", languages=["en", "de"], directions=FOUR_WAYS[:2])
    both = space.run(until="encode")
    assert both["rows"] == one["rows"]
    assert (computed(both)["clean"], computed(both)["encode"]) == (0, 1)
    assert len(space.show("shards")) == 1


def test_a_job_may_translate_from_its_second_language(space):
    space.write("a.tsv", table(ROWS[:5], ["en", "de"], header=False))
    space.job("a.tsv", languages=["en", "de"], directions=[["de", "en"]])
    assert space.texts() == [(row["de"], row["en"]) for row in ROWS[:5]]


@pytest.mark.parametrize("drop_overlap", [True, False])
def test_a_held_out_sentence_is_in_no_directions_training_rows(space, drop_overlap):
    space.write("de.tsv", table(ROWS[:400], ["en", "de"]))
    # The French file has other rows first, and some English sentences on its French side.
    copies = [{"en": f"copy {row['de']}", "fr": row["en"]} for row in ROWS[:200]]
    space.write("fr.tsv", table([*ROWS[:200:-1], *copies], ["fr", "en"]))
    space.job(
        "de.tsv", "fr.tsv", data={"holdout": 20}, filter={"drop_overlap": drop_overlap}, **JOB
    )
    training = space.show("rows")
    for split in ("valid", "test"):
        held = space.show("rows", "--split", split)
        assert Counter(row["languages"][1] for row in held) == {"de": 20, "fr": 20}
        assert texts_of(held).isdisjoint(texts_of(training))
    assert len(training) > 600


def test_a_named_set_leaves_every_pair_and_the_others_hold_out_their_own(space):
    shouted = [row | {"en": row["en"].upper()} for row in ROWS]
    space.write("a.tsv", table(ROWS))
    space.write("b.tsv", table(shouted, ["en", "de"]))
    space.write("test.tsv", table(ROWS[:50], ["de", "en"]))
    data = {"holdout": 10, "test": [{"path": "test.tsv"}]}
    space.job("a.tsv", "b.tsv", data=data, **JOB)
    test, training = space.show("rows", "--split", "test"), space.show("rows")
    assert Counter(row["languages"][1] for row in test) == {"de": 50, "fr": 10}
    assert texts_of(test).isdisjoint(texts_of(training))
    held_for_french = {row["text"][0].upper() for row in test if "fr" in row["languages"]}
    assert held_for_french.isdisjoint(texts_of(training))
    outcome = space.command("run", space.job_file, "data.holdout=0", "--until", "filter")
    assert "No test set has rows for en to fr, fr to en" in outcome.err


def test_all_pairs_of_one_file_give_up_the_same_rows(space):
    space.write("a.tmx", tmx(ROWS))
    directions = list(map(list, permutations(LANGUAGES, 2)))
    space.job(
        "a.tmx",
        data={"holdout": 30, "chunk_lines": 100},
        languages=LANGUAGES,
        directions=directions,
    )
    assert space.run(until="filter")["rows"]["dropped"] == {"holdout": 3 * 60}


def test_pairs_hold_out_by_the_language_that_they_share_wherever_it_is_listed(space):
    for other in ("de", "fr"):
        space.write(f"{other}.tsv", table(ROWS, ["en", other]))
    space.job("de.tsv", "fr.tsv", data={"holdout": 30}, **JOB | {"languages": LANGUAGES[::-1]})
    assert space.run(until="filter")["rows"]["dropped"] == {"holdout": 2 * 60}


def test_pairs_that_choose_apart_put_no_sentence_in_both_sets(space):
    pairs = list(combinations(LANGUAGES, 2))
    for pair in pairs:
        space.write(f"{'-'.join(pair)}.tsv", table(ROWS, list(pair)))
    space.job("*.tsv", data={"holdout": 60}, languages=LANGUAGES, directions=pairs)
    valid, test = (texts_of(space.show("rows", "--split", x)) for x in ("valid", "test"))
    assert len(test) > 100
    assert valid.isdisjoint(test)


def test_rows_that_share_a_few_targets_are_not_lost_to_a_held_out_set(space):
    space.write("a.tsv", table([x | {"de": ROWS[n % 4]["de"]} for n, x in enumerate(ROWS)]))
    space.job("a.tsv", data={"holdout": None}, languages=["en", "de"], directions=FOUR_WAYS[:2])
    assert space.run(until="filter")["rows"]["kept"] == len(ROWS)


def test_adding_a_language_cleans_and_filters_only_its_own_files(space):
    space.write("de.tmx", tmx([{"en": row["en"], "de": row["de"]} for row in ROWS]))
    space.write("fr.csv", table(ROWS, ["en", "fr"], separator=","))
    space.write("it.tsv", "en\tit\nthe dog\til cane\n")
    data = {"chunk_lines": 100}
    space.job("de.tmx", "fr.csv", languages=LANGUAGES, data=data).run(until="filter")
    space.job("de.tmx", "it.tsv", "fr.csv", languages=["en", "it", "de", "fr"], data=data)
    # The new chunk is cleaned and its languages are checked. Then the filter screens it, looks for
    # its repeats and writes its mask.
    assert computed(space.run(until="filter")) == {"clean": 2, "filter": 3}


def test_a_small_language_is_weighted_up_in_the_one_vocabulary(space):
    space.write("de.tsv", table(ROWS, ["en", "de"]))
    space.write("fr.tsv", "en\tfr\nthe dog\tle chien\n")
    space.job("de.tsv", "fr.tsv", **JOB)
    vocabulary = {each["token"]: each["count"] for each in space.show("vocab")}
    assert len(space.show("vocab", "tokenizer.size=50")) == 50
    assert list(vocabulary)[-3:] == ["<2de>", "<2en>", "<2fr>"]
    assert (vocabulary["chien"], vocabulary["Hund"]) == (round(501**0.7), 100)


def test_a_direction_whose_rows_are_all_dropped_is_refused_by_name(space):
    space.write("a.tsv", table([row | {"fr": "très " * 300} for row in ROWS[:9]]))
    space.job("a.tsv", **JOB)
    for until in ("filter", "encode"):
        assert "No training row is left for en to fr, fr to en" in space.refusal(until=until)


def test_each_pair_selects_its_own_in_domain_rows(space):
    space.write("a.tsv", table(ROWS))
    space.write("dogs.txt", "".join(f"{x['en']}\n" for x in ROWS if x["en"].startswith("the dog")))
    select = {"languages": ["en"], "rows": 40}
    space.job("a.tsv", data={"in_domain": [{"path": "dogs.txt"}]}, select=select, **JOB)
    rows = space.show("rows")
    assert Counter(row["languages"][1] for row in rows) == {"de": 40, "fr": 40}
    assert all(row["text"][0].startswith("the dog") for row in rows)


def test_each_pair_is_exported_to_a_folder_of_its_own(space):
    space.write("a.tsv", table(ROWS[:9]))
    space.job("a.tsv", **JOB)
    outcome = space.command("export", space.job_file, "--to", "text", "-o", space.folder / "out")
    assert "en_fr/train has 9 rows" in outcome.out
    for name in ("en_de/train.de", "en_fr/train.en", "en_fr/train.fr"):
        written = (space.folder / "out" / name).read_text().splitlines()
        assert written == [row[name[-2:]] for row in ROWS[:9]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"directions": [["en", "es"]]}, 'directions[0] has "es", which the job lacks'),
        ({"directions": [["en", "de"], ["en", "de"]]}, "directions[1] repeats"),
        ({"directions": [["en"]]}, "needs a source and a target"),
        ({"directions": ["en-de"]}, 'use a list of pairs, such as [["en", "de"]'),
        ({"tokenizer": {"reserved": ["<2de>"]}}, "seqmill adds that tag itself"),
        ({"directions": []}, "directions is empty"),
        ({"languages": ["en", "de", "en"]}, 'has "en" twice'),
        ({"tokenizer": {"shared": False}}, "tokenizer.shared must be true"),
        ({"train": {"reverse_epochs": 1}}, "is for a new network with one direction"),
        ({"task": "lm", "languages": ["en"]}, 'directions is for task = "translate"'),
        ({"gate": {"set": "valid.de_fr"}}, 'gate.set is "valid.de_fr"'),
    ],
)
def test_settings_that_cannot_work_are_refused(space, keys, message):
    assert message in space.job("a.tsv", **JOB | keys).refusal(until="filter")
