"""Renders a scored video in the form that was asked for."""

import threading

from clipgist.models.plots.average_overlay import moment_pictures
from clipgist.models.plots.frame_overlay import peak_pictures
from clipgist.models.scores import VideoScore
from clipgist.reports.attention import draw_attention
from clipgist.reports.page import data_url
from clipgist.serving.jobs import Answer, Output
from clipgist.tables.writing import to_json
from clipgist.video.stills import compress

_DRAWN = {"png": "image/png", "mp4": "video/mp4"}
_drawing = threading.Lock()  # Matplotlib's settings belong to the whole process.


def answer(result: VideoScore, output: Output) -> Answer:
    """Return the body of a response."""
    if output == "png":
        with _drawing:
            return Answer(draw_attention(result, output), _DRAWN[output], result.duration_s)
    if output == "mp4":
        return Answer(draw_attention(result, output), _DRAWN[output], result.duration_s)
    fields = result.as_dict()
    if output == "pictures":
        draw = peak_pictures if result.attention_by_frame else moment_pictures
        if not fields["top_moments"]:
            fields["best_clip"] = result.pictured_clips()[0].as_dict(attention=False)
        pictured = fields["top_moments"] or [fields["best_clip"]]
        for moment, pictures in zip(pictured, draw(result, result.pictured_clips()), strict=True):
            seen = pictures.frame if pictures.average is None else pictures.average
            images = {"frame_image": pictures.frame, "overlay_image": pictures.overlay, "average_image": seen}
            moment |= {name: data_url(compress(image), "jpeg") for name, image in images.items()}
    return Answer(to_json(fields).encode(), "application/json", result.duration_s)
