"""Weighs the inputs' shares against each other, and chooses among the inputs, on held-out videos."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.derived import CONTEXT
from clipgist.models.cross_fitting import Problem

# To be added, or to be kept, an input must lower the error by this many standard errors.
_TO_ADD = 2
_TO_KEEP = 1
_MIN_VIDEOS_TO_CHOOSE = 3
_LEAST_GAIN = 0.001
_LEAST_NOISE = 0.05


class Term(NamedTuple):
    """Holds the columns that one input adds to a score, and what is believed of their weights beforehand."""

    columns: Floats
    """Clips x columns values, which are 0 for a usual clip."""
    prior: Floats
    bounds: Floats
    """The least and the most weight of each column, as columns x 2."""


class Stack:
    """Blends inputs on the clips outside one held-out fold, or on all if that is None.

    `plain` has each input's term by itself, and `in_context` the term that it has where `context` is chosen.
    With `prior_videos` videos whose labels are mostly noise, the terms' priors count as much as the labels.
    """

    def __init__(
        self,
        problem: Problem,
        held_out: int | None,
        plain: Mapping[str, Term],
        in_context: Mapping[str, Term],
        prior_videos: float,
    ) -> None:
        self._prior_videos = prior_videos
        self._problem = problem
        self._plain = plain
        self._in_context = in_context
        self._folds = [fold for fold in range(len(problem.folds)) if fold != held_out]
        self.train: Mask = np.isin(problem.folds.fold, self._folds)
        self._groups = np.unique(problem.groups[self.train])
        self._losses: dict[frozenset[str], Floats] = {}

    @property
    def can_choose(self) -> bool:
        """Whether there are enough separate videos to choose among inputs."""
        return len(self._groups) >= _MIN_VIDEOS_TO_CHOOSE

    def weights(self, inputs: Collection[str]) -> dict[str, Floats]:
        """Fit the weights of each of these inputs' columns."""
        terms = self._terms(inputs)
        weights = self._solve(self._design(terms), terms, self.train)
        edges = np.cumsum([len(term.prior) for term in terms.values()])
        return dict(zip(terms, np.split(weights, edges)[:-1], strict=True))

    def scores(self, inputs: Collection[str], weights: Mapping[str, Floats]) -> Floats:
        """Return the sum of these inputs' weighted columns, without a bias."""
        return np.asarray(sum(term.columns @ weights[name] for name, term in self._terms(inputs).items()))

    def choose(self, first: Sequence[str], offered: Sequence[str], *, keeps_first: bool) -> set[str]:
        """Begin with the `first` inputs, and add each offered one that clearly helps on held-out videos.

        Unless `keeps_first`, those go again if the others do as well without them.
        """
        chosen = set(first)
        if not offered or not self.can_choose:
            return chosen
        while True:
            singles = [chosen | {name} for name in offered]
            # A pathway may tell nothing until each clip is set beside the rest of its video.
            pairs = [one | {CONTEXT} for one in singles] if CONTEXT in offered else []
            better = self._best(chosen, singles) or self._best(chosen, pairs)
            if not better:
                break
            chosen = better
        rest = chosen - set(first)
        if self._in_context and not rest & self._in_context.keys():
            rest -= {CONTEXT}
        if keeps_first or not rest or self._gain(rest, chosen, _TO_KEEP):
            return chosen
        return rest

    def _terms(self, inputs: Collection[str]) -> dict[str, Term]:
        terms = {**self._plain, **self._in_context} if CONTEXT in inputs else self._plain
        return {name: term for name, term in terms.items() if name in inputs}

    def _best(self, chosen: set[str], options: Sequence[set[str]]) -> set[str] | None:
        gains = [self._gain(chosen, option, _TO_ADD) for option in options]
        return options[int(np.argmax(gains))] if any(gains) else None

    def _gain(self, before: set[str], after: set[str], standard_errors: float) -> float:
        """Return the mean share by which the videos' errors fall, or 0 if that could well be chance."""
        old, new = self._loss(before), self._loss(after)
        gains = 2 * (old - new) / np.maximum(old + new, 1e-300)
        margin = standard_errors * gains.std(ddof=1) / np.sqrt(len(gains))
        return float(gains.mean()) if gains.mean() > max(margin, _LEAST_GAIN) else 0

    def _loss(self, inputs: set[str]) -> Floats:
        """Return each footage group's squared error, by weights that were fitted without its fold."""
        key = frozenset(inputs)
        if key not in self._losses:
            terms = self._terms(inputs)
            design = self._design(terms)
            errors = np.zeros(len(design))
            for fold in self._folds:
                test = self._problem.folds.test(fold)
                weights = self._solve(design, terms, self.train & ~test)
                errors[test] = design[test] @ np.append(weights, -1)
            self._losses[key] = np.asarray(np.bincount(self._problem.groups, errors**2), float)[self._groups]
        return self._losses[key]

    def _design(self, terms: Mapping[str, Term]) -> Floats:
        """Return the terms' columns, a column of ones and the labels."""
        labels = self._problem.labels
        columns = [*(term.columns for term in terms.values()), np.ones(len(labels)), labels]
        return self._problem.levelled(np.column_stack(columns))

    def _solve(self, design: Floats, terms: Mapping[str, Term], train: Mask) -> Floats:
        """Return the weights by bounded least squares, and then the bias."""
        prior = np.concatenate([*(term.prior for term in terms.values()), [0]])
        bounds = np.concatenate([*(term.bounds for term in terms.values()), [[-np.inf, np.inf]]])
        if not train.any():
            return prior
        rows = design[train]
        products = rows.T @ rows
        norms = np.sqrt(products.diagonal()[:-1])
        norms[norms < 1e-100] = 1
        cosines = products[:-1, :-1] / np.outer(norms, norms)
        with_labels = products[-1, :-1] / norms
        # The prior fades as videos are added, and where the terms leave little of the labels unexplained.
        spread = max(products[-1, -1] - with_labels[-1] ** 2, 1e-300)
        fitted = with_labels @ np.linalg.lstsq(cosines, with_labels, rcond=1e-6)[0]
        unexplained = np.clip((products[-1, -1] - fitted) / spread, _LEAST_NOISE, 1)
        strength = unexplained * (self._prior_videos / len(self._groups)) ** 2
        pull = np.append(np.full(len(prior) - 1, strength), 1e-9)
        factor = linalg.cholesky(cosines + np.diag(pull))
        right = linalg.solve_triangular(factor, with_labels + pull * prior * norms, trans="T")
        scale = np.linalg.norm(right) or 1
        return np.asarray(
            scipy.optimize.lsq_linear(factor, right / scale, tuple(bounds.T * norms / scale), "bvls").x
            * scale
            / norms
        )
