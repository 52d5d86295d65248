import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.ragged import Ragged

lists = st.lists(st.lists(st.integers(0, 3), max_size=5), max_size=6)


@given(lists, st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=4, max_size=4))
def test_operations_match_their_list_versions(rows, table):
    ragged = Ragged.from_lists(rows)
    backwards = np.arange(len(rows))[::-1]
    assert ragged.take(backwards).to_lists() == rows[::-1]
    assert ragged.framed(7, 8).to_lists() == [[7, *row, 8] for row in rows]
    assert ragged.framed(last=8).to_lists() == [[*row, 8] for row in rows]
    assert ragged.without_first().to_lists() == [row[1:] for row in rows]
    assert ragged.truncated(2).to_lists() == [row[:2] for row in rows]
    assert ragged.rows_of_values().tolist() == [at for at, row in enumerate(rows) for _ in row]
    odd = [[value for value in row if value % 2] for row in rows]
    assert ragged.values_where(ragged.values % 2 == 1).to_lists() == odd
    assert ragged.sums().tolist() == [sum(row) for row in rows]
    expanded = [[part for value in row for part in table[value]] for row in rows]
    assert ragged.expand(Ragged.from_lists(table)).to_lists() == expanded
    longest = max(map(len, rows), default=0)
    assert ragged.padded(9).tolist() == [row + [9] * (longest - len(row)) for row in rows]
