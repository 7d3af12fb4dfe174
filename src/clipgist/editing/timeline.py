"""Writes a plan as an OpenTimelineIO timeline that refers to the original file."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import opentimelineio as otio

from clipgist import storage
from clipgist.editing.plan import MARK, Plan
from clipgist.editing.timecode import Timecodes
from clipgist.video.spans import Span


def timeline_otio(plan: Plan, url: str | None = None) -> bytes:
    """Return a timeline with a clip for each segment, at the video's frame rate and in its timecode.

    Args:
        plan: The highlights.
        url: Where an editor is to look for the video, if not where the plan read it.
    """
    rate = plan.frame_rate
    first = Timecodes.of(plan.timecode, rate.fps).first

    def time(frames: float) -> Any:
        return otio.opentime.RationalTime(frames, float(rate.fps))

    def time_range(span: Span) -> Any:
        start, end = map(rate.position, span)
        return otio.opentime.TimeRange(time(first + start), time(end - start))

    timeline = otio.schema.Timeline(f"{plan.video} highlights", global_start_time=time(0))
    timeline.metadata["clipgist"] = {"generator": MARK, "model": plan.model}
    for kind, location in (("Video", plan.location), ("Audio", plan.sound)):
        if location is None:
            continue
        track = otio.schema.Track(f"{kind} 1", kind=kind)
        for segment, rank in zip(plan.segments, plan.ranks, strict=True):
            media = otio.schema.ExternalReference(
                url or _url_of(location), time_range(Span(0, plan.duration_us))
            )
            metadata = {"clipgist": {"score": segment.score, "rank": rank}}
            track.append(otio.schema.Clip(plan.video, media, time_range(segment.span), metadata))
        timeline.tracks.append(track)
    return str(timeline.to_json_string()).encode()


def _url_of(location: str) -> str:
    return quote(location, safe="/:") if storage.is_remote(location) else Path(location).as_uri()
