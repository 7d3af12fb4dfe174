"""Writes a finished job's scores into its folder, and reads them back. None of it is a pickle."""

import io
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np

from clipgist import storage
from clipgist.editing.preview import Playback
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.serving.answers import clips_json, pictured_moments
from clipgist.serving.jobs.records import Record
from clipgist.serving.jobs.store import JobStore
from clipgist.video.flags import Flags
from clipgist.video.frame_stats import FrameStats

CLIPS = "clips.json"
"""The answer's `clips`, with their attention. It can be large, so it is sent on without being parsed."""
_FRAMES = "frames.npz"


class Summary(Record):
    """Holds all of a result but its maps of attention and its statistics of frames."""

    FILE: ClassVar = "summary.json"

    answer: dict[str, Any]
    pictured: dict[str, Any]
    """The fields of the answer that `pictures` changes."""
    playback: Playback | None
    label_std: float
    filler: dict[float, bool]


def save_result(store: JobStore, job_id: str, result: VideoScore, playback: Playback | None) -> None:
    """Write a result that has attention. Raise ApiError if there is no room for it."""
    summary = Summary(
        answer=result.as_dict(maps=False),
        pictured=pictured_moments(result),
        playback=playback,
        label_std=result.label_std,
        filler=dict(result.filler),
    )
    store.put(job_id, CLIPS, clips_json(result))
    if stats := result.frame_stats:
        arrays = io.BytesIO()
        np.savez_compressed(arrays, **asdict(replace(stats, timecode=stats.timecode or "")))
        store.put(job_id, _FRAMES, arrays.getvalue())
    store.put(job_id, Summary.FILE, summary.model_dump_json().encode())


def load_result(store: JobStore, job_id: str, location: str) -> VideoScore:
    """Return a finished job's scores, without attention, for the video at `location`."""
    summary = Summary.model_validate_json(storage.read(store.path(job_id, Summary.FILE)))
    answer = summary.answer
    plain = ("video", "model", "model_id", "kind", "target", "warnings", "duration_s", "usual_score")
    return VideoScore(
        **{name: answer[name] for name in plain},
        clips=list(map(_clip_from, answer["clips"])),
        location=location,
        label_std=summary.label_std,
        frame_stats=_load_frame_stats(store.path(job_id, _FRAMES)),
        query=answer["query"] or "",
        filler=summary.filler,
    )


def _clip_from(fields: dict[str, Any]) -> ClipScore:
    flags = Flags(*(fields[name] for name in Flags._fields))
    return ClipScore(
        fields["start_s"], fields["end_s"], fields["score"], flags=flags, closing=fields["closing"]
    )


def _load_frame_stats(location: str) -> FrameStats | None:
    if storage.stat(location) is None:
        return None
    with np.load(io.BytesIO(storage.read(location))) as arrays:
        scalars = {
            "size": tuple(arrays["size"].tolist()),
            "header_rate": arrays["header_rate"].item(),
            "timecode": arrays["timecode"].item() or None,
        }
        return FrameStats(**dict(arrays) | scalars)
