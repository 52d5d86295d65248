"""The exchange brings each key's rows to one reducer, for any number of files and partitions."""

import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from in_process import tasks_in_process
from seqmill.cluster import Cluster
from seqmill.engine.exchange import exchange, merge
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import write_table
from seqmill.stages.filter import duplicates
from seqmill.stages.filter.text_hashes import HASHES, write_row_hashes
from seqmill.store import open_store

KEY = ("first", "second")


@pytest.fixture
def runner(tmp_path):
    runner = Runner(open_store(tmp_path), Cluster())
    with runner.stage("filter"):
        yield runner


def summed(tables):
    sums = pa.concat_tables(tables).group_by(KEY).aggregate([("count", "sum")])
    return sums.rename_columns([*KEY, "count"]).sort_by([(name, "ascending") for name in KEY])


def write_pairs(folder, pairs):
    first, second = np.array(pairs, np.uint16).reshape(-1, 2).T.copy()
    table = pa.table({"first": first, "second": second, "count": np.ones(len(pairs), np.int64)})
    write_table(folder / "pairs", summed([table]))


def pass_on_sums(folder, ranges):
    assert len(ranges.parts.files) <= 3
    assert len(ranges.bounds) - 1 <= 3
    ranges.pass_on(folder, summed)


@pytest.mark.parametrize(("files", "partitions"), [(1, 1), (3, 3), (1, 11), (10, 1), (14, 5)])
def test_each_reducer_gets_the_sums_of_its_own_keys(runner, files, partitions):
    chance = random.Random(files + partitions)

    def pairs(count):
        return [(chance.randrange(4), chance.randrange(6)) for _ in range(count)]

    chunks = [pairs(chance.choice([0, 3, 20])) for _ in range(files - 1)] + [pairs(20)]
    # Bounds may repeat, which leaves a partition empty.
    bounds = [(0, 0), *sorted(pairs(partitions - 1)), (4, 0)]
    with tasks_in_process(fan_in=3):
        units = runner.map(Step("filter.pairs", 1, write_pairs), [{"pairs": x} for x in chunks])
        step = Step("filter.sums", 1, pass_on_sums)
        reducers = exchange(runner, step, [unit.file("pairs") for unit in units], bounds, KEY)
    totals = Counter(pair for chunk in chunks for pair in chunk)
    for ranges, low, high in zip(reducers.partitions, bounds[:-1], bounds[1:], strict=True):
        rows = summed(ranges.read()).to_pylist()
        found = {(row["first"], row["second"]): row["count"] for row in rows}
        assert found == {pair: count for pair, count in totals.items() if low <= pair < high}
        assert len(ranges.parts.files) <= 3


def write_number(folder, number):
    (folder / "places").write_text(json.dumps({number: 0}))


def merge_places(folder, parts):
    places = {
        number: index * parts.span + place
        for index, path in enumerate(parts.paths())
        for number, place in json.loads(path.read_text()).items()
    }
    (folder / "places").write_text(json.dumps(places))


def test_a_merge_tree_knows_the_place_of_each_file(runner):
    with tasks_in_process(fan_in=3):
        units = runner.map(Step("filter.one", 1, write_number), [{"number": n} for n in range(11)])
        files = [unit.file("places") for unit in units]
        merged = merge(runner, Step("filter.places", 1, merge_places), files, "places")
    assert json.loads((merged.path / "places").read_text()) == {str(n): n for n in range(11)}
    assert runner.reports["filter"].computed == 11 + 4 + 2 + 1


def write_hashes(folder, lines):
    hashes = np.array([lines, lines], np.uint64).reshape(2, -1)
    write_row_hashes(folder, [hashes], np.zeros(len(lines), np.uint8))


def find_duplicates(runner, chunks, partitions):
    units = runner.map(Step("filter.hashes", 1, write_hashes), [{"lines": x} for x in chunks])
    return duplicates.find(runner, [[unit.file(HASHES) for unit in units]], partitions)


@pytest.mark.parametrize("seed", range(8))
def test_repeats_come_back_to_their_chunks_as_one_pass_finds_them(runner, seed):
    chance = random.Random(seed)
    chunks = [
        [chance.choice([0, chance.randrange(300)]) for _ in range(chance.randrange(25))]
        for _ in range(chance.randint(1, 20))
    ]
    with tasks_in_process(fan_in=chance.randint(2, 4)):
        found = find_duplicates(runner, chunks, chance.choice([None, None, 1, 3, 7]))
    seen = set()
    for lines, repeats in zip(chunks, found, strict=True):
        expected = [row for row, line in enumerate(lines) if line in seen or seen.add(line)]
        assert sorted(repeats.rows()) == expected


def test_a_chunks_repeats_keep_their_digest_when_other_chunks_change(runner):
    chunks = [[7, start, start + 1, start] for start in range(10, 100, 10)]
    with tasks_in_process(fan_in=2):
        before = find_duplicates(runner, chunks, None)
        after = find_duplicates(runner, [[1, 1, 1, 2], *chunks], None)[1:]
    assert [x.files[0].digest for x in before] == [x.files[0].digest for x in after]
