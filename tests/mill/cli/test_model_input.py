import os
import sys

from seqmill.cli import model_input


def test_a_bulk_writers_pieces_make_one_batch_and_a_single_line_waits_for_nothing(monkeypatch):
    read_end, write_end = os.pipe()
    later, is_more_coming = [b"b\n" * 1000, b"last"], model_input._is_more_coming

    def write_more():
        os.write(write_end, later.pop(0)) if later else os.close(write_end)
        return is_more_coming()

    monkeypatch.setattr(model_input, "_is_more_coming", write_more)
    with os.fdopen(read_end) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = model_input.stdin_batches()
        os.write(write_end, b"typed\n")
        assert next(batches) == (range(1, 2), ["typed"])
        os.write(write_end, b"a\n" * 2048)
        assert [lines for _, lines in batches] == [["a"] * 2048 + ["b"] * 1000, ["last"]]
