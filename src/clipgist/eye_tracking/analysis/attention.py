"""Attention maps in a video's own coordinates, from a clipgist model or from a user's arrays.

A map may have any height and width. Each is resized to the grid on which it is compared with gaze.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clipgist.arrays import Floats, Indices
from clipgist.errors import UsageError
from clipgist.eye_tracking.analysis.density import on_grid
from clipgist.eye_tracking.analysis.frame_gaze import middle_indices, nearest_indices
from clipgist.eye_tracking.analysis.saliency_metrics import Grid, Map
from clipgist.eye_tracking.readers.arrays import Arrays
from clipgist.eye_tracking.readers.video_fixations import VideoFixations
from clipgist.models.model import Model
from clipgist.models.scores import VideoScore
from clipgist.models.seen import find_seen_files


class TimeCurve(NamedTuple):
    """Values sampled at positions that run from 0 to 1 through a video or a clip."""

    positions: Floats
    values: Floats


@dataclass(frozen=True)
class AttentionMaps:
    """Holds where a model attended in one video."""

    frames: Indices
    """The video frame that each map shows or is centred on, in ascending order."""
    is_by_frame: bool
    """If true, the video is compared only at `frames`. If false, a map also stands for the frames near it."""
    read: Callable[[int], Grid]
    """Returns the map with an index into `frames`, as (SIDE, SIDE)."""
    temporal: TimeCurve | None = None
    """Each frame's attention as a multiple of an even share, in the order in which the model saw them."""
    reversed: TimeCurve | None = None
    """The same, when the frames are fed to the model in reverse."""

    def map(self, frame: int) -> Map:
        """Return the map that is nearest to a frame of the video, scaled from 0 to 1."""
        [index] = nearest_indices(self.frames, np.array([frame]))
        return Map.scaled(self.read(int(index)))


def from_model(model: Model, video: VideoFixations, warnings: list[str]) -> AttentionMaps:
    """Run a model on a video and return its attention.

    Clips that share a frame are averaged. The model's warnings are added to `warnings`, each only once.
    """
    result = model.attention(video.location, pictures=False, query="")
    by_frame = defaultdict(list)
    crop = result.crop
    warnings += [warning for warning in result.warnings if warning not in warnings]
    for clip in result.clips:
        if clip.attention is None:
            raise UsageError(f"the model {model.name} gives no attention to compare with gaze")
        # A linear model's cell counts by how far it moves the score from the mean, up or down.
        for time, weights in zip(clip.attention.times_s, np.abs(result.effects(clip)), strict=True):
            by_frame[video.frame_index.frame_at(time)].append(weights / (weights.sum() or 1))
    frames = sorted(by_frame)
    maps = np.array([np.mean(by_frame[frame], axis=0) for frame in frames], np.float32)
    if not np.ptp(maps, axis=(1, 2)).any():
        crop = 1.0  # Zeros around a constant map would turn it into a centre prior.
    temporal = backwards = None
    if not (result.is_signed or result.is_gaze) and video.frame_index.frame_count > 1:
        temporal = _temporal(result)
        backwards = _temporal(model.attention(video.location, pictures=False, reverse=True))
    return AttentionMaps(
        np.array(frames),
        result.attention_by_frame,
        lambda index: on_grid(maps[index], crop),
        temporal,
        backwards,
    )


def _temporal(result: VideoScore) -> TimeCurve:
    """Return every clip's attention by frame, against the position in the clip."""
    clips = [np.array(clip.attention.temporal) for clip in result.clips if clip.attention]
    positions = [(np.arange(len(shares)) + 0.5) / len(shares) for shares in clips]
    multiples = [shares / shares.mean() for shares in clips]
    return TimeCurve(np.concatenate(positions), np.concatenate(multiples))


def from_arrays(arrays: Arrays, name: str, video: VideoFixations, max_frames: int) -> AttentionMaps:
    """Return the attention in a user's array of (T, height, width).

    The maps are of the middle frames of T equal parts of the video, so T may also be the number of frames.

    Args:
        arrays: The user's maps.
        name: The array that belongs to the video.
        video: The video that the maps are of.
        max_frames: How many evenly spaced maps will be compared, or 0 for all. Only those are checked.
    """
    frame_count = video.frame_index.frame_count
    map_count = len(arrays.stack(name))
    if map_count > frame_count:
        raise arrays.error(name, f"has {map_count:,} maps, and {video.name} only {frame_count:,} frames")
    frames = middle_indices(map_count, frame_count)
    compared = middle_indices(max_frames, map_count)
    levels = []
    for index in compared:
        values = arrays.stack(name)[index]
        if not np.isfinite(values).all():
            raise arrays.error(name, f"has values that are not finite in map {index}")
        levels.append(values.mean(dtype=float) if values.min() >= 0 else np.nan)

    def read(index: int) -> Grid:
        # Scale before casting to float32, since a map's differences may be tiny beside its mean.
        values = arrays.stack(name)[index]
        exact = Map.scaled(np.asarray(values, np.result_type(values.dtype, np.float32)))
        return on_grid(exact.values.astype(np.float32, copy=False))

    temporal = None
    if map_count > 1 and (level := np.mean(levels)) > 0:
        temporal = TimeCurve((frames[compared] + 0.5) / frame_count, np.array(levels) / level)
    return AttentionMaps(frames, map_count > 1, read, temporal)


def trained_on(model: Model, videos: Sequence[VideoFixations]) -> list[bool]:
    """Return, for each video, whether it shares footage with the model's training videos."""
    card = model.card.model_copy(update={"seen": model.scorer.attention_learnt_from()})
    return find_seen_files([video.location for video in videos], card, model.tensors)
