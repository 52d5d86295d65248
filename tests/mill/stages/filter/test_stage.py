import random

from workspace import numbered_pairs


def held_out(space, *overrides):
    return [space.texts("--split", split, *overrides) for split in ("train", "valid", "test")]


def test_each_switch_keeps_what_it_says(space):
    space.write("a.tsv", f"a\tb\na  \tb\nb\ta\nx\t{'y ' * 9}\n{'x ' * 251}\t{'y ' * 251}\nc\t\n")
    space.job("a.tsv")
    dropped = {"duplicate": 1, "ratio": 1, "too_long": 1, "empty": 1}
    assert space.run()["rows"] == {"read": 6, "kept": 2, "dropped": dropped}
    assert space.run("filter.dedup=false")["rows"]["kept"] == 3
    assert space.run("filter.enabled=false")["rows"]["dropped"] == {"empty": 1}


def test_the_first_occurrence_in_job_order_wins(space):
    space.write("z.tsv", "c\tc\na\ta\n")
    space.write("a.tsv", "a\ta\nb\tb\nb\tb\n")
    dropped = space.job("z.tsv", "a.tsv", data={"chunk_lines": 2}).show("dropped")
    assert [(row["file"][-5:], row["line"]) for row in dropped] == [("a.tsv", 1), ("a.tsv", 3)]


def test_a_corpus_that_filters_down_to_nothing_is_refused_and_can_be_inspected(space):
    space.write("a.tsv", numbered_pairs(3))
    assert "3 too_long" in space.job("a.tsv", filter={"max_words": 2}).refusal(until=None)
    assert len(space.show("dropped")) == 3


def test_no_sentence_lands_in_two_splits_whatever_the_order_and_chunks(space):
    lines = [f"sentence {i}\tphrase {i} {way}\n" for i in range(500) for way in range(i % 3 + 1)]
    space.write("a.tsv", "".join(lines + lines[:300]))
    space.job("a.tsv", data={"holdout": 50})
    splits = held_out(space)
    sources = [{source for source, _ in split} for split in splits]
    assert sum(map(len, sources)) == len(set.union(*sources)) == 500
    assert sum(map(len, splits)) == len(lines)
    assert all(50 <= len(split) <= 52 for split in splits[1:])
    assert space.run()["rows"]["dropped"] == {
        "duplicate": 300,
        "holdout": len(splits[1] + splits[2]),
    }
    for row in space.show("rows", "--split", "test", "data.chunk_lines=170"):
        assert lines[row["line"] - 1] == "\t".join(row["text"]) + "\n"

    random.Random(0).shuffle(lines)
    space.write("a.tsv", "".join(lines))
    assert list(map(set, held_out(space, "data.chunk_lines=170"))) == list(map(set, splits))


def test_a_later_source_leaves_the_held_out_sets_alone_and_cannot_leak_them(space):
    space.write("a.tsv", numbered_pairs(200))
    _, *before = held_out(space.job("a.tsv", data={"holdout": 20}))
    leak = f"{before[1][0][0]}\tanother way to say it\n"
    space.write("b.tsv", numbered_pairs(300, start=1000) + leak)
    assert held_out(space.job("a.tsv", "b.tsv", data={"holdout": 20}))[1:] == before
    assert space.run()["rows"]["dropped"] == {"holdout": 40, "overlap": 1}


def test_match_keys_are_hashed_only_for_the_sources_that_use_them(space):
    for name in "abc":
        space.write(f"{name}.tsv", f"{name}\tx\n")
    unchecked = {"path": "b.tsv", "filter": {"drop_overlap": False}}
    plan = space.job("a.tsv", unchecked, "c.tsv", data={"holdout": 1}).plan()
    units = [unit for unit in plan["stages"]["filter"]["units"] if unit["step"] == "filter.keys"]
    assert [unit["file"][-5:] for unit in units] == ["a.tsv", "c.tsv"]


def test_the_default_holdout_suits_a_small_corpus(space):
    for rows, expected in ((30, 0), (400, 40)):
        space.write("a.tsv", numbered_pairs(rows))
        sizes = list(map(len, held_out(space.job("a.tsv", data={"holdout": None}))))
        assert sizes == [rows - 2 * expected, expected, expected]


def test_given_sets_are_never_filtered_and_add_nothing_to_the_vocabulary(space):
    space.write("a.tsv", numbered_pairs(200))
    space.write("v.tsv", f"unseen\t{'y ' * 300}\nsame\tsame\n\nsame\tsame\nhalf\t\n")
    space.job("a.tsv", data={"valid": [{"path": "v.tsv"}], "holdout": 10})
    assert [row["line"] for row in space.show("rows", "--split", "valid")] == [1, 2, 4, 5]
    assert space.run()["rows"]["dropped"] == {"holdout": 10}
    assert "unseen" not in [entry["token"] for entry in space.show("vocab")]
    space.write("v.tsv", "a\tb\nc\td\nno tab\n")
    assert "v.tsv:3" in space.refusal()
