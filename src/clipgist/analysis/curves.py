"""Describes each video's curve as the first paper's Figure 6 does, by its sum and its standard deviation."""

import numpy as np

from clipgist.evaluation.corpus import LabelledVideo
from clipgist.labels.lift import is_comparable

_POINTS = 100
_DECIMALS = 6


def curve_statistics(video: LabelledVideo) -> dict[str, float]:
    """Return `curve_sum` and `curve_std` of a curve in YouTube's form: 100 values, whose peak is 1."""
    curve = video.raw
    values = np.array(curve.value)
    if len(values) != _POINTS:
        edges = np.linspace(min(curve.start_s), curve.length, _POINTS + 1)
        values = curve.over(edges[:-1], edges[1:])
    values = values[~np.isnan(values)]
    if not is_comparable(curve):
        values = values / (np.abs(values).max(initial=0) or 1)
    spread = values.std() if len(values) else 0
    return {"curve_sum": round(float(values.sum()), _DECIMALS), "curve_std": round(float(spread), _DECIMALS)}
