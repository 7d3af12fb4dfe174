"""Computes regression metrics, with bootstrap intervals and paired tests.

Groups of videos that share footage are the independent units, so those are what is resampled.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from clipgist.arrays import Floats, Indices
from clipgist.evaluation.rank_statistics import rankdata

MIN_VIDEOS = 5
# With fewer, even a clean sweep is not significant at 0.05.
MIN_VIDEOS_TO_TEST = 6
RESAMPLES = 2000
_TAU_MARGIN = 1 / 6
METRIC_NAMES = {"r2": "R²", "spearman": "Spearman", "kendall": "tau"}

Metrics = dict[str, Any]


def part_with(metric: str, metrics: Metrics) -> Metrics:
    """Return the part of an evaluation or a comparison that holds a metric. Tau is under `ranking`."""
    return dict(metrics["ranking"]) if metric == "kendall" else metrics


def regression(truth: Floats, predicted: Floats, groups: Indices, seed: int) -> Metrics:
    """Return R², MSE and Spearman's rho over all labels, with 95% intervals.

    `truth`, `predicted` and `groups` each have one value for each label.
    """
    errors = _sums(groups, *_error_terms(truth, predicted))
    ranks = _sums(groups, *_rank_terms(truth, predicted))
    estimates = {
        "r2": _estimate(_r2, errors, seed),
        "mse": _estimate(lambda sums: sums[..., 3] / sums[..., 0], errors, seed),
        "spearman": _estimate(_correlation, ranks, seed),
    }
    return with_intervals(estimates) | {"groups": len(errors), "clips": len(truth)}


def with_intervals(estimates: dict[str, tuple[float, list[float] | None]]) -> Metrics:
    """Turn (value, interval) pairs into the values by name, with the intervals under `intervals`."""
    return {name: value for name, (value, _) in estimates.items()} | {
        "intervals": {name: interval for name, (_, interval) in estimates.items()}
    }


def mean_of_videos(
    values: Sequence[float], seed: int, groups: Indices | None = None
) -> tuple[float, list[float] | None]:
    """Return the mean of a metric over the videos for which it is defined, and its 95% interval.

    Without `groups`, each video is resampled alone.
    """
    per_video = np.array(values, float)
    defined = np.flatnonzero(np.isfinite(per_video))
    numbers = np.unique(defined if groups is None else groups[defined], return_inverse=True)[1]
    totals = _sums(numbers, np.ones(len(defined)), per_video[defined])
    return _estimate(lambda sums: sums[..., 1] / sums[..., 0], totals, seed)


def mean_with_t_interval(
    values: Floats, groups: Indices, *, cross_validated: bool = False
) -> tuple[float, list[float] | None]:
    """Return the mean of the videos' finite values, and Student's 95% interval over their groups.

    A bootstrap's interval is too narrow on a few videos. So is Student's where the values are
    `cross_validated`: each of two videos then helps to predict the other, which can double the variance.
    """
    is_defined = np.isfinite(values)
    if not is_defined.any():
        return np.nan, None
    values = values[is_defined]
    mean = float(values.mean())
    residuals = np.bincount(np.unique(groups[is_defined], return_inverse=True)[1], values - mean)
    count = len(residuals)
    if count < MIN_VIDEOS:
        return mean, None
    variance = (residuals**2).sum() * count / (count - 1) / len(values) ** 2
    if cross_validated:
        variance *= 2
    reach = float(scipy.special.stdtrit(count - 1, 0.975) * np.sqrt(variance))
    return mean, [mean - reach, mean + reach]


def r2(truth: Floats, predicted: Floats) -> float:
    """Return the coefficient of determination, or NaN if the truth is constant."""
    return float(1 - np.mean((truth - predicted) ** 2) / truth.var()) if np.ptp(truth) else np.nan


def paired(truth: Floats, first: Floats, second: Floats, groups: Indices, seed: int) -> Metrics:
    """Return the gain in R² of `first` over `second`, and Wilcoxon's test on each group's mean error."""
    sums = _sums(groups, *_error_terms(truth, first), (truth - second) ** 2)
    gain, interval = _estimate(lambda s: _r2(s) - _r2(s[..., [0, 1, 2, 4]]), sums, seed)
    return {"r2_gain": gain, "interval": interval, **signed_rank((sums[:, 4] - sums[:, 3]) / sums[:, 0])}


def paired_spearman(truth: Floats, first: Floats, second: Floats, groups: Indices, seed: int) -> Metrics:
    """Return the gain in Spearman's rho of `first` over `second`, with its 95% interval."""
    sums = _sums(groups, *_rank_terms(truth, first), *_rank_terms(truth, second))
    gain, interval = _estimate(lambda s: _correlation(s[..., :6]) - _correlation(s[..., 6:]), sums, seed)
    return {"spearman_gain": gain, "interval": interval}


def signed_rank(gains: Floats) -> Metrics:
    """Return the wins, losses and two-sided Wilcoxon p, which is None if the videos are too few."""
    p = None
    if len(gains) >= MIN_VIDEOS_TO_TEST:
        p = float(scipy.stats.wilcoxon(gains).pvalue) if gains.any() else 1.0
    return {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum()), "videos": len(gains), "p": p}


def holm(ps: Sequence[float]) -> list[float]:
    """Return p values adjusted for multiple tests by the Holm-Bonferroni method, in the order given."""
    order = np.argsort(ps)
    adjusted = np.maximum.accumulate(np.sort(ps) * np.arange(len(ps), 0, -1)).clip(max=1)
    return [float(p) for p in adjusted[np.argsort(order)]]


def is_above_zero(interval: Sequence[float] | None) -> bool:
    """Return whether there is an interval and it lies wholly above zero."""
    return interval is not None and interval[0] > 0


def has_signal(metric: str, metrics: Metrics) -> bool:
    """Return whether an evaluation shows, by one metric, that the predictions are better than chance.

    Noise has a negative R², but a tau of 0, whose interval would lie above zero one time in forty.
    So that interval must clear zero by a margin, which makes it about a 99% one.
    """
    interval = part_with(metric, metrics)["intervals"][metric]
    if interval is None:
        return False
    low, high = interval
    return bool(low > (_TAU_MARGIN * (high - low) if metric == "kendall" else 0))


def is_below_zero(interval: Sequence[float] | None) -> bool:
    """Return whether there is an interval and it lies wholly below zero."""
    return interval is not None and interval[1] < 0


def _rank_terms(truth: Floats, predicted: Floats) -> tuple[Floats, ...]:
    a = rankdata(truth) / len(truth)
    b = rankdata(predicted) / len(truth)
    return np.ones_like(a), a, b, a * a, b * b, a * b


def _error_terms(truth: Floats, predicted: Floats) -> tuple[Floats, ...]:
    centred = truth - truth.mean()
    return np.ones_like(truth), centred, centred**2, (truth - predicted) ** 2


def _sums(groups: Indices, *terms: Floats) -> Floats:
    return np.column_stack([np.bincount(groups, term) for term in terms]).astype(float)


def _r2(sums: Floats) -> Floats:
    count, total, squares, errors = np.moveaxis(sums[..., :4], -1, 0)
    spread = squares - total**2 / count
    return np.where(spread > 1e-9 * squares, 1 - errors / spread, np.nan)


def _correlation(sums: Floats) -> Floats:
    count, a, b, aa, bb, ab = np.moveaxis(sums, -1, 0)
    spread = (aa - a * a / count) * (bb - b * b / count)
    return np.where(spread > 1e-12 * count**2, (ab - a * b / count) / np.sqrt(spread), np.nan)


def _estimate(
    statistic: Callable[[Floats], Floats], sums: Floats, seed: int
) -> tuple[float, list[float] | None]:
    """Return a statistic of (groups, terms) sums, and its bootstrap interval if there are enough groups."""
    with np.errstate(all="ignore"):
        value = float(statistic(sums.sum(axis=0)))
        count = len(sums)
        if count < MIN_VIDEOS or not np.isfinite(value):
            return value, None
        resampled = statistic(np.concatenate([times @ sums for times in _resamples(count, seed)]))
    return value, np.nanquantile(resampled, [0.025, 0.975]).tolist()


@lru_cache(maxsize=8)
def _resamples(count: int, seed: int) -> list[NDArray[np.uint8]]:
    """Return how often each group is drawn in each resample, in blocks of (resamples, groups).

    It is cached because a report asks for the same ones often.
    """
    random = np.random.default_rng(seed)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    return np.array_split(np.array([times.astype(np.uint8) for times in draws]), 10)
