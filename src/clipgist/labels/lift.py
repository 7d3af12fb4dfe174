"""Turns a curve in any unit into lift, the target that is comparable between videos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clipgist.arrays import Floats
from clipgist.labels.heatmap import CurveType, Heatmap

# Lift is rounded to this many decimals, so that a change of unit makes and breaks no tie.
_DECIMALS = 9
_FEWEST_BINS_TO_FALL = 8
# Curves are retention if their mean rank correlation with time is below this, by a margin for few curves.
_FALLING = -0.4


class Rule(NamedTuple):
    """Says how one type of curve becomes lift, which is (value - trend) / scale."""

    trend: Callable[[Floats, Floats], Floats]
    """Gives the trend from the bins' centres, as shares of the curve's length, and their values."""
    scale: Callable[[Floats, Floats], Floats]
    """Gives the scale from the values and their trend."""
    words: str


def _decay(times: Floats, values: Floats) -> Floats:
    from clipgist.labels.decay import fit_decay  # SciPy is slow to import, and `extract` rarely needs it.

    return fit_decay(times, values)


def _mean(_times: Floats, values: Floats) -> Floats:
    return np.full(len(values), values.mean() if np.ptp(values) else values[0])


def _audience(values: Floats, trend: Floats) -> Floats:
    from clipgist.labels.decay import least_share

    return trend.clip(min=least_share(values) * np.abs(values).max())


def _range(values: Floats, _trend: Floats) -> Floats:
    return np.full(len(values), np.ptp(values))


_ABOUT_THE_MEAN = Rule(_mean, _range, "the distance from the video's mean, as a share of its range")
RULES: dict[CurveType, Rule] = {
    "retention": Rule(_decay, _audience, "the rise over the video's own decay, as a share of that decay"),
    "replay": _ABOUT_THE_MEAN,
    "rating": _ABOUT_THE_MEAN,
}


def with_trends(curves: Mapping[str, Heatmap]) -> dict[str, Heatmap]:
    """Return the curves with a type and a trend each. Those whose files stated no type get one together."""
    unstated = [curve for curve in curves.values() if not curve.curve_type and not _is_youtubes(curve)]
    shared: CurveType = "retention" if _fall_like_retention(unstated) else "rating"
    return {
        video_id: _with_trend(curve, curve.curve_type or ("replay" if _is_youtubes(curve) else shared))
        for video_id, curve in curves.items()
    }


def lift_of(curve: Heatmap) -> Heatmap:
    """Return a curve with its lift in place of its values. It must have come through `with_trends`."""
    assert curve.curve_type
    values = np.array(curve.value, float)
    trend = np.array(curve.trend, float)
    scale = RULES[curve.curve_type].scale(values, trend)
    lift = np.divide(values - trend, scale, out=np.zeros(len(values)), where=scale > 0)
    return replace(curve, value=tuple(lift.round(_DECIMALS).tolist()))


def lift_over(lift: Heatmap, starts: Floats, ends: Floats) -> Floats:
    """Return each clip's label from a curve of lift."""
    return lift.over(starts, ends).round(_DECIMALS - 2)


def is_comparable(curve: Heatmap) -> bool:
    """Tell whether a curve needs no lift, since it is of replays and runs from 0 to 1 as YouTube's do."""
    return curve.curve_type == "replay" and _is_within_0_and_1(curve)


def _with_trend(curve: Heatmap, curve_type: CurveType) -> Heatmap:
    if curve.trend:
        return curve
    first = min(curve.start_s)
    times = (np.add(curve.start_s, curve.end_s) / 2 - first) / (curve.length - first)
    trend = RULES[curve_type].trend(times, np.array(curve.value, float))
    return replace(curve, curve_type=curve_type, trend=tuple(trend.tolist()))


def _is_youtubes(curve: Heatmap) -> bool:
    return curve.whole and _is_within_0_and_1(curve)


def _is_within_0_and_1(curve: Heatmap) -> bool:
    return min(curve.value) >= 0 and max(curve.value) <= 1


def _fall_like_retention(curves: Sequence[Heatmap]) -> bool:
    """Tell whether curves fall steadily with time. Replay curves often fall too, but they all touch zero."""
    long_enough = [curve.value for curve in curves if len(curve.value) >= _FEWEST_BINS_TO_FALL]
    slopes = [_correlation_with_time(values) if min(values) > 0 else 0 for values in long_enough]
    return bool(slopes) and bool(np.mean(slopes) < _FALLING * (1 + len(slopes) ** -0.5))


def _correlation_with_time(values: Sequence[float]) -> float:
    ranks = np.unique(values, return_inverse=True)[1]
    return float(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) if ranks.any() else 0
