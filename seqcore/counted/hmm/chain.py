"""Viterbi's and the forward algorithm, for many rows at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged

_SCORES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Chain:
    """In both methods, `rows` holds indexes into `emissions`, which is (symbols, states)."""

    transitions: np.ndarray  # (states + 1, states + 1), where the last stands for a row's ends.

    def _batches(self, rows: Ragged) -> Iterator[list[np.ndarray]]:
        """Yield the places of rows at each time step. The longest come first, and so end last."""
        order, size = np.argsort(-rows.lengths), _SCORES_AT_ONCE // self.transitions.size + 1
        for at in range(0, np.count_nonzero(rows.lengths), size):
            starts = rows.offsets[order[at : at + size]]
            lengths = rows.offsets[order[at : at + size] + 1] - starts
            yield [starts[lengths > time] + time for time in range(lengths[0])]

    def best_states(self, rows: Ragged, emissions: np.ndarray) -> Ragged:
        moves, emitted = np.log(self.transitions), np.log(emissions)
        states = np.empty(len(rows.values), np.int32)
        for steps in self._batches(rows):
            best, came_from = moves[-1, :-1] + emitted[rows.values[steps[0]]], []
            for places in steps[1:]:
                paths = best[: len(places), None, :] + moves[:-1, :-1].T
                came_from.append(paths.argmax(axis=2).astype(np.min_scalar_type(len(moves))))
                best[: len(places)] = paths.max(axis=2) + emitted[rows.values[places]]
            last = (best + moves[:-1, -1]).argmax(axis=1)
            for places, pointers in zip(steps[:0:-1], came_from[::-1], strict=True):
                states[places] = alive = last[: len(places)]
                last[: len(places)] = pointers[np.arange(len(places)), alive]
            states[steps[0]] = last
        return rows.with_values(states)

    def probabilities(self, rows: Ragged, emissions: np.ndarray) -> np.ndarray:
        """Return each symbol's probability after those before it, and after each row its end's."""
        framed = rows.framed(last=-1)
        # The end is one more symbol, which only the last state emits.
        emissions = np.pad(emissions, (0, 1))
        emissions[-1, -1] = 1
        found = np.empty(len(framed.values))
        for steps in self._batches(framed):
            belief = np.tile(emissions[-1], (len(steps[0]), 1))
            for places in steps:
                belief = belief[: len(places)] @ self.transitions * emissions[framed.values[places]]
                found[places] = total = belief.sum(axis=1)
                belief /= total[:, None]
        return found
