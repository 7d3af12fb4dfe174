"""Attention as a video that browsers play."""

import io
import textwrap
from fractions import Fraction
from itertools import pairwise

import av
import cv2
import numpy as np

from clipgist.models.scores import VideoScore
from clipgist.reports.overlay import Pixels, average_image, effects, overlay, strongest
from clipgist.video.spans import clock

_WIDTH, _LINE, _CHARACTERS = 640, 18, 88


def attention_film(result: VideoScore) -> bytes:
    """An MP4 as long as the video, which at each time shows the nearest clip's average with its attention."""
    clips, scale, first = result.clips, strongest(result.clips, result), average_image(result.clips[0])
    height = min(max(round(_WIDTH * first.shape[0] / first.shape[1] / 2) * 2, 2), 2 * _WIDTH)
    warnings = [line for text in result.warnings for line in textwrap.wrap(text, _CHARACTERS)]
    changes = [0, *((a.centre_s + b.centre_s) / 2 for a, b in pairwise(clips)), result.duration_s]
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("libx264", 10, {"preset": "veryfast", "bf": "0", "g": "10"})
        stream.width, stream.height = _WIDTH, height + _LINE * (len(warnings) + 1) + 8
        stream.codec_context.time_base = base = Fraction(1, 1000)
        for clip, (start, end) in zip(clips, pairwise(round(1000 * time) for time in changes), strict=True):
            image = np.asarray(cv2.resize(average_image(clip), (_WIDTH, height)), np.uint8)
            caption = f"{clock(clip.start_s)} to {clock(clip.end_s)}   score {clip.score:.2f}"
            picture = _captioned(overlay(image, effects(clip, result) / scale), [caption, *warnings])
            # The last picture comes again just before the end, which players take the length from.
            for time in (start, end - 100) if clip is clips[-1] and end - start > 100 else (start,):
                frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
                frame.pts, frame.time_base = time, base
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def _captioned(image: Pixels, lines: list[str]) -> Pixels:
    band = np.zeros((_LINE * len(lines) + 8, _WIDTH, 3), np.uint8)
    for number, line in enumerate(lines, 1):
        colour = (255, 255, 255) if number == 1 else (255, 180, 110)
        cv2.putText(band, line, (8, _LINE * number), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, 1, cv2.LINE_AA)
    return np.vstack([image, band])
