"""Bootstrap confidence intervals for scores, and paired significance tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.metrics.sums import Sums
from seqcore.metrics.table import metric_named, metrics_of

SUMS_TYPE = pa.map_(pa.string(), pa.float64())
_RESAMPLES, _TRIALS, _SEED = 1000, 10_000, 12345  # sacreBLEU's defaults.
_MAX_GROUPS = 5000  # In a set with more rows, neighbouring rows are drawn as a group.
_MAX_STATISTICS = 2000  # With more, the counts of each label are left out, and so is macro F1.
_DRAWS_AT_ONCE = 500
_TIE = 1e-9


@dataclass(frozen=True)
class RowSums:
    """The statistics of a set's rows as a matrix, from which samples are drawn."""

    names: list[str]
    values: np.ndarray  # (groups of rows, names)

    @classmethod
    def of(cls, rows: Sequence[Sums] | pa.Array) -> "RowSums":
        maps = rows if isinstance(rows, pa.Array) else pa.array(rows, SUMS_TYPE)
        offsets, count = maps.offsets.to_numpy(), min(len(maps), _MAX_GROUPS)
        keys, items = (each[offsets[0] : offsets[-1]] for each in (maps.keys, maps.items))
        groups = np.repeat(np.arange(len(maps)) * count // max(len(maps), 1), np.diff(offsets))
        if pc.count_distinct(keys).as_py() > _MAX_STATISTICS:
            is_kept = pc.invert(pc.match_substring(keys, "/")).to_numpy(zero_copy_only=False)
            keys, items, groups = keys.filter(is_kept), items.filter(is_kept), groups[is_kept]
        names = pc.dictionary_encode(keys)
        values = np.zeros((count, len(names.dictionary)))
        np.add.at(values, (groups, names.indices.to_numpy()), items.to_numpy())
        return cls(names.dictionary.to_pylist(), values)

    @property
    def finite_metrics(self) -> list[str]:
        """The names of the metrics that have a finite value for the whole set."""
        metrics = metrics_of(dict(zip(self.names, self.values.sum(0).tolist(), strict=True)))
        return [name for name, value in metrics.items() if np.isfinite(value)]

    def score(self, totals: np.ndarray, metrics: Sequence[str]) -> np.ndarray:
        """Turn (draws, names) into (draws, metrics), with NaN where a draw lacks a metric."""
        draws = (dict(zip(self.names, draw, strict=True)) for draw in totals.tolist())
        formulas = [metric_named(name).value for name in metrics]
        return np.array([[value(sums) for value in formulas] for sums in draws], float)

    def with_columns(self, names: list[str]) -> "RowSums":
        """Return the rows with the columns `names`, a superset of their own, filled with zeros."""
        places = {name: place for place, name in enumerate(names)}
        values = np.zeros((len(self.values), len(names)))
        values[:, [places[name] for name in self.names]] = self.values
        return RowSums(names, values)


def _resamples(groups: int) -> Iterator[np.ndarray]:
    """Yield how often each group is drawn, as (draws, groups)."""
    drawn = np.random.default_rng(_SEED).choice(groups, (_RESAMPLES, groups))
    for batch in np.split(drawn, _RESAMPLES // _DRAWS_AT_ONCE):
        yield np.array([np.bincount(draw, minlength=groups) for draw in batch], float)


def _bootstrap(rows: RowSums, metrics: Sequence[str]) -> np.ndarray:
    """Return the metrics of each resample, as (draws, metrics)."""
    batches = _resamples(len(rows.values))
    return np.concatenate([rows.score(counts @ rows.values, metrics) for counts in batches])


def _central_95(values: np.ndarray) -> tuple[float, float] | None:
    """Return the range of the middle 95% of the finite values."""
    if not len(ranked := np.sort(values[np.isfinite(values)])):
        return None
    return float(ranked[len(ranked) // 40]), float(ranked[-1 - len(ranked) // 40])


@np.errstate(invalid="ignore")  # A model may give a row a probability of zero.
def intervals(rows: RowSums) -> dict[str, tuple[float, float]]:
    """Return each metric's 95% confidence interval, by the bootstrap."""
    if not (metrics := rows.finite_metrics):
        return {}
    ranges = zip(metrics, map(_central_95, _bootstrap(rows, metrics).T), strict=True)
    return {name: interval for name, interval in ranges if interval}


@dataclass(frozen=True)
class Significance:
    interval: tuple[float, float] | None  # The 95% confidence interval of the change.
    p_value: float  # Two-sided.


@dataclass(frozen=True)
class Draws:
    """The changes in some metrics from one system to another: the real ones, and random ones."""

    metrics: Sequence[str]
    real: np.ndarray  # (metrics,)
    swapped: np.ndarray  # (trials, metrics), with the outputs of a random half of the rows swapped.
    resampled: np.ndarray  # (resamples, metrics)

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, old: RowSums, new: RowSums, metrics: Sequence[str]) -> "Draws":
        """A metric that is not finite for both systems is left out."""
        finite = set(old.finite_metrics) & set(new.finite_metrics)
        if not (metrics := [name for name in metrics if name in finite]):
            return cls([], np.empty(0), np.empty((_TRIALS, 0)), np.empty((_RESAMPLES, 0)))
        names = sorted({*old.names, *new.names})
        old, new = old.with_columns(names), new.with_columns(names)
        old_total, new_total, gaps = old.values.sum(0), new.values.sum(0), new.values - old.values
        before, after = old.score(np.array([old_total, new_total]), metrics)
        random, trials = np.random.default_rng(_SEED), []
        for _ in range(_TRIALS // _DRAWS_AT_ONCE):
            moved = random.integers(2, size=(_DRAWS_AT_ONCE, len(gaps))).astype(float) @ gaps
            trials.append(
                old.score(old_total + moved, metrics) - new.score(new_total - moved, metrics)
            )
        resampled = _bootstrap(new, metrics) - _bootstrap(old, metrics)
        return cls(metrics, after - before, np.concatenate(trials), resampled)

    @classmethod
    def of_mean(cls, directions: Sequence["Draws"]) -> "Draws":
        """Return the draws for the directions' mean.

        Sets of one size get the same draws, which suits those that translate the same sentences.
        """
        metrics = [x for x in directions[0].metrics if all(x in d.metrics for d in directions)]
        columns = [[each.metrics.index(name) for name in metrics] for each in directions]
        by_direction = (
            (each.real[own], each.swapped[:, own], each.resampled[:, own])
            for each, own in zip(directions, columns, strict=True)
        )
        return cls(metrics, *(np.mean(each, axis=0) for each in zip(*by_direction, strict=True)))

    @np.errstate(invalid="ignore")
    def test(self) -> dict[str, Significance]:
        """Test the changes by approximate randomisation (Riezler and Maxwell 2005).

        The p-value is the share of trials that show at least the real difference, so equal systems
        get 1.
        """
        as_large = np.sum(~(abs(self.swapped) < abs(self.real) - _TIE), axis=0)
        return {
            name: Significance(_central_95(changes), float(count + 1) / (_TRIALS + 1))
            for name, changes, count in zip(self.metrics, self.resampled.T, as_large, strict=True)
        }
