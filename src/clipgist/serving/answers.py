"""Renders a scored video in the form that was asked for."""

from typing import Any

from clipgist.models.plots.average_overlay import moment_pictures
from clipgist.models.plots.frame_overlay import peak_pictures
from clipgist.models.scores import VideoScore
from clipgist.reports.attention import draw_attention
from clipgist.reports.page import data_url
from clipgist.serving.messages import Answer, Output
from clipgist.tables.writing import to_json
from clipgist.video.process import keep_pace
from clipgist.video.stills import compress

_DRAWN = {"png": "image/png", "mp4": "video/mp4"}


def answer(result: VideoScore, output: Output) -> Answer:
    """Return the body of a response."""
    if output in _DRAWN:
        return Answer(draw_attention(result, output), _DRAWN[output], result.duration_s)
    fields = result.as_dict(maps=False) | (pictured_moments(result) if output == "pictures" else {})
    before, after = json_around(fields, "clips")
    return Answer(before + clips_json(result) + after, "application/json", result.duration_s)


def pictured_moments(result: VideoScore) -> dict[str, Any]:
    """Return the `top_moments` with their pictures or, if there are none, a `best_clip` with its own."""
    clips = result.pictured_clips()
    draw = peak_pictures if result.attention_by_frame else moment_pictures
    moments = []
    for clip, pictures in zip(clips, draw(result, clips), strict=True):
        seen = pictures.frame if pictures.average is None else pictures.average
        images = {"frame_image": pictures.frame, "overlay_image": pictures.overlay, "average_image": seen}
        urls = {name: data_url(compress(image), "jpeg") for name, image in images.items()}
        moments.append(clip.as_dict(attention=False) | urls)
    return {"top_moments": moments} if result.top_moments() else {"best_clip": moments[0]}


def clips_json(result: VideoScore) -> bytes:
    """Return the list of clips as JSON. In one call, that of a long video would hold the GIL for seconds."""
    clips = []
    for clip in result.clips:
        keep_pace()
        clips.append(to_json(clip.as_dict()).encode())
    return b"[" + b", ".join(clips) + b"]"


def json_around(fields: dict[str, Any], name: str) -> tuple[bytes, bytes]:
    """Return an object's JSON before and after the value of its field `name`, which is moved to the end."""
    others = {key: value for key, value in fields.items() if key != name}
    return to_json(others | {name: None}).encode().removesuffix(b"null}"), b"}"
