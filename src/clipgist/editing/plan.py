"""Holds the plan of a video's highlights, from which each of their files is made."""

from dataclasses import dataclass
from typing import Any

from clipgist.editing.frame_rate import FrameRate
from clipgist.results import short_repr
from clipgist.video.spans import SECOND, Span

MARK = "clipgist highlights output"
"""The text by which a later run recognises the files that it may replace."""

Size = tuple[int, int]
"""A width and a height in pixels."""
Corner = tuple[int, int]
"""The x and y of a crop's top left corner, in pixels of the upright picture."""


@dataclass(frozen=True)
class Segment:
    """Holds one stretch of the original video that goes into the reel."""

    span: Span
    frames: range
    """The numbers of its frames, counted from 0 at the first that the video shows."""
    ticks: int
    """Its length on the reel's clock."""
    score: float
    """The model's mean score over it."""
    corners: tuple[Corner, ...] = ()
    """Where the crop lies in each of its frames, if the video is reframed."""

    def __repr__(self) -> str:
        return short_repr(self, start_s=self.start_s, end_s=self.end_s, score=self.score)

    @property
    def start_s(self) -> float:
        """The time at which its first frame appears."""
        return self.span.start / SECOND

    @property
    def end_s(self) -> float:
        """The time at which its last frame leaves the screen."""
        return self.span.end / SECOND

    def corner(self, number: int) -> Corner:
        """Return where the crop lies in one of its frames, counted from its first."""
        return self.corners[number] if self.corners else (0, 0)


@dataclass(frozen=True)
class Plan:
    """Says what is cut from one video. It is plain data, and can be pickled."""

    video: str
    """The video's name, as it is shown to people."""
    location: str
    sound: str | None
    """The file that holds its sound, which is usually `location`, or None if the segments have none."""
    model: str
    model_id: str
    query: str
    duration_us: int
    frame_rate: FrameRate
    timecode: str | None
    picture_size: Size
    """The size of the whole picture, upright and in square pixels."""
    size: Size
    """The size of the reel, which is cropped from that picture."""
    segments: list[Segment]
    """In order of time. There are none if nothing of the video can be used."""
    best_moment: Segment | None
    """The part of the best segment from which the thumbnail is taken."""
    note: str | None
    """A sentence that says why the reel is not what was asked for, if it is not."""
    warnings: list[str]

    @property
    def seconds(self) -> float:
        """The length of the reel."""
        return float(sum(segment.ticks for segment in self.segments) * self.frame_rate.time_base)

    @property
    def ranks(self) -> list[int]:
        """Each segment's place by score, from 1 for the best."""
        order = sorted(range(len(self.segments)), key=lambda number: -self.segments[number].score)
        return [place + 1 for place in sorted(range(len(order)), key=order.__getitem__)]

    @property
    def clip_names(self) -> list[str]:
        """The path of each segment's own file, within the video's folder."""
        digits = max(len(str(len(self.segments))), 2)
        return [f"clips/{number:0{digits}}.mp4" for number in range(1, len(self.segments) + 1)]

    def as_dict(self) -> dict[str, Any]:
        """Return it as highlights.json holds it."""
        segments = []
        ticks = 0
        for segment, rank, name in zip(self.segments, self.ranks, self.clip_names, strict=True):
            fields = {
                "start_s": segment.start_s,
                "end_s": segment.end_s,
                "score": segment.score,
                "rank": rank,
                "start_frame": segment.frames.start,
                "end_frame": segment.frames.stop,
                "reel_start_s": round(float(ticks * self.frame_rate.time_base), 6),
                "clip": name,
            }
            segments.append(fields | ({"crop": _moves(segment)} if segment.corners else {}))
            ticks += segment.ticks
        return {
            "video": self.video,
            "model": self.model,
            "model_id": self.model_id,
            "query": self.query or None,
            "duration_s": self.duration_us / SECOND,
            "frame_rate": float(self.frame_rate.fps),
            "variable_frame_rate": not self.frame_rate.is_constant,
            "reel_s": round(self.seconds, 6),
            "width": self.size[0],
            "height": self.size[1],
            "note": self.note,
            "warnings": self.warnings,
            "segments": segments,
        }


def _moves(segment: Segment) -> list[dict[str, int]]:
    """List the crop's corner in a segment's first frame, and in each frame in which it has moved."""
    steps = zip(segment.frames, segment.corners, (None, *segment.corners), strict=False)
    return [{"frame": frame, "x": now[0], "y": now[1]} for frame, now, before in steps if now != before]
