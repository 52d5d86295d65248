import random

import pytest

from workspace import computed

WORDS = {
    "medical": "dose tablet patient liver injection daily symptom infusion kidney the of is",
    "sport": "goal striker match referee league season keeper penalty stadium the of is",
}


def rows(kind, count, seed):
    chance = random.Random(seed)
    lines = (" ".join(chance.choices(WORDS[kind].split(), k=8)) for _ in range(count))
    return [(line, line.upper()) for line in lines]


def as_tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


HIDDEN = rows("medical", 30, 1)
POOL = random.Random(0).sample(HIDDEN + rows("sport", 270, 2), 300)


@pytest.fixture
def mixed(space):
    space.write("pool.tsv", as_tsv(POOL + POOL[:5]))
    space.write("sample.tsv", as_tsv(rows("medical", 60, 3)))
    data = {"in_domain": [{"path": "sample.tsv"}], "chunk_lines": 110}
    return space.job("pool.tsv", data=data, select={"share": 0.1})


def test_the_hidden_rows_are_kept_on_any_split_and_the_rest_are_accounted_for(mixed):
    dropped = {"duplicate": 5, "out_of_domain": 270}
    assert mixed.run(until="filter")["rows"] == {"read": 305, "kept": 30, "dropped": dropped}
    assert mixed.texts() == [row for row in POOL if row in HIDDEN]
    assert mixed.texts("select.share=0.5") == mixed.texts(
        "select.share=0.5", "data.chunk_lines=999"
    )


def test_another_cut_ranks_nothing_again(mixed):
    mixed.run(until="filter")
    for size, kept in (("{rows=7}", 7), ("{rows=9999}", 300), ("{}", 30)):
        result = mixed.run(f"select={size}", until="filter")
        assert (result["rows"]["kept"], computed(result)["filter"] <= 1 + 3) == (kept, True)


def test_a_sample_in_one_language_is_enough(mixed):
    mixed.write("sample.tsv", "".join(f"{row[1]}\n" for row in rows("medical", 60, 3)))
    assert "set select.languages" in mixed.refusal()
    assert set(mixed.texts('select.languages=["fr"]')) == set(HIDDEN)


def test_a_selection_that_cannot_be_made_is_refused(mixed):
    assert "needs a sample" in mixed.refusal("data.in_domain=[]")
    assert "keep one" in mixed.refusal("select.rows=3")
    mixed.write("sample.tsv", "\n")
    assert "data.in_domain" in mixed.refusal()


def test_a_default_cut_that_keeps_almost_nothing_gets_a_warning(mixed):
    mixed.write("pool.tsv", as_tsv(HIDDEN[:2] + rows("sport", 300, 2)))
    assert "Only 2 rows" in mixed.command("run", mixed.job_file, "select={}", "--until=vocab").err
