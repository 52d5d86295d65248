"""The Viterbi algorithm and the forward algorithm, for many rows at once.

transitions: (states + 1, states + 1), where the extra state stands for a row's start and end.
emissions: (symbols, states). The values of `rows` are symbols.
"""

from collections.abc import Iterator

import numpy as np

from seqcore.base.ragged import Ragged

_SCORES_AT_ONCE = 1 << 21


def _batches(transitions: np.ndarray, rows: Ragged) -> Iterator[list[np.ndarray]]:
    """Yield, for each batch of rows, their indices into `rows.values` at each time step.

    Rows are sorted longest first, so those that are still running are always a prefix.
    """
    order, size = np.argsort(-rows.lengths), _SCORES_AT_ONCE // transitions.size + 1
    for at in range(0, np.count_nonzero(rows.lengths), size):
        starts = rows.offsets[order[at : at + size]]
        lengths = rows.offsets[order[at : at + size] + 1] - starts
        yield [starts[lengths > time] + time for time in range(lengths[0])]


def viterbi(transitions: np.ndarray, rows: Ragged, emissions: np.ndarray) -> Ragged:
    """Return each row's likeliest sequence of states."""
    log_transitions, log_emissions = np.log(transitions), np.log(emissions)
    states = np.empty(len(rows.values), np.int32)
    state_type = np.min_scalar_type(len(transitions))
    for steps in _batches(transitions, rows):
        best, backpointers = log_transitions[-1, :-1] + log_emissions[rows.values[steps[0]]], []
        for indices in steps[1:]:
            paths = best[: len(indices), None, :] + log_transitions[:-1, :-1].T
            backpointers.append(paths.argmax(axis=2).astype(state_type))
            best[: len(indices)] = paths.max(axis=2) + log_emissions[rows.values[indices]]
        last = (best + log_transitions[:-1, -1]).argmax(axis=1)
        for indices, pointers in zip(steps[:0:-1], backpointers[::-1], strict=True):
            states[indices] = alive = last[: len(indices)]
            last[: len(indices)] = pointers[np.arange(len(indices)), alive]
        states[steps[0]] = last
    return rows.with_values(states)


def probabilities(transitions: np.ndarray, rows: Ragged, emissions: np.ndarray) -> np.ndarray:
    """Return each symbol's probability given those before it, and after each row its end's."""
    framed = rows.framed(last=-1)
    # A row's end is one more symbol, which only the extra state emits.
    emissions = np.pad(emissions, (0, 1))
    emissions[-1, -1] = 1
    probabilities = np.empty(len(framed.values))
    for steps in _batches(transitions, framed):
        belief = np.tile(emissions[-1], (len(steps[0]), 1))
        for indices in steps:
            belief = belief[: len(indices)] @ transitions
            belief *= emissions[framed.values[indices]]
            probabilities[indices] = total = belief.sum(axis=1)
            belief /= total[:, None]
    return probabilities
