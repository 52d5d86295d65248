"""The Viterbi algorithm and the forward algorithm, for many rows at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged

_SCORES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class HmmInference:
    """Inference in an HMM. The values of `rows` are indices into `emissions` (symbols, states)."""

    # (states + 1, states + 1). The extra state stands for a row's start and end.
    transitions: np.ndarray

    def _batches(self, rows: Ragged) -> Iterator[list[np.ndarray]]:
        """Yield, for each batch of rows, their indices into `rows.values` at each time step.

        Rows are sorted longest first, so those that are still running are always a prefix.
        """
        order, size = np.argsort(-rows.lengths), _SCORES_AT_ONCE // self.transitions.size + 1
        for at in range(0, np.count_nonzero(rows.lengths), size):
            starts = rows.offsets[order[at : at + size]]
            lengths = rows.offsets[order[at : at + size] + 1] - starts
            yield [starts[lengths > time] + time for time in range(lengths[0])]

    def viterbi(self, rows: Ragged, emissions: np.ndarray) -> Ragged:
        """Return each row's likeliest sequence of states."""
        log_transitions, log_emissions = np.log(self.transitions), np.log(emissions)
        states = np.empty(len(rows.values), np.int32)
        state_type = np.min_scalar_type(len(self.transitions))
        for steps in self._batches(rows):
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

    def probabilities(self, rows: Ragged, emissions: np.ndarray) -> np.ndarray:
        """Return each symbol's probability given those before it, and after each row its end's."""
        framed = rows.framed(last=-1)
        # A row's end is one more symbol, which only the extra state emits.
        emissions = np.pad(emissions, (0, 1))
        emissions[-1, -1] = 1
        probabilities = np.empty(len(framed.values))
        for steps in self._batches(framed):
            belief = np.tile(emissions[-1], (len(steps[0]), 1))
            for indices in steps:
                belief = belief[: len(indices)] @ self.transitions
                belief *= emissions[framed.values[indices]]
                probabilities[indices] = total = belief.sum(axis=1)
                belief /= total[:, None]
        return probabilities
