"""Draws attention over the video's own frames."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.models.plots import gaze_overlay
from clipgist.models.scores import Attention, ClipScore, VideoScore
from clipgist.video.frames import read_frame_index, read_frames
from clipgist.video.stills import Pixels, Shape

SHAPE = Shape(640)
RAISES = (235, 50, 20)
LOWERS = (20, 100, 235)
OPACITY = 0.65


class MomentPictures(NamedTuple):
    """Holds the pictures of one moment, in the order in which they are shown."""

    frame: Pixels
    overlay: Pixels
    """The same frame under the attention."""
    average: Pixels | None = None
    """The clip's average image, if that is what the model sees."""


def legend(result: VideoScore) -> str:
    """Return the sentence that explains the colours."""
    if result.is_gaze:
        return gaze_overlay.LEGEND
    if not result.is_signed:
        return "The redder a place, the more of the clip's attention it has."
    outside = " The model does not see outside the white line." if result.crop < 1 else ""
    return f"Red raises the score and blue lowers it.{outside}"


def weights_of(clip: ClipScore) -> Attention:
    """Return a clip's attention. Raise ValueError if it was not asked for."""
    if clip.attention is None:
        raise ValueError("the video was scored without attention")
    return clip.attention


def frames_at(result: VideoScore, times_s: Sequence[float]) -> list[Pixels]:
    """Return the video's frames at some times. One that cannot be decoded is black."""
    frame_index = read_frame_index(result.location)
    indices = list(map(frame_index.frame_at, times_s))
    width, height = SHAPE.size(frame_index.width, frame_index.height)
    images = dict(read_frames(result.location, indices, SHAPE))
    return [images.get(index, np.zeros((height, width, 3), np.uint8)) for index in indices]


class Tint:
    """Colours pictures of one size by a grid of values from -1 to 1, which tiles their centred `crop`."""

    def __init__(self, cells: NDArray[np.float64], size: tuple[int, int], crop: float) -> None:
        width, height = size
        left = round(width * (1 - crop) / 2)
        top = round(height * (1 - crop) / 2)
        inner = cv2.resize(cells.astype(np.float32), (width - 2 * left, height - 2 * top)).clip(-1, 1)
        strength = np.pad(inner, ((top, top), (left, left)))
        self._colour = np.where(strength[..., None] >= 0, RAISES, LOWERS).astype(np.uint8)
        self._weights = np.abs(strength) * np.float32(OPACITY)
        self._border = ((left - 1, top - 1), (width - left, height - top)) if crop < 1 else None

    def __call__(self, image: Pixels) -> Pixels:
        # In grey, so that no colour of the picture can be taken for attention.
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        pixels = np.asarray(cv2.blendLinear(self._colour, grey, self._weights, 1 - self._weights), np.uint8)
        if self._border:
            cv2.rectangle(pixels, *self._border, (255, 255, 255))
        return pixels


def frame_tint(result: VideoScore, clip: ClipScore, step: int, size: tuple[int, int]) -> Tint:
    """Return the tint of one of a clip's frames. Its strongest cell sets the scale for all of them."""
    effects = result.effects(clip)
    return Tint(effects[step] / (np.abs(effects).max() or 1), size, result.crop)


def marked(image: Pixels, result: VideoScore, clip: ClipScore, step: int) -> Pixels:
    """Return one of a clip's frames with its attention drawn over it."""
    if result.is_gaze:
        return gaze_overlay.draw(image, gaze_overlay.heat_of(weights_of(clip).spatial[step]))
    return frame_tint(result, clip, step, (image.shape[1], image.shape[0]))(image)


def peak_pictures(result: VideoScore, clips: Sequence[ClipScore]) -> list[MomentPictures]:
    """Return each clip's most attended frame, plain and overlaid."""
    peaks = [(clip, int(np.argmax(weights_of(clip).temporal))) for clip in clips]
    images = frames_at(result, [weights_of(clip).times_s[step] for clip, step in peaks])
    return [
        MomentPictures(image, marked(image, result, *peak)) for image, peak in zip(images, peaks, strict=True)
    ]
