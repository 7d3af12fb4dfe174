"""Puts the study's headline into a sentence that claims no more than its metrics show."""

from collections.abc import Sequence

from clipgist.evaluation.metrics import METRIC_NAMES, Metrics, is_above_zero, is_below_zero, part_with
from clipgist.messages import plural
from clipgist.settings.builtin import BUILTIN


def summary_sentence(headline: Metrics, *, invented: bool) -> str:
    """Say how the headline's interval lies against zero, position alone and the built-in model."""
    if statement := headline["statement"]:
        return str(statement)
    metric = headline["signal_metric"]
    figures = part_with(metric, headline)
    low, high = figures["intervals"][metric]
    labels = "lift" if headline.get("target") == "lift" else "replays"
    if invented:
        labels = "the invented labels"
    opening = f"On {plural(headline['videos'], 'held-out video')}, {headline['features']}"
    estimate = f"{METRIC_NAMES[metric]} {figures[metric]:.2f} (95% interval {low:.2f} to {high:.2f})"
    if metric == "kendall":
        estimate += " within videos"
    position = part_with(metric, headline["baselines"]["position"])[metric]
    if headline["signal"]:
        relation = _relation(part_with(metric, headline["against_position"])["interval"])
        result = f"{opening} predicts {labels} with {estimate}, {relation} position in the video alone"
        result += f" ({position:.2f})."
    elif high < 0:
        result = f"{opening} predicts {labels} less well than their own mean does, with {estimate}."
    else:
        doubt = "is too near zero to rule out chance" if low > 0 else "includes zero"
        result = f"{opening} is not shown to predict {labels}: it has {estimate}, and that {doubt}."
    if metric == "kendall":
        return result + _ranking_details(headline)
    shuffled = headline["shuffled"]
    interval = shuffled["intervals"][metric]
    if not headline["signal"] and interval and interval[0] > max(high, 0):
        result += f" Shuffled folds, which learn from each clip's own video, give {shuffled[metric]:.2f}."
    return result


def _ranking_details(headline: Metrics) -> str:
    """Give the share of the top moments that is found, R², and the baselines that are not yet quoted."""
    text = (
        f" It finds {headline['ranking']['precision15']:.0%} of the top 15%, and R² is {headline['r2']:.2f}."
    )
    baselines = headline["baselines"]
    if not headline["signal"]:
        text += f" Position in the video alone has tau {baselines['position']['ranking']['kendall']:.2f}."
    if BUILTIN in baselines:
        text += f" The built-in model has tau {baselines[BUILTIN]['ranking']['kendall']:.2f}."
    return text


def _relation(gain: Sequence[float] | None) -> str:
    if is_above_zero(gain):
        return "better than"
    return "but worse than" if is_below_zero(gain) else "but not clearly better than"
