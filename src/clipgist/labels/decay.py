"""Fits the decay of an audience: the falling line that a retention curve would follow without its bumps.

The line is a sum of falling shapes with weights of zero or more, so it can never climb a bump. A stiff line,
fitted robustly, passes under bumps and over dips. It also misses a plain decay by a little, at the same
places in every video, and a model would learn that miss from position. So a curve without bumps gets a supple
line, which leaves nothing but noise.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from clipgist.arrays import Floats

# The least audience is this many viewers, but within these shares of the curve's peak.
_LEAST_VIEWERS = 20
_LEAST_SHARES = (0.01, 0.5)
# Counts that were saved as rounded percentages are whole to within this share of a viewer.
_VIEWER_ROUNDING = 0.11
# A smaller miss than this share of the decay may be the fit's own, so it counts as none.
_RESOLUTION = 0.005
_FEWEST_POINTS = 5
# A longer curve is averaged down to this many points for the fit.
_MOST_POINTS = 200
# These are shares of the video. Exponentials with such lives add up to any steep opening and any long tail.
_LIVES = np.geomspace(0.003, 10, 32)
_OPENING = 0.1
_ENDING = 0.88
_BEND = 0.125
_POINTS_A_KNOT = 6
# Neighbouring errors that correlate more than this are bumps, not noise.
_NOISE_CORRELATION = 0.25
_NOISE_DEVIATIONS = 6
# Smaller errors are those of arithmetic.
_FAINTEST_NOISE = 1e-5
_BASELINE_QUANTILE = 0.25
_BISQUARE_WIDTH = 4.685
_LEAST_NOISE = 0.002
_ROUNDS = 12
_DECIMALS = 8


def least_share(audience: Floats) -> float:
    """Return the share of a curve's peak below which its audience is too small to measure a change against.

    Where one viewer is left, a second would be a rise of 100%. A small audience shows in any unit: its values
    repeat, and differ by whole multiples of one viewer.
    """
    levels = np.unique((audience / (np.abs(audience).max() or 1)).round(_DECIMALS))
    steps = np.diff(levels)
    viewer = steps.min(initial=1)
    is_whole = np.abs(steps / viewer - np.round(steps / viewer)) < _VIEWER_ROUNDING
    viewers = _LEAST_VIEWERS if len(levels) < len(audience) and is_whole.all() else 0
    return float(np.clip(viewers * viewer, *_LEAST_SHARES))


def fit_decay(times: Floats, audience: Floats) -> Floats:
    """Return the decay at each of `times`, in the units of `audience`.

    Args:
        times: Increasing times, as shares of the video from 0 to 1.
        audience: How many watched at each time, in any unit.
    """
    peak = audience.max()
    if len(audience) < _FEWEST_POINTS or peak <= 0:
        return np.full(len(audience), np.median(audience))
    group = np.arange(len(times)) * min(_MOST_POINTS, len(times)) // len(times)
    firsts = np.flatnonzero(np.diff(group, prepend=-1))
    counts = np.bincount(group)[:, None]

    def averaged(columns: Floats) -> Floats:
        return np.asarray(np.add.reduceat(columns, firsts) / counts)

    # The shapes are so alike that the last bits of a value, which depend on its unit, would sway the fit.
    values = averaged((audience / peak).round(_DECIMALS)[:, None])[:, 0]
    least = least_share(audience)
    smooth = np.column_stack([np.ones_like(times), 1 - times, 1 - times**2, np.exp(-times[:, None] / _LIVES)])
    edges = times[firsts]
    # An end screen takes a share of those who are left, so the fall is gentler after it as well as lower.
    until_drop = edges[edges > _ENDING] - times[:, None]
    stiff = np.hstack([smooth, until_drop > 0, until_drop.clip(min=0)])
    for shapes in (smooth, np.hstack([stiff, _supple_shapes(times, edges)])):
        weights, errors = _fit(averaged(shapes), values, np.ones(len(values)), values, least)
        if _is_noise(errors):
            # A line that can only fall leaves noise low at the start and high at the end. This levels it.
            knots = np.linspace(0, 1, max(len(values) // _POINTS_A_KNOT, 2))
            hats = np.column_stack([np.interp(times, knots, hat) for hat in np.eye(len(knots))])
            correction = hats @ np.linalg.lstsq(averaged(hats), errors, rcond=0.05)[0]
            return np.asarray(shapes @ weights * (1 + correction) * peak)
    if np.abs(errors).max() < _RESOLUTION:
        decay = shapes @ weights * peak
    else:
        decay = stiff @ _fit_robustly(averaged(stiff), values, least) * peak
    return np.where(np.abs(audience - decay) < _RESOLUTION * decay, audience, decay)


def _supple_shapes(times: Floats, edges: Floats) -> Floats:
    """Return steps at the `edges` near either end, ramps that end early, and gentle falls all along."""
    steps = times[:, None] < edges[(edges < _OPENING) | (edges > _ENDING - _OPENING / 2)]
    ramps = (edges[edges < 3 * _OPENING] - times[:, None]).clip(min=0)
    falls = ndtr((np.arange(0, 1.01, _BEND / 2) - times[:, None]) / (_BEND / 1.5))
    return np.hstack([steps, ramps, falls])


def _is_noise(errors: Floats) -> bool:
    """Tell whether errors have no spike, and no likeness to their neighbours."""
    deviation = _deviation(errors)
    is_uncorrelated = errors[1:] @ errors[:-1] < _NOISE_CORRELATION * errors @ errors
    has_spike = np.abs(errors).max() > _NOISE_DEVIATIONS * deviation
    return bool(deviation > _FAINTEST_NOISE and is_uncorrelated and not has_spike)


def _deviation(errors: Floats) -> float:
    """Return the errors' standard deviation as their median size gives it, so that bumps do not count."""
    return 1.4826 * float(np.median(np.abs(errors)))


def _fit(shapes: Floats, values: Floats, trust: Floats, level: Floats, least: float) -> tuple[Floats, Floats]:
    """Return each shape's weight by least squares on errors relative to `level`, and the errors left."""
    rows = np.sqrt(trust) / np.maximum(level, least)
    weights = nnls(shapes * rows[:, None], values * rows, maxiter=100 * shapes.shape[1])[0]
    fitted = shapes @ weights
    return weights, (values - fitted) / np.maximum(fitted, least)


def _fit_robustly(shapes: Floats, values: Floats, least: float) -> Floats:
    """Return weights that bumps and dips do not sway.

    Bumps are commoner than dips, so a low quantile gives the start. Tukey's bisquare then centres the line.
    """
    weights, errors = _fit(shapes, values, np.ones(len(values)), values, least)
    for _ in range(_ROUNDS):
        side = np.where(errors > 0, _BASELINE_QUANTILE, 1 - _BASELINE_QUANTILE)
        trust = side / np.maximum(np.abs(errors), _LEAST_NOISE)
        weights, errors = _fit(shapes, values, trust, shapes @ weights, least)
    for _ in range(_ROUNDS):
        trust = (1 - (errors / (_BISQUARE_WIDTH * max(_deviation(errors), _LEAST_NOISE))) ** 2).clip(
            min=1e-3
        ) ** 2
        weights, errors = _fit(shapes, values, trust, shapes @ weights, least)
    return weights
