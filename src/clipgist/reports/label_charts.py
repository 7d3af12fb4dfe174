"""Draws the study's charts of its labels: how a curve becomes the target, and how the curves vary."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from clipgist.canvas import BLUE, GREY, INK, ORANGE, canvas, short, time_axis
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import Metrics

_VIDEOS = 3
_MOST_BARS = 20


def curves_and_targets(corpus: Corpus) -> Figure:
    """Plot a few videos' curves as they were given, with any trend, beside their targets."""
    videos = list(corpus.by_video())
    shown = videos[:: -(-len(videos) // _VIDEOS)]
    with canvas(0.4 + 1.6 * len(shown)) as figure:
        panels = figure.subplots(len(shown), 2, squeeze=False)
        for (video, rows), (given, target) in zip(shown, panels, strict=True):
            curve = video.raw
            centres = np.add(curve.start_s, curve.end_s) / 2
            marker = "o" if len(centres) < 3 else ""
            lines = given.plot(
                centres, curve.value, color=INK, linewidth=1.2, marker=marker, label="Raw curve"
            )
            if corpus.target == "lift":
                lines += given.plot(
                    centres, curve.trend, color=ORANGE, linewidth=1.2, linestyle="--", label="Trend"
                )
                target.axhline(0, color=GREY, linewidth=0.8)
            lines += target.plot(
                corpus["centre_s"][rows],
                corpus[corpus.target][rows],
                color=BLUE,
                linewidth=1.2,
                marker="o" if rows.stop - rows.start < 3 else "",
                label=f"Target: {corpus.target}",
            )
            given.set_title(short(video.title, 56), fontsize=9)
            time_axis(given, video.seconds)
            time_axis(target, video.seconds)
        figure.legend(handles=lines, loc="outside upper center", ncols=3)
    return figure


def curve_spread(videos: Sequence[Metrics]) -> Figure:
    """Plot how the curves' sums and standard deviations are spread, and one against the other."""
    sums = [video["curve_sum"] for video in videos]
    deviations = [video["curve_std"] for video in videos]
    bars = min(_MOST_BARS, max(len(videos) // 3, 5))
    with canvas(2.6) as figure:
        left, middle, right = figure.subplots(1, 3)
        for axes, values, name in ((left, sums, "Sum"), (middle, deviations, "Standard deviation")):
            axes.hist(values, bars, color=BLUE, edgecolor="white")
            axes.set(xlabel=name, ylabel="Videos")
            axes.yaxis.get_major_locator().set_params(integer=True)
        right.scatter(sums, deviations, s=14, color=BLUE, alpha=0.7, linewidths=0)
        right.set(xlabel="Sum", ylabel="Standard deviation")
    return figure
