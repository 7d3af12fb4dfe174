"""Picks the sharpest well-exposed frame of a plan's best moment."""

import io
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from PIL import Image

from clipgist.editing.plan import MARK, Plan
from clipgist.editing.rendering import Renderer, deinterlaced
from clipgist.editing.source import CHANGED, read_spans
from clipgist.errors import VideoError
from clipgist.video.display import Crop, Display, Orientation, Picture
from clipgist.video.flags import brightness, thumbnail
from clipgist.video.frames import run_guarded
from clipgist.video.planes import PlaneReader, Planes
from clipgist.video.stills import Pixels, still

_AS_STORED = Display(Orientation(), 1.0, Crop())
# Sharpness is measured at about this many pixels on the longer side, where grain and blocks count for little.
_MEASURED_SIDE = 480
# Brightness runs from 0 to 1.
_BEST_MEAN = 0.45
_MEAN_SPREAD = 0.25
_CRUSHED = 0.03
_BURNT_OUT = 0.97
_JPEG_QUALITY = 92


def thumbnail_jpeg(plan: Plan) -> bytes:
    """Return a real frame of the best moment as a JPEG, cropped as the reel is."""
    [pixels] = run_guarded(_best_frame, plan.location, plan)
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=_JPEG_QUALITY, comment=MARK)
    return file.getvalue()


def _best_frame(location: str, plan: Plan, tick: Callable[[], None]) -> Iterator[Pixels]:
    moment = plan.best_moment
    assert moment
    renderer = Renderer(plan.picture_size, plan.size)
    reader = PlaneReader()
    best = None
    for source in deinterlaced(read_spans(location, [moment.span], tick)):
        frame = renderer.render(source.picture, moment.corner(source.number))
        assert renderer.tags
        frame.colorspace, frame.color_primaries, frame.color_trc = renderer.tags
        planes = reader.read(Picture(frame, _AS_STORED))
        quality = _sharpness(planes) * _exposure(planes)
        if best is None or quality > best[0]:
            best = quality, planes
    if best is None:
        raise VideoError(CHANGED)
    yield still(best[1], plan.size)


def _sharpness(planes: Planes) -> float:
    """Return the strength of a frame's edges, as the standard deviation of its Laplacian."""
    layout = planes.layout
    luma = planes.arrays[0][:, : layout.width]
    while max(luma.shape) > 1.5 * _MEASURED_SIDE:
        luma = np.asarray(cv2.pyrDown(luma), np.uint8)
    return float(cv2.meanStdDev(cv2.Laplacian(luma, cv2.CV_16S, ksize=3))[1][0, 0])


def _exposure(planes: Planes) -> float:
    """Rate a frame's exposure from 0 to 1, by its mean brightness and how much of it is clipped."""
    samples = brightness([thumbnail(planes)])
    unclipped = np.mean((samples > _CRUSHED) & (samples < _BURNT_OUT))
    return float(unclipped * np.exp(-0.5 * ((samples.mean() - _BEST_MEAN) / _MEAN_SPREAD) ** 2))
