"""Rules per corpus and across corpora, and the views that say what they did."""

import formats
from workspace import computed, numbered_pairs


def dropped(space, *overrides):
    rows = space.show("dropped", *overrides)
    return [(row["file"].rpartition("/")[2], row["line"], row["reason"]) for row in rows]


def test_a_source_adds_to_and_overrides_the_jobs_rules_and_reruns_alone(space):
    for name in "ab":
        space.write(f"{name}.tsv", f"{name} 1\tx 2\n<b>{name}\ty\n{name} ok\tz\n")
    own = {"drop_number_mismatches": False, "drop_markup": True}
    rules = {"drop_number_mismatches": True}
    space.job("a.tsv", "b.tsv", filter=rules).run()
    space.job("a.tsv", {"path": "b.tsv", "filter": own}, filter=rules)
    plan = space.plan()
    assert "filter.drop_markup of b.tsv was unset, is true" in plan["why"]["filter"]
    [unit] = [each for each in plan["stages"]["filter"]["units"] if not each["undecided"]]
    assert (unit["step"], unit["file"][-5:], unit["line"]) == ("filter.screen", "b.tsv", 1)
    assert computed(space.run())["clean"] == 0
    assert dropped(space) == [("a.tsv", 1, "numbers"), ("b.tsv", 2, "markup")]
    assert space.show("dropped", "--reason", "markup")[0]["text"] == ["<b>b", "y"]
    assert space.command("show", space.job_file, "funnel").out.split("\n")[:4] == [
        "source  read  numbers  markup  kept",
        "a.tsv      3        1       0     2  66.7%",
        "b.tsv      3        0       1     2  66.7%",
        "all        6        1       1     4  66.7%",
    ]


def test_near_duplicates_and_duplicates_follow_each_sources_own_setting(space):
    space.write("a.tsv", "Page 1.\tSeite 1\npage 2\tSeite 2!\nPages\tSeite\n")
    space.write("b.tsv", "PAGE (3)\tseite\nPage 1.\tSeite 1\nnew\tneu\n")
    space.job("a.tsv", {"path": "b.tsv", "filter": {"drop_near_duplicates": True}})
    assert dropped(space) == [("b.tsv", 1, "near_duplicate"), ("b.tsv", 2, "duplicate")]
    space.job("a.tsv", {"path": "b.tsv", "filter": {"enabled": False}})
    assert dropped(space, "filter.drop_near_duplicates=true") == [("a.tsv", 2, "near_duplicate")]


def test_scores_come_from_a_column_of_any_table(space):
    space.write("a.tsv", "a\tb\t0.7\nc\td\t0.69\ne\tf\tn/a\n")
    space.write("b.csv", "en;fr;Score\ng;h;0,8\ni;j;0,1\n")
    space.write("c.parquet", formats.parquet([("k", "l"), ("m", "n")]))
    space.write("d.tsv", "o\tp\n")
    columns = {"a.tsv": 3, "b.csv": "score", "c.parquet": "id"}
    sources = [{"path": name, "score_column": column} for name, column in columns.items()]
    space.job(*sources, "d.tsv", filter={"min_score": 0.7})
    assert [source for source, _ in space.texts()] == ["a", "g", "m", "o"]
    assert "score_column" in space.job("d.tsv", filter={"min_score": 0.7}).refusal()


def test_rows_that_share_a_side_with_a_set_are_dropped_and_the_overlap_is_counted(space):
    space.write("a.tsv", "one\tun\none\tune\nsecond\tdeux\nthree\ttrois\nfour\tquatre\n")
    space.write("t.tsv", "one\tun\ntwo\tdeux\nfive\tcinq\n")
    space.write("v.tsv", "four \u00a0\tx\n")
    sets = {
        "test": [{"path": "t.tsv", "name": "news"}],
        "valid": [{"path": "v.tsv", "name": "dev"}],
    }
    space.job("a.tsv", data=sets | {"chunk_lines": 2})
    assert space.texts() == [("three", "trois")]
    for override, share in (("seed=1", 0), ("filter.drop_overlap=false", 1)):
        assert space.run(override, until="filter")["overlap"] == {
            name: {"overlap": count, "overlap_kept": share * count}
            for name, count in (("news", 2), ("dev", 1), ("valid", 1))
        }


def test_any_line_of_any_file_can_be_traced(space):
    space.write("a.tsv", "en\tfr\n" + numbered_pairs(20))
    space.write("b.en", "one\n\n")
    space.write("b.fr", "un\ndeux\n")
    space.write("m.tmx", formats.tmx([("two\nlines", "x"), ("one", "un")]))
    space.write("t.tsv", "five\tcinq\n")
    data = {"chunk_lines": 7, "holdout": 2, "test": [{"path": "t.tsv"}]}
    space.job("a.tsv", ["b.en", "b.fr"], "m.tmx", data=data)

    def trace(place):
        [found] = space.show("line", place)
        return found["fate"], found.get("split") or found["reason"], found.get("text")

    for split, expected in (("train", "kept"), ("valid", "holdout")):
        for row in space.show("rows", "--split", split)[:8]:
            assert trace(f"{row['file']}:{row['line']}") == (expected, split, row["text"])
    assert trace("b.fr:2") == ("dropped", "empty", ["", "deux"])
    assert trace("m.tmx:3") == ("kept", "train", ["two lines", "x"])
    assert trace("m.tmx:4")[:2] == ("dropped", "duplicate")
    assert trace("t.tsv:1") == ("kept", "test", ["five", "cinq"])
    assert {trace(place)[0] for place in ("a.tsv:1", "a.tsv:22", "m.tmx:1")} == {"no_row"}
    assert "b.en" in space.command("show", space.job_file, "line", "c.tsv:1").err
