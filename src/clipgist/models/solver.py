"""Solves ridge regression for many training sets and penalties over the same clips.

A fit needs only the products of the features with each other, and those add up over clips. So each fold's
are worked out once, and every training set and penalty after that costs one Cholesky factorisation.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import blas

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.folds import Folds
from clipgist.evaluation.splits import HELD_OUT, VALIDATION, Split
from clipgist.labels.annotation import TRAIN

PENALTIES = tuple(10.0**power for power in range(-3, 8))
PAPER_ALPHA = 1.0
_ROWS_AT_ONCE = 1024

Pathways = Sequence[NDArray[np.floating]]
"""A clips x dimensions matrix for each pathway."""


class Fit(NamedTuple):
    """Holds (features, penalties) weights and (penalties,) biases, for the features as they were given."""

    weights: Floats
    bias: Floats


class RidgeSolver:
    """Fits ridge to any subset of the clips. `pathways` are matrices with a row for each clip.

    Where a fit is `scaled`, each pathway is first divided by the root of its total variance in the training
    set. Pathways then weigh alike, and a feature that barely varied in training is not blown up.
    """

    def __init__(self, pathways: Pathways, target: Floats, folds: Folds) -> None:
        self._pathways = pathways
        self._target = target
        self._folds = folds
        self._edges = np.cumsum([0, *(pathway.shape[1] for pathway in pathways)])
        self._size = int(self._edges[-1])
        # Taken off only to keep the sums exact. Each fit centres on its own training set.
        self._shift = np.concatenate(
            [*(p[:_ROWS_AT_ONCE].mean(axis=0) for p in pathways), [target.mean(), 0]]
        )
        self._fold_products: dict[int, Floats] = {}

    def fit(self, train: Mask, penalties: Sequence[float], *, scaled: bool) -> Fit:
        """Fit to the `train` clips once for each penalty."""
        solve = self._solve_by_clips if train.sum() < self._size else self._solve_by_features
        weights, mean = solve(train, penalties, scaled)
        mean += self._shift[:-1]
        return Fit(weights, mean[-1] - (mean[:-1, None] * weights).sum(axis=0))

    def predict(self, fit: Fit, test: Mask) -> Floats:
        """Return the predictions for the `test` clips, as (clips, penalties)."""
        bias = fit.bias + (self._shift[:-2, None] * fit.weights).sum(axis=0)
        weights = np.vstack([fit.weights, np.zeros_like(bias), bias])
        return np.concatenate([_matmul(rows, weights) for rows in self._chunks(test)])

    def held_out(self, penalties: Sequence[float], *, scaled: bool) -> Floats:
        """Return each clip's prediction by a fit that left its fold out, with one penalty for each fold."""
        predicted = np.empty(len(self._target))
        for fold, penalty in enumerate(penalties):
            test = self._folds.test(fold)
            fit = self.fit(self._folds.train(fold), [penalty], scaled=scaled)
            predicted[test] = self.predict(fit, test)[:, 0]
        return predicted

    def nested_penalties(self) -> list[float]:
        """Return, for each fold, the penalty that does best when the other folds are held out in turn."""
        folds = self._folds
        errors = np.zeros((len(folds), len(PENALTIES)))
        for one, other in combinations(range(len(folds)), 2):
            if (train := folds.train(one, other)).any():
                fit = self.fit(train, PENALTIES, scaled=True)
                errors[one] += self.mse(fit, other)
                errors[other] += self.mse(fit, one)
        return [lowest_error_penalty(row) for row in errors]

    def best_penalty(self) -> float:
        """Return the penalty with the least cross-validated error, for a fit on all the clips."""
        errors = np.zeros(len(PENALTIES))
        for fold in range(len(self._folds)):
            if (train := self._folds.train(fold)).any():
                errors += self.mse(self.fit(train, PENALTIES, scaled=True), fold)
        return lowest_error_penalty(errors)

    def mse(self, fit: Fit, fold: int) -> Floats:
        """Return a fit's mean squared error on a fold, for each of its penalties."""
        test = self._folds.test(fold)
        return np.asarray(((self.predict(fit, test) - self._target[test, None]) ** 2).mean(axis=0))

    def _chunks(self, chosen: Mask) -> Iterator[Floats]:
        """Yield blocks of the chosen rows: the features, the target and a one, less the shift."""
        indices = np.flatnonzero(chosen)
        for start in range(0, len(indices), _ROWS_AT_ONCE):
            chunk = indices[start : start + _ROWS_AT_ONCE]
            rows = np.empty((len(chunk), self._size + 2))
            for pathway, (left, right) in zip(self._pathways, pairwise(self._edges), strict=True):
                np.subtract(pathway[chunk], self._shift[left:right], out=rows[:, left:right])
            rows[:, -2] = self._target[chunk] - self._shift[-2]
            rows[:, -1] = 1
            yield rows

    def _products(self, chosen: Mask) -> Floats:
        """Return the Gram matrix of the chosen rows. Only the lower triangle is filled, or ever read."""
        total = np.zeros((self._size + 2, self._size + 2))
        for rows in self._chunks(chosen):
            blas.dsyrk(1, rows.T, 1, total.T, overwrite_c=True)
        return total

    def _solve_by_features(
        self, train: Mask, penalties: Sequence[float], scaled: bool
    ) -> tuple[Floats, Floats]:
        whole = [fold for fold in range(len(self._folds)) if train[self._folds.test(fold)].all()]
        products = self._products(train & ~np.isin(self._folds.fold, whole))
        for fold in whole:
            if fold not in self._fold_products:
                self._fold_products[fold] = self._products(self._folds.test(fold))
            products += self._fold_products[fold]
        count = products[-1, -1]
        mean = products[-1, :-1] / count
        centred = products[:-1, :-1] - np.outer(mean * count, mean)
        divisors = self._divisors(centred.diagonal()[:-1] / count, scaled)
        return _solve(centred[:-1, :-1], centred[-1, :-1], [p * divisors for p in penalties]), mean

    def _solve_by_clips(self, train: Mask, penalties: Sequence[float], scaled: bool) -> tuple[Floats, Floats]:
        """Solve the dual system, which is smaller where there are fewer clips than features."""
        rows = np.concatenate(list(self._chunks(train)))[:, :-1]
        rows -= (mean := rows.mean(axis=0))
        roots = np.sqrt(self._divisors(np.einsum("ij,ij->j", rows, rows)[:-1] / len(rows), scaled))
        features = rows[:, :-1] / roots
        duals = _solve(blas.dsyrk(1, features.T, trans=True).T, rows[:, -1], penalties)
        return _matmul(duals.T, features).T / roots[:, None], mean

    def _divisors(self, variances: Floats, scaled: bool) -> Floats:
        """Return the square of what each feature is divided by."""
        totals = np.add.reduceat(variances, self._edges[:-1])
        return np.repeat(np.where(scaled & (totals > 1e-20), totals, 1), np.diff(self._edges))


class SplitFit(NamedTuple):
    """Holds a fit to a split's training clips, its penalty, and its predictions for the held-out clips."""

    fit: Fit
    penalty: float
    predicted: Floats


def fit_on_split(split: Split, pathways: Pathways, labels: Floats, alpha: float | None = None) -> SplitFit:
    """Fit to the training clips, at `alpha` or else at the penalty that does best on the validation clips."""
    solver = RidgeSolver(pathways, labels, Folds((~split[TRAIN]).astype(np.intp), np.array([split[TRAIN]])))
    penalties = [alpha] if alpha else PENALTIES[::-1]
    fits = solver.fit(split[TRAIN], penalties, scaled=alpha is None)
    errors = solver.predict(fits, split[VALIDATION]) - labels[split[VALIDATION], None]
    best = int((errors**2).mean(axis=0).argmin())
    fit = Fit(fits.weights[:, [best]], fits.bias[[best]])
    return SplitFit(fit, penalties[best], solver.predict(fit, split[HELD_OUT])[:, 0])


def predict_held_out(solver: RidgeSolver, fold_count: int, alpha: float | None) -> tuple[Floats, list[float]]:
    """Return each clip's cross-validated prediction, and each fold's penalty.

    The penalty is `alpha`, or else it is tuned within the fold's training clips.
    """
    penalties = solver.nested_penalties() if alpha is None else [alpha] * fold_count
    return solver.held_out(penalties, scaled=alpha is None), penalties


def pathway_scaled(pathways: Pathways, train: Mask) -> NDArray[np.float32]:
    """Return the pathways side by side, centred and scaled on the training clips as a `scaled` fit does."""
    centred = (pathway - pathway[train].mean(axis=0, dtype=float) for pathway in pathways)
    scaled = [matrix / (np.sqrt(matrix[train].var(axis=0).sum()) or 1) for matrix in centred]
    return np.hstack(scaled, dtype=np.float32)


def _matmul(left: Floats, right: Floats) -> Floats:
    """Multiply matrices with SciPy's BLAS, which all the rest of the solver uses.

    NumPy has a separate BLAS, and their idle threads slow each other.
    """
    return np.asarray(blas.dgemm(1, right.T, left.T).T)


def _solve(products: Floats, right: Floats, ridges: Sequence[float | Floats]) -> Floats:
    solutions = []
    system = np.empty(products.shape)
    floor = 1e-11 * products.diagonal().clip(0)  # Rounding must not make the system indefinite.
    for ridge in ridges:
        system[:] = products
        system.flat[:: len(system) + 1] += np.maximum(ridge, floor)
        factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        solutions.append(linalg.cho_solve(factor, right, check_finite=False))
    return np.column_stack(solutions)


def lowest_error_penalty(errors: Floats) -> float:
    """Return the penalty with the least error, and among equals the strongest."""
    return PENALTIES[len(errors) - 1 - int(errors[::-1].argmin())]
