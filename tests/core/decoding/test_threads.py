import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock

import pytest
import torch

import tiny
from seqcore.base.ragged import Ragged
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.search import search_rows
from seqcore.decoding.threads import map_in_threads
from seqcore.tokenizers.special_tokens import EOS

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_batches_side_by_side_give_what_one_thread_gives():
    model = tiny.model(9)
    rows = Ragged.from_lists([[4 + (n * i) % 5 for i in range(1 + n % 4)] for n in range(11)])
    found = []
    for threads in (4, 1):
        torch.set_num_threads(threads)
        searched = search_rows(model, rows, DecodeConfig(), CPU, batch_size=2)
        found.append([best.tokens for [best] in searched])
    assert found[0] == found[1]
    assert len(set(map(tuple, found[0]))) > 1


def test_a_thread_that_starts_during_a_search_keeps_the_whole_number_of_threads():
    def own_and_new(_):
        with ThreadPoolExecutor() as other:
            return torch.get_num_threads(), other.submit(torch.get_num_threads).result()

    assert map_in_threads(own_and_new, [0, 1], CPU, Event()) == [(2, 4), (2, 4)]
    assert torch.get_num_threads() == 4


def test_ctrl_c_ends_the_batches_that_are_running():
    model, steps, once = tiny.model(9), [], Lock()

    class Endless:
        start = model.start

        def advance(self, state, tokens):
            steps.append(1)
            if len(steps) > 4 and once.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
            log_probs, state = model.advance(state, tokens)
            log_probs[:, EOS] = -1e9
            return log_probs, state

    config = DecodeConfig(beam=1, max_length_extra=500)
    with pytest.raises(KeyboardInterrupt):
        search_rows(Endless(), Ragged.from_lists([[4], [5]]), config, CPU, batch_size=1)
    assert len(steps) < 500
