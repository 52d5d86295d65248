import numpy as np
import pytest
import torch

from seqcore.base.batch_function import numbers_for_rows
from seqcore.base.errors import InputError

TEXTS = [["a", "bb", "", "dddd", ""]]


def call(function):
    return numbers_for_rows(function, TEXTS, "mine", lambda row: f"f.txt:{row + 1}")


@pytest.mark.parametrize("wrap", [list, tuple, iter, np.array, torch.tensor])
def test_any_sequence_of_numbers_will_do(wrap):
    assert call(lambda texts: wrap(list(map(len, texts)))).tolist() == [1, 2, 0, 4, 0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: [1 / len(each) for each in x], "f.txt:3: mine failed: ZeroDivisionError"),
        (lambda x: (1 / len(each) for each in x), "f.txt:3: mine failed: ZeroDivisionError"),
        (lambda x: [1 / (len(x) - 5)] * len(x), "f.txt:1: mine failed on the 5 rows from here"),
        (lambda x: [len(each) or np.nan for each in x], "f.txt:3: mine returned NaN"),
        (lambda x: [len(each) or None for each in x], "f.txt:3: mine returned NaN"),
        (lambda x: [0, -np.inf, 0, 0, 0], "f.txt:2: mine returned infinity"),
        (lambda x: [1, 2], r"f.txt:1: mine returned 2 value\(s\) for the 5 row"),
        (lambda x: np.ones((5, 2)), "returned 5 × 2 value"),
        (lambda x: x[9], r"IndexError: .* \(at line \d+ of test_batch_function.py\)"),
        (lambda: 0, "It must take a list of texts"),
        (lambda x: 0.5, "f.txt:1: mine returned 0.5"),
        (lambda x: None, "f.txt:1: mine returned None"),
        (lambda x: ["1"] * 5, r"mine returned \['1'"),
        (lambda x: dict(enumerate(x)), r"mine returned \{0"),
        (lambda x: __import__("sys").exit("no"), "f.txt:1: mine failed: SystemExit: no"),
    ],
)
def test_a_fault_is_named_with_its_row(function, message):
    with pytest.raises(InputError, match=message):
        call(function)
