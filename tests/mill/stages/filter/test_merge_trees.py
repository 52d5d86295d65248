"""With a fan-in so small that several levels run, the filter's trees equal one plain pass."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from costs import counting_costs
from in_process import tasks_in_process
from seqcore.base.bloom_filter import BloomFilter
from seqcore.text.columns import Words, text_array
from seqmill.cluster import Cluster
from seqmill.config.tables import SelectConfig
from seqmill.engine.runner import Runner
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.filter.holdout_choice import CHOSEN, HoldoutRequest
from seqmill.stages.filter.rank_cut import find_cut, read_cut
from seqmill.stages.filter.seen_rows import SeenRows, record_rows
from seqmill.stages.filter.text_hashes import match_keys
from seqmill.store import hash_folder, open_store
from workspace import Workspace

COLUMNS = ("source", "target", "source_letters", "target_letters")
RULES = {"LETTERS": (2, 3), "EXACT": (0, 1), "SOURCE": (0, 0)}  # The columns that each compares.


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "store").mkdir()
    runner = Runner(open_store(tmp_path / "store"), Cluster())
    with tasks_in_process(fan_in=3), runner.stage("filter"):
        yield runner


def as_chunks(folder, table, chunks):
    folder.mkdir()
    edges = np.linspace(0, len(table), chunks + 1).astype(int)
    for index in range(chunks):
        write_table(folder / str(index), table[edges[index] : edges[index + 1]])
    return list(map(hash_folder(folder).file, map(str, range(chunks))))


def key_table(rows):
    return pa.table(dict(zip(COLUMNS, np.array(rows, np.uint64).T, strict=True)))


def plain_pick(rows, size, may_lose, rule, seen):
    """Follow docs/held-out.md, with every row in memory."""
    left, right = RULES[rule]
    unseen = sorted(row for row in rows if not {row[left], row[right]} & seen)
    sets, lost, owner = ([], []), [0, 0], {}
    for source in sorted({row[0] for row in unseen[: 10 * size]}):
        own, split = [row for row in unseen if row[0] == source], source % 2
        texts = {(0, own[0][left]), *((1, row[right]) for row in own)}
        new = texts - owner.keys()
        same_source = [row[left] == own[0][left] for row in rows]
        cost = -len(own) + sum(
            (0, row[left]) in new if is_same else (1, row[right]) in new
            for row, is_same in zip(rows, same_source, strict=True)
        )
        fits = len(sets[split]) < size and len(sets[split]) + len(own) <= 2 * size
        is_cheap = cost <= min(20, may_lose - lost[split])
        if fits and is_cheap and all(owner.get(text, split) == split for text in texts):
            sets[split].extend(own)
            lost[split] += cost
            owner |= dict.fromkeys(texts, split)
    return sets


def random_keys(chance):
    """Return rows whose texts repeat, or are retyped, as often as in a corpus of templates."""
    sources, targets = chance.choice([90, 900]), chance.choice([2, 60, 5000])
    spellings = chance.choice([1, 3, 10**6])
    pairs = [(chance.randrange(sources), 10**4 + chance.randrange(targets)) for _ in range(300)]
    flooded = chance.randrange(sources // 4)
    pairs += [(flooded, 2 * 10**4 + index) for index in range(chance.choice([0, 9, 200]))]
    chance.shuffle(pairs)
    return [(a, b, 10**5 + a // spellings, 2 * 10**5 + b // spellings) for a, b in pairs]


@pytest.mark.parametrize("seed", range(24))
def test_the_choice_of_held_out_rows_equals_a_plain_one(runner, tmp_path, seed):
    chance = random.Random(seed)
    rows, size = random_keys(chance), chance.choice([2, 5, 12])
    trained = chance.sample(rows, chance.choice([0, 30, 150]))
    seen = {key for row in trained for key in row}
    bloom, bits = BloomFilter(2**16, 8, 0), np.zeros(2**16, np.uint8)
    bloom.add(bits, np.array(list(seen), np.uint64))
    bits.tofile(tmp_path / "bits")
    avoided = [SeenRows("translate", bloom, hash_folder(tmp_path).file("bits"))] if seen else []
    keys = as_chunks(tmp_path / "keys", key_table(rows), chance.choice([2, 10, 10]))

    unit = HoldoutRequest(keys, ["valid", "test"], size, True).choose(runner, avoided, len(rows))

    for rule in RULES:
        if min(map(len, plain_pick(rows, size, len(rows) // 5, rule, set()))) >= min(size, 5):
            break
    valid, test = plain_pick(rows, size, len(rows) // 5, rule, seen)
    chosen = [tuple(row.values()) for row in read_table(unit.path / CHOSEN).to_pylist()]
    assert chosen == [(*row, "valid") for row in valid] + [(*row, "test") for row in test]


def stored_bytes(runner):
    return [path.stat().st_size for path in runner.store.root.glob("filter/**/*.*")]


def test_a_sentence_with_countless_translations_makes_no_file_large(runner, tmp_path):
    rows = [(source, 100 + source, source, 100 + source) for source in range(10)]
    flood = [(10, target, 10, target) for target in range(1000, 51_000)]
    keys = as_chunks(tmp_path / "keys", key_table(flood + rows), 10)
    unit = HoldoutRequest(keys, ["valid", "test"], 6, True).choose(runner, [], 50_010)
    assert sorted(read_table(unit.path / CHOSEN)["source"].to_pylist()) == list(range(10))
    assert max(stored_bytes(runner)) < 4000


@pytest.mark.parametrize("steps", [[-(2**18), -1, 0, 2**18], [-7], range(-300, 300)])
@pytest.mark.parametrize("tie_breakers", [3, 2**32])
def test_the_cut_is_the_rank_that_sorting_finds(runner, tmp_path, steps, tie_breakers):
    chance = np.random.default_rng(0)
    ranks = chance.choice(steps, 2000) << 32 | chance.integers(tie_breakers, size=2000)
    files = as_chunks(tmp_path / "ranks", pa.table({"rank": ranks}), 10)
    for size, place in (({"rows": 1}, 1), ({"share": 0.37}, 740), ({"rows": 9999}, 2000)):
        assert read_cut(find_cut(runner, files, SelectConfig(**size))) == sorted(ranks)[place - 1]


def test_rows_that_tie_at_one_step_are_never_gathered(runner, tmp_path):
    ranks = np.random.default_rng(0).integers(2**32, size=1_000_000)
    files = as_chunks(tmp_path / "ranks", pa.table({"rank": ranks}), 10)
    assert read_cut(find_cut(runner, files, SelectConfig(share=0.5))) == np.sort(ranks)[499_999]
    assert max(stored_bytes(runner)) < ranks.nbytes / 10


@dataclass(frozen=True)
class Lines:
    lines: list[str]

    def read(self):
        return None, [Words.split(text_array(self.lines))]


def test_a_bloom_filter_from_a_tree_has_every_row_and_is_not_stored_for_each_group(runner):
    lines = [f"line {index} {'abcdefghij'[index % 10] * (index // 10)}" for index in range(1500)]
    chunks = [Lines(lines[start : start + 25]) for start in range(0, len(lines), 25)]
    seen = record_rows(runner, "filter", "lm", chunks, len(lines), 1)
    bits = np.zeros(seen.bloom.size, np.uint8)
    for column in match_keys(Lines(lines).read()[1]).columns:
        seen.bloom.add(bits, column.to_numpy())
    assert seen.bits.path.read_bytes() == bits.tobytes()
    # Twenty groups and three levels. A level holds at most the keys, which take twice the bits.
    partial = runner.store.root.glob("filter/**/*.npy")
    assert sum(path.stat().st_size for path in partial) < 7 * len(bits)


def corpus(rows, words, seed):
    chance, serial = random.Random(seed), count(seed * 1000)
    texts = (" ".join(chance.choices(words.split(), k=7)) for _ in range(rows))
    return [(f"{text} {next(serial)}", text.upper()[::-1]) for text in texts]


def tsv(rows):
    return "".join(f"{source}\t{target}\n" for source, target in rows)


MEDICAL, SPORT = "dose liver tablet daily the of", "goal match referee season the of"


def test_a_job_gives_the_same_rows_from_trees_as_from_one_chunk(tmp_path):
    rows = random.Random(0).sample(corpus(60, MEDICAL, 1) + corpus(140, SPORT, 2), 200)
    named = corpus(60, SPORT, 3) + [(source, "other") for source, _ in rows[::20]]
    found = []
    for chunk_lines in (15, 10_000):
        space = Workspace(tmp_path / str(chunk_lines))
        space.write("a.tsv", tsv(rows + rows[:20]))
        space.write("test.tsv", tsv(random.Random(0).sample(named, len(named))))
        space.write("sample.tsv", tsv(corpus(50, MEDICAL, 4)))
        data = {"test": [{"path": "test.tsv"}], "in_domain": [{"path": "sample.tsv"}]}
        rules = {"dedup": False, "drop_overlap": False, "max_char_ratio": 1.8}
        data |= {"holdout": 12, "chunk_lines": chunk_lines}
        space.job("a.tsv", data=data, filter=rules, select={"rows": 90})
        with tasks_in_process(fan_in=3):
            result = space.run(until="filter")
            views = [space.show("rows", "--split", split) for split in ("train", "valid")]
        lines = [[(row["line"], *row["text"]) for row in view] for view in views]
        found.append((result["rows"], result["overlap"], lines))
    assert found[0] == found[1]

    _, overlap, (train, valid) = found[0]
    assert len(valid) >= 12
    assert all((rows + rows[:20])[line - 1] == tuple(text) for line, *text in valid)
    sources = Counter(source for _, source, _ in train)
    assert overlap["test"]["overlap_kept"] == sum(source in sources for source, _ in named) > 0


def test_trees_pass_on_chunks_with_no_rows_and_sets_with_none(tmp_path):
    space = Workspace(tmp_path)
    for index in range(5):
        space.write(f"{index}.tsv", tsv(corpus(4, SPORT, index)) if index == 3 else "\t\n")
    data = {"holdout": None, "in_domain": [{"path": "?.tsv"}]}
    space.job("?.tsv", data=data | {"chunk_lines": 1}, select={"rows": 3})
    with tasks_in_process(fan_in=2):
        assert space.plan(until="filter")["stages"]["filter"]["computed"]
        rows = space.run(until="filter")["rows"]
    assert rows == {"read": 8, "kept": 3, "dropped": {"empty": 4, "out_of_domain": 1}}


def test_a_line_that_moves_the_held_out_rows_leaves_other_chunks_masks_valid(tmp_path):
    space, names = Workspace(tmp_path), [f"{index}.tsv" for index in range(10)]
    for index, name in enumerate(names):
        space.write(name, tsv(corpus(30, SPORT, index)))
    space.job("?.tsv", data={"holdout": 20, "chunk_lines": 31})  # No two files fit in a chunk.
    with counting_costs(fan_in=3):
        before = space.texts("--split", "valid")
    space.write(names[0], "no tab\n" + tsv(corpus(30, SPORT, 0)))
    with counting_costs(fan_in=3) as costs:
        assert space.texts("--split", "valid") == before
    steps = ("holdout_shortlist", "holdout_counts", "holdout_choice", "mask")
    assert [len(costs.tasks[f"filter.{step}"]) for step in steps] == [1, 1, 0, 1]
