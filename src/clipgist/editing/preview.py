"""Plans a small copy of a video, in parts, for a browser that cannot play the video as it is."""

from dataclasses import dataclass

import numpy as np

from clipgist.arrays import Indices
from clipgist.editing.frame_rate import find_frame_rate
from clipgist.editing.plan import Plan, Segment
from clipgist.editing.reframing import reel_sizes
from clipgist.models.scores import VideoScore
from clipgist.video.browsers import playable_type
from clipgist.video.frame_stats import FrameStats
from clipgist.video.spans import SECOND, Span

PART_SECONDS = 120
_MAX_SIDE = 640


@dataclass(frozen=True)
class Playback:
    """Says how a browser can play a video."""

    original: bool
    """Whether it can play the file itself, on the same clock as the scores."""
    media_type: str | None
    """The file's type, if so."""
    part_starts_s: list[float]
    """The time in the video at which each part of the preview starts."""


def find_playback(location: str, stats: FrameStats) -> Playback:
    """Return how a video can be played. Raise VideoError if it cannot be read."""
    media_type = playable_type(location, int(stats.pts_us[-1]))
    media_type = media_type if stats.is_intact.all() else None
    starts = stats.pts_us[_part_edges(stats)[:-1]] / SECOND
    return Playback(media_type is not None, media_type, starts.tolist())


def plan_preview(result: VideoScore, part: int) -> Plan:
    """Return a plan whose reel is one part of a scored video, at a small size."""
    stats = result.frame_stats
    assert stats is not None
    first, stop = _part_edges(stats)[part : part + 2].tolist()
    rate = find_frame_rate(stats.pts_us, stats.header_rate)
    ticks = rate.ticks(stats.pts_us)
    span = Span(int(stats.pts_us[first]), int(stats.pts_us[stop]))
    scale = min(_MAX_SIDE / max(stats.size), 1)
    _, size = reel_sizes((stats.size[0] * scale, stats.size[1] * scale), None)
    return Plan(
        video=result.video,
        location=result.location,
        sound=result.location,
        model=result.model,
        model_id=result.model_id,
        query=result.query,
        duration_us=int(stats.pts_us[-1]),
        frame_rate=rate,
        timecode=stats.timecode,
        picture_size=size,
        size=size,
        segments=[Segment(span, range(first, stop), int(ticks[stop] - ticks[first]), result.score)],
        best_moment=None,
        note=None,
        warnings=[],
    )


def _part_edges(stats: FrameStats) -> Indices:
    """Return the first frame of each part, and then the number of frames. No part is very short."""
    end = stats.pts_us[-1]
    times = np.linspace(0, end, max(round(end / SECOND / PART_SECONDS), 1) + 1)
    return np.unique(np.searchsorted(stats.pts_us, times))
