"""Draws a scored video: its timeline, and its top moments with attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from clipgist.canvas import BLUE, GREY, ORANGE, canvas, export, short, time_axis, wrapped
from clipgist.models.plots import frame_overlay
from clipgist.models.plots.average_overlay import moment_pictures
from clipgist.models.scores import MOMENTS, ClipScore, VideoScore
from clipgist.store.output_kinds import ATTENTION, TIMELINE
from clipgist.video.spans import clock

_SHEET_MOMENTS = 3
_SHEET_FRAMES = 7
_GAZE_MOMENTS = 4


def timeline_plot(result: VideoScore, file_format: str, moments: int = MOMENTS) -> bytes:
    """Return `timeline_figure` as png, svg or pdf."""
    return export(timeline_figure(result, moments), file_format, TIMELINE.mark)


def attention_sheet(result: VideoScore) -> bytes:
    """Return `attention_figure` as a PNG."""
    return export(attention_figure(result), "png", ATTENTION.mark)


def timeline_figure(result: VideoScore, moments: int = MOMENTS) -> Figure:
    """Plot the clips' scores over time, with the top moments shaded."""
    with canvas(3 + 0.3 * len(result.warnings)) as figure:
        _draw_timeline(figure.subplots(), result, moments)
        draw_warnings(figure, result.warnings)
    return figure


def attention_figure(result: VideoScore) -> Figure:
    """Draw the top moments as real frames, plain and with their attention."""
    if result.is_gaze:
        return _gaze_figure(result)
    return _frames_figure(result) if result.attention_by_frame else _averages_figure(result)


def _averages_figure(result: VideoScore) -> Figure:
    """Draw the timeline above a row for each top moment: its frame, its attention, and any average image."""
    clips = result.pictured_clips(_SHEET_MOMENTS)
    rows = [[image for image in images if image is not None] for images in moment_pictures(result, clips)]
    height, width = rows[0][0].shape[:2]
    row_height = min(9 / len(rows[0]) * height / width, 3) + 0.3
    with canvas(2.6 + len(rows) * row_height + 0.3 * len(result.warnings)) as figure:
        top, bottom = figure.subfigures(2, 1, height_ratios=[2.2, len(rows) * row_height + 0.4]).flat  # type: ignore[union-attr]
        _draw_timeline(top.subplots(), result, len(clips))
        grid = bottom.subplots(len(rows), len(rows[0]), squeeze=False)
        for clip, images, row in zip(clips, rows, grid, strict=True):
            titles = (_title(result, clip), "Attention", "The average image, which the model sees")
            for axes, image, title in zip(row, images, titles, strict=False):
                axes.imshow(image)
                axes.set_title(title, fontsize=9)
                axes.set_axis_off()
        bottom.supxlabel(frame_overlay.legend(result), fontsize=9)
        draw_warnings(figure, result.warnings)
    return figure


def _gaze_figure(result: VideoScore) -> Figure:
    """Draw the timeline above a frame of each top moment, plain and with predicted gaze."""
    clips = result.pictured_clips(_GAZE_MOMENTS)
    pictures = frame_overlay.peak_pictures(result, clips)
    rows, columns = pictures[0].frame.shape[:2]
    shape = (1, 2) if len(clips) == 1 else (2, len(clips))
    height = shape[0] * min(9 / shape[1] * rows / columns, 3.5) + 0.7
    heights = [2.2, height] if len(result.clips) > 1 else [height]
    with canvas(sum(heights) + 0.3 * len(result.warnings)) as figure:
        parts = list(figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights).flat)
        if len(result.clips) > 1:
            _draw_timeline(parts[0].subplots(), result, len(clips))
        grid = parts[-1].subplots(*shape).reshape(2, -1)
        for clip, moment, (plain, marked) in zip(clips, pictures, grid.T, strict=True):
            plain.imshow(moment.frame)
            plain.set_title(_title(result, clip), fontsize=9)
            marked.imshow(moment.overlay)
            plain.set_axis_off()
            marked.set_axis_off()
        parts[-1].supxlabel(frame_overlay.legend(result), fontsize=9)
        draw_warnings(figure, result.warnings)
    return figure


def _frames_figure(result: VideoScore) -> Figure:
    """Draw the top moments: the attention by frame, and the frames, plain and with attention."""
    clips = result.pictured_clips(_SHEET_MOMENTS)
    steps = [
        sorted(np.argsort(frame_overlay.weights_of(clip).temporal)[-_SHEET_FRAMES:].tolist())
        for clip in clips
    ]
    times = [
        frame_overlay.weights_of(clip).times_s[step]
        for clip, shown in zip(clips, steps, strict=True)
        for step in shown
    ]
    images = dict(zip(times, frame_overlay.frames_at(result, times), strict=True))
    height, width = images[times[0]].shape[:2]
    row = min(8.4 / max(map(len, steps)) * height / width, 2.5)
    heights = ([2.2] if len(result.clips) > 1 else []) + [1.9 + 2 * row] * len(clips)
    with canvas(sum(heights) + 0.3 * len(result.warnings)) as figure:
        parts = list(figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights).flat)
        if len(result.clips) > 1:
            _draw_timeline(parts.pop(0).subplots(), result, len(clips))
        for part, clip, shown in zip(parts, clips, steps, strict=True):
            grid = part.add_gridspec(3, len(shown), height_ratios=[1, row, row])
            weights = frame_overlay.weights_of(clip)
            title = _title(result, clip)
            if len(result.clips) == 1:
                title = f"{short(result.video, 60)}: {title}"
            _draw_temporal(part.add_subplot(grid[0, :]), clip, title)
            for column, step in enumerate(shown):
                image = images[weights.times_s[step]]
                title = f"{weights.times_s[step]:.1f} s, {weights.temporal[step]:.0%}"
                for place, picture in ((1, image), (2, frame_overlay.marked(image, result, clip, step))):
                    axes = part.add_subplot(grid[place, column], title=title if place == 1 else "")
                    axes.imshow(picture)
                    axes.set_axis_off()
        parts[-1].supxlabel(frame_overlay.legend(result), fontsize=9)
        draw_warnings(figure, result.warnings)
    return figure


def _title(result: VideoScore, clip: ClipScore) -> str:
    """Return a clip's time, score and flags, after its rank if it is a top moment."""
    metadata = [f"{clock(clip.start_s)} to {clock(clip.end_s)}", f"score {clip.score:.2f}", *clip.flag_names]
    ranks = {moment.start_s: f"{rank}. " for rank, moment in enumerate(result.top_moments(), 1)}
    return ranks.get(clip.start_s, "") + ", ".join(metadata)


def _draw_temporal(axes: Any, clip: ClipScore, title: str) -> None:
    weights = frame_overlay.weights_of(clip)
    axes.plot(weights.times_s, weights.temporal, color=ORANGE, marker="o", markersize=4, clip_on=False)
    axes.axhline(1 / len(weights.temporal), color=GREY, linewidth=0.8, linestyle="--")
    axes.set(title=title, ylabel="Attention")
    axes.set(xlim=(clip.start_s, clip.end_s), ylim=(0, 1.15 * max(weights.temporal)))
    axes.xaxis.set_major_formatter("{x:g} s")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_timeline(axes: Any, result: VideoScore, moments: int) -> None:
    times = [clip.centre_s for clip in result.clips]
    scores = [clip.score for clip in result.clips]
    axes.plot([0, *times, result.duration_s], [scores[0], *scores, scores[-1]], color=BLUE)
    axes.axhline(result.usual_score, color=GREY, linewidth=0.8, linestyle="--")
    for rank, clip in enumerate(result.top_moments(moments), 1):
        axes.axvspan(clip.start_s, clip.end_s, facecolor=ORANGE, edgecolor="white", alpha=0.15)
        axes.annotate(rank, (clip.centre_s, clip.score), (0, 5), textcoords="offset points", ha="center")
    _draw_flags(axes, result)
    axes.margins(y=0.2)
    title = f"{short(result.video, 70)}: score {result.score:.2f}"
    if len(result.clips) > 1 and not result.top_moments():
        title += ". No moment stands out"
    axes.set(title=title, ylabel=f"Predicted {result.target}")
    time_axis(axes, result.duration_s)


def _draw_flags(axes: Any, result: VideoScore) -> None:
    """Shade the blank clips, and put a tick at the foot of each clip that has a scene cut."""
    along_time = axes.get_xaxis_transform()
    if blank := [(clip.start_s, clip.end_s - clip.start_s) for clip in result.clips if clip.is_blank]:
        axes.broken_barh(blank, (0, 1), transform=along_time, color="#e2e4e8", label="Dark or covered")
    if cuts := [clip.centre_s for clip in result.clips if clip.flags.scene_cut]:
        axes.plot(cuts, [0.03] * len(cuts), "|", transform=along_time, color=GREY, label="Scene cut")
    if blank or cuts:
        axes.figure.legend(loc="outside upper right", ncols=2, fontsize=8)


def draw_warnings(figure: Figure, warnings: Sequence[str]) -> None:
    """Write a result's warnings at the foot of its figure."""
    if warnings:
        figure.supxlabel("\n".join(map(wrapped, warnings)), color=ORANGE, fontsize=8.5)
