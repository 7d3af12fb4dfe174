"""The rows of the accuracy page, with their intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Row(NamedTuple):
    """One figure, with its 95% interval if it has one."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None


class Table(NamedTuple):
    """Figures of one measure, under the sentences that say how they were taken."""

    title: str
    method: str
    measure: str
    rows: list[Row]
    digits: int = 3


def resampled(label: str, statistic: Callable[..., float], *columns) -> Row:
    """A statistic of some columns, whose rows are resampled together for the interval."""
    columns = [np.asarray(column, float) for column in columns]
    draws = np.random.default_rng(0).integers(len(columns[0]), size=(_RESAMPLES, len(columns[0])))
    low, high = np.quantile(
        [statistic(*(column[rows] for column in columns)) for rows in draws], [0.025, 0.975]
    )
    return Row(label, float(statistic(*columns)), float(low), float(high))


def mean_row(label: str, values) -> Row:
    """The mean of one value for each video or picture."""
    return resampled(label, np.mean, values)
