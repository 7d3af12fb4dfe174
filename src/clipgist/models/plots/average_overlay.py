"""Draws attention that belongs to a whole clip: over its middle frame, and beside its average image."""

from collections.abc import Sequence

import numpy as np

from clipgist.models.plots.frame_overlay import MomentPictures, Tint, frames_at, weights_of
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.video.stills import Pixels, decompress


def average_image(clip: ClipScore) -> Pixels | None:
    """Return a clip's average image as RGB bytes, if the model sees averages and they were kept."""
    picture = weights_of(clip).picture
    return decompress(picture) if picture else None


def strongest(clips: Sequence[ClipScore], result: VideoScore) -> float:
    """Return the effect that is drawn at full strength, which is the same for all of these clips."""
    return float(np.quantile([np.abs(result.effects(clip)).max() for clip in clips], 0.9)) or 1


def clip_tint(result: VideoScore, clip: ClipScore, scale: float, size: tuple[int, int]) -> Tint:
    """Return the tint of a clip's attention. An effect of `scale` is at full strength."""
    return Tint(result.effects(clip).sum(axis=0) / scale, size, result.crop)


def moment_pictures(result: VideoScore, clips: Sequence[ClipScore]) -> list[MomentPictures]:
    """Return each clip's middle frame, plain and overlaid, with its average image if it has one."""
    scale = strongest(clips, result)
    frames = frames_at(result, [clip.centre_s for clip in clips])
    return [
        MomentPictures(frame, clip_tint(result, clip, scale, frame.shape[1::-1])(frame), average_image(clip))
        for clip, frame in zip(clips, frames, strict=True)
    ]
