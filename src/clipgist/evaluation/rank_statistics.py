"""Computes ranks and rank correlations as `scipy.stats` does, whose import takes longer than a `predict`."""

from typing import Literal

import numpy as np

from clipgist.arrays import Floats, Indices


def rankdata(values: Floats, ties: Literal["average", "min", "max"] = "average") -> Floats:
    """Return each value's rank, counted from 1. `ties` says which of their ranks equal values get.

    If any value is NaN, so is every rank.
    """
    if np.isnan(values).any():
        return np.full(len(values), np.nan)
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    highest = np.cumsum(counts, dtype=float)
    lowest = highest - counts + 1
    ranks = {"min": lowest, "max": highest, "average": (lowest + highest) / 2}[ties]
    return np.asarray(ranks[levels], np.float64)


def spearman(first: Floats, second: Floats) -> float:
    """Return Spearman's rank correlation, or NaN if either side is constant or has a NaN."""
    if not _both_vary(first, second):
        return np.nan
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def kendall(first: Floats, second: Floats) -> float:
    """Return Kendall's tau-b, or NaN if either side is constant or has a NaN."""
    if not _both_vary(first, second):
        return np.nan
    x, y = (np.unique(values, return_inverse=True)[1] for values in (first, second))
    pairs = len(x) * (len(x) - 1) // 2
    untied_in_x = pairs - _tied_pairs(x)
    untied_in_y = pairs - _tied_pairs(y)
    untied_in_both = untied_in_x + untied_in_y - pairs + _tied_pairs(x * len(x) + y)
    discordant = _inversions(y[np.lexsort((y, x))])
    tau = (untied_in_both - 2 * discordant) / np.sqrt(float(untied_in_x * untied_in_y))
    return float(np.clip(tau, -1, 1))


def _both_vary(first: Floats, second: Floats) -> bool:
    return bool(np.ptp(first) > 0 and np.ptp(second) > 0)


def _tied_pairs(levels: Indices) -> int:
    counts = np.unique(levels, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())


def _inversions(levels: Indices) -> int:
    """Count the pairs whose earlier value is the greater, each at the highest bit in which the two differ."""
    count = 0
    for bit in reversed(range(int(levels.max()).bit_length())):
        levels = levels[np.argsort(levels >> bit + 1, kind="stable")]
        higher_bits = levels >> bit + 1
        is_set = levels >> bit & 1
        set_before = np.cumsum(is_set) - is_set
        set_before -= set_before[np.searchsorted(higher_bits, higher_bits)]
        count += int(set_before[is_set == 0].sum())
    return count
