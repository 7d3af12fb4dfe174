"""The tuned ridge in plain scikit-learn: the reference for our figures, and the baseline for our speed."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline


class PathwayScaler(TransformerMixin, BaseEstimator):
    def __init__(self, cuts=()):
        self.cuts = cuts

    def fit(self, x, y=None):
        parts = np.split(x, self.cuts, axis=1)
        self.scale_ = np.concatenate(
            [np.full(p.shape[1], np.sqrt(p.var(axis=0).sum()), x.dtype) for p in parts]
        )
        return self

    def transform(self, x):
        return x / self.scale_


def grid_search(x, y, fold, penalties, *, cuts=(), held_out=None):
    """Held-out predictions, and the penalty chosen for each fold in `held_out`, by default all."""
    predicted, chosen = np.full(len(y), np.nan), []
    for number in np.unique(fold) if held_out is None else held_out:
        train = fold != number
        search = GridSearchCV(
            make_pipeline(PathwayScaler(cuts), Ridge()),
            {"ridge__alpha": list(penalties)},
            cv=PredefinedSplit(fold[train]),
            scoring="neg_mean_squared_error",
        ).fit(x[train], y[train])
        predicted[~train] = search.predict(x[~train])
        chosen.append(search.best_params_["ridge__alpha"])
    return predicted, chosen
