"""Fits ridge to one input at a time, so that every clip gets shares from fits that never saw its video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clipgist.arrays import Floats, Indices, Mask
from clipgist.evaluation.folds import Folds
from clipgist.evaluation.rank_statistics import rankdata
from clipgist.evaluation.timeline import Timeline
from clipgist.models.solver import PENALTIES, Fit, RidgeSolver, lowest_error_penalty

_ROWS_AT_ONCE = 4096


class CrossFit(NamedTuple):
    """Holds an input's share of each clip's score. A share is 0 on average, and NaN for a blank clip."""

    shares: dict[int | None, Floats]
    """By the fold that is held out, whose labels no share has seen. No share has seen its own fold's."""
    final: Floats
    """The shares by the fit to all the folds, whose weights and penalty follow."""
    weights: Floats
    penalty: float | None
    usual: float
    """The mean of the features times the weights, which is taken off every share."""


@dataclass(frozen=True)
class Problem:
    """Holds all the stored clips of some videos, since those without a label still give others context."""

    timeline: Timeline
    labels: Floats
    """Each clip's label, or 0 where it may not be learnt from."""
    groups: Indices
    """The footage group of each clip that has a label."""
    folds: Folds
    """A clip that may not be learnt from is in no fold."""
    scored_with: Indices
    """The fold whose fits give each clip its shares. For most it is their own."""
    held_out: Sequence[int]
    """The folds that are each held out in turn, to measure the whole of training."""
    ranks_moments: bool
    """Whether the labels are curves, of videos that have enough clips to be ranked."""
    alpha: float | None

    @property
    def learnt(self) -> Mask:
        """Which clips may be learnt from."""
        return self.folds.fold >= 0

    def ranked(self) -> Self:
        """Return the problem with each label's rank in its video, from -0.5 to 0.5, in place of its value."""
        rows = np.flatnonzero(self.learnt)
        ranks = np.zeros(len(self.labels))
        for video in np.split(rows, np.flatnonzero(np.diff(self.timeline.videos[rows])) + 1):
            ranks[video] = (rankdata(self.labels[video]) - 0.5) / len(video) - 0.5
        return replace(self, labels=ranks)

    def levels(self, values: NDArray[np.floating]) -> Floats:
        """Return what to take off each video's rows of clips x columns, so that its mean counts as one clip.

        What sets one video's level apart from another's would otherwise drown what ranks its moments.
        """
        videos = self.timeline.videos
        return np.asarray(
            self._level_matrix @ values if self.ranks_moments else np.zeros((videos[-1] + 1, values.shape[1]))
        )

    def levelled(self, values: Floats) -> Floats:
        """Return clips x columns values less their video's `levels`."""
        return np.asarray(values - self.levels(values)[self.timeline.videos])

    @cached_property
    def _level_matrix(self) -> sparse.csr_array:
        rows = np.flatnonzero(self.learnt)
        videos = self.timeline.videos[rows]
        counts = np.bincount(videos)[videos]
        weights = ((1 - counts**-0.5) / counts).astype(np.float32)
        return sparse.csr_array((weights, (videos, rows)), (self.timeline.videos[-1] + 1, len(self.labels)))

    def cross_fit(self, matrix: NDArray[np.floating]) -> CrossFit:
        """Fit to a clips x dimensions matrix, which is overwritten, and has NaN for a blank clip."""
        is_blank = np.isnan(matrix[:, 0])
        matrix[is_blank] = 0
        is_counted = self.learnt & ~is_blank
        mean = matrix.sum(axis=0, dtype=float, where=is_counted[:, None]) / max(is_counted.sum(), 1)
        matrix -= mean.astype(matrix.dtype)
        matrix[is_blank] = 0
        levels = self.levels(matrix).astype(matrix.dtype)
        videos = self.timeline.videos
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            matrix[start : start + _ROWS_AT_ONCE] -= levels[videos[start : start + _ROWS_AT_ONCE]]
        target = self.levelled(self.labels[:, None])[:, 0]
        solver = RidgeSolver([matrix], target, self.folds)
        penalties = [self.alpha] if self.alpha else PENALTIES

        @cache
        def fit_without(folds: frozenset[int]) -> Fit:
            train = self.folds.train(*folds) & self.learnt
            if not train.any():
                return Fit(np.zeros((len(mean), len(penalties))), np.zeros(len(penalties)))
            return solver.fit(train, penalties, scaled=not self.alpha)

        def shares(weights: Floats, rows: Mask | slice) -> Floats:
            values = matrix[rows] @ weights.astype(matrix.dtype) + (levels @ weights)[videos[rows]]
            return np.where(is_blank[rows], np.nan, values)

        by_held_out = {}
        for outer in (*self.held_out, None):
            fits = [
                fit_without(frozenset([fold] if outer is None else [fold, outer]))
                for fold in range(len(self.folds))
            ]
            errors = np.sum([solver.mse(fit, fold) for fold, fit in enumerate(fits) if fold != outer], axis=0)
            penalty = self.alpha or lowest_error_penalty(errors)
            by_held_out[outer] = np.zeros(len(matrix))
            for fold, fit in enumerate(fits):
                rows = self.scored_with == fold
                by_held_out[outer][rows] = shares(fit.weights[:, penalties.index(penalty)], rows)
        weights = solver.fit(self.learnt, [penalty], scaled=not self.alpha).weights[:, 0]
        return CrossFit(by_held_out, shares(weights, slice(None)), weights, penalty, float(mean @ weights))
