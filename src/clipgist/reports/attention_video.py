"""Draws attention as a video that browsers play."""

import io
import textwrap
from bisect import bisect
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

import av
import cv2
import numpy as np

from clipgist.models.plots import frame_overlay, gaze_overlay
from clipgist.models.plots.average_overlay import average_image, clip_tint, strongest
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.store.output_kinds import ATTENTION
from clipgist.video.frames import FrameIndex, read_frame_index, read_frames
from clipgist.video.spans import clock
from clipgist.video.stills import Pixels

_WIDTH = 640
_AVERAGE_WIDTH = 320
_LINE_HEIGHT = 18
_LINE_CHARACTERS = 88
_BARS_HEIGHT = 30
_WHITE = (255, 255, 255)
# A long video's result has fewer frames a second, down to one.
_MAX_RATE = 30
_MAX_FRAMES = 9000

Pictures = Iterator[tuple[float, Pixels]]
"""Each with the time from which it shows."""


def attention_video(result: VideoScore) -> bytes:
    """Return an MP4 as long as the video, which at each time shows the nearest clip's attention."""
    draw = _gaze if result.is_gaze else _frames if result.attention_by_frame else _averages
    pictures = draw(result)
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        # Unlike a comment, this tag is not carried into a video that is edited from this one.
        container.metadata["encoding_tool"] = ATTENTION.mark
        options = {"preset": "veryfast", "bf": "0", "g": "60"}
        stream = container.add_stream("libx264", 10, options)
        shown = -1
        stream.codec_context.time_base = base = Fraction(1, 1000)

        def add(milliseconds: int, picture: Pixels) -> None:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = milliseconds
            frame.time_base = base
            container.mux(stream.encode(frame))

        for seconds, picture in pictures:
            if shown < 0:
                stream.height, stream.width = picture.shape[:2]
            add(shown := max(round(1000 * seconds), shown + 1), picture)
        # The last picture comes again just before the end, which players take the length from.
        if (last := round(1000 * result.duration_s) - 100) > shown:
            add(last, picture)
        container.mux(stream.encode())
    return file.getvalue()


def _averages(result: VideoScore) -> Pictures:
    """Yield the video's own frames under the nearest clip's attention, beside any average image of it."""
    frame_index = read_frame_index(result.location)
    changes = _changes(result)
    size = _size(frame_index.width, frame_index.height)
    scale = strongest(result.clips, result)
    indices = sorted(_shown_frames(result, frame_index))

    @lru_cache(1)
    def layers(number: int) -> tuple[frame_overlay.Tint, Pixels, list[Pixels]]:
        clip = result.clips[number]
        caption = _caption(result, clip)
        average = average_image(clip)
        beside = [] if average is None else [_average_panel(average, size[1] // 2, size[1] + len(caption))]
        return clip_tint(result, clip, scale, size), caption, beside

    for index, image in read_frames(result.location, indices, frame_overlay.SHAPE):
        tint, caption, beside = layers(bisect(changes, time := frame_index.time_s(index)))
        marked = tint(np.asarray(cv2.resize(image, size), np.uint8))
        yield time, np.hstack([np.vstack([marked, caption]), *beside])


def _average_panel(average: Pixels, image_height: int, height: int) -> Pixels:
    """Draw a clip's average image at the top of a panel, with a label under it."""
    panel = np.zeros((height, _AVERAGE_WIDTH, 3), np.uint8)
    panel[:image_height] = cv2.resize(average, (_AVERAGE_WIDTH, image_height), interpolation=cv2.INTER_AREA)
    _write(panel, "The average image, which the model sees", image_height + _LINE_HEIGHT, _WHITE)
    return panel


def _frames(result: VideoScore) -> Pictures:
    """Yield the video's own frames, each under the map of the nearest one that the model saw."""
    frame_index = read_frame_index(result.location)
    changes = _changes(result)
    size = _size(frame_index.width, frame_index.height)
    indices = sorted(_shown_frames(result, frame_index))

    @lru_cache(1)
    def layers(number: int, step: int) -> tuple[frame_overlay.Tint, Pixels]:
        clip = result.clips[number]
        return frame_overlay.frame_tint(result, clip, step, size), np.vstack(
            [_bars(clip, step), _caption(result, clip)]
        )

    for index, image in read_frames(result.location, indices, frame_overlay.SHAPE):
        number = bisect(changes, time := frame_index.time_s(index))
        step = np.abs(np.array(frame_overlay.weights_of(result.clips[number]).times_s) - time).argmin()
        tint, below = layers(number, int(step))
        yield time, np.vstack([tint(np.asarray(cv2.resize(image, size), np.uint8)), below])


def _gaze(result: VideoScore) -> Pictures:
    """Yield the video's own frames under predicted gaze, which follows the motion between its maps."""
    frame_index = read_frame_index(result.location)
    changes = _changes(result)
    size = _size(frame_index.width, frame_index.height)
    maps = {
        frame_index.frame_at(time): shares
        for weights in map(frame_overlay.weights_of, result.clips)
        for time, shares in zip(weights.times_s, weights.spatial, strict=True)
    }
    indices = sorted(_shown_frames(result, frame_index) | maps.keys())
    caption = lru_cache(1)(lambda number: _caption(result, result.clips[number]))
    frames = read_frames(result.location, indices, frame_overlay.SHAPE)
    for index, image, heat in gaze_overlay.follow(frames, maps):
        time = frame_index.time_s(index)
        marked = gaze_overlay.draw(np.asarray(cv2.resize(image, size), np.uint8), heat)
        yield time, np.vstack([marked, caption(bisect(changes, time))])


def _shown_frames(result: VideoScore, frame_index: FrameIndex) -> set[int]:
    rate = min(max(_MAX_FRAMES / result.duration_s, 1), _MAX_RATE)
    return {0, *map(frame_index.frame_at, np.arange(0.5 / rate, result.duration_s, 1 / rate))}


def _changes(result: VideoScore) -> list[float]:
    """Return the times, in seconds, at which the next clip becomes the nearest."""
    return [(a.centre_s + b.centre_s) / 2 for a, b in pairwise(result.clips)]


def _size(width: int, height: int) -> tuple[int, int]:
    return _WIDTH, min(max(round(_WIDTH * height / width / 2) * 2, 2), 2 * _WIDTH)


def _bars(clip: ClipScore, now: int) -> Pixels:
    """Draw a bar chart of the clip's attention by frame, with frame `now` in red."""
    strip = np.zeros((_BARS_HEIGHT, _WIDTH, 3), np.uint8)
    temporal = frame_overlay.weights_of(clip).temporal
    edges = np.linspace(8, _WIDTH - 6, len(temporal) + 1).astype(int).tolist()
    for step, (weight, (left, right)) in enumerate(zip(temporal, pairwise(edges), strict=True)):
        height = 1 + round((_BARS_HEIGHT - 5) * weight / max(temporal))
        strip[-height:, left : right - 2] = (235, 50, 20) if step == now else (130, 130, 130)
    return strip


def _caption(result: VideoScore, clip: ClipScore) -> Pixels:
    """Draw the caption under a picture: the clip's time, score and flags, and any warnings."""
    flags = ", ".join([*(["predicted gaze"] if result.is_gaze else []), *clip.flag_names])
    lines = [f"{clock(clip.start_s)} to {clock(clip.end_s)}   score {clip.score:.2f}   {flags}"]
    lines += [line for text in result.warnings for line in textwrap.wrap(text, _LINE_CHARACTERS)]
    band = np.zeros((_LINE_HEIGHT * len(lines) + 8, _WIDTH, 3), np.uint8)
    for number, line in enumerate(lines, 1):
        _write(band, line, _LINE_HEIGHT * number, _WHITE if number == 1 else (255, 180, 110))
    return band


def _write(image: Pixels, text: str, baseline: int, colour: tuple[int, int, int]) -> None:
    cv2.putText(image, text, (8, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, 1, cv2.LINE_AA)
