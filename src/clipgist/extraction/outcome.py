"""Says in words how the reading of a file went."""

from collections.abc import Sequence
from typing import NamedTuple

from clipgist.extraction.spec import ChunkResult
from clipgist.video.reader import VideoMetadata
from clipgist.video.spans import FOREVER, SECOND, ClipGrid

OK, PARTIAL, FAILED = "ok", "partial", "failed"
"""The statuses of a file."""


class Outcome(NamedTuple):
    """Holds a file's status, the reason for it, and what was learnt of the file."""

    status: str
    reason: str | None
    duration_s: float | None
    lost_clips: list[int]
    metadata: VideoMetadata | None


def merge_results(ends: Sequence[ChunkResult]) -> ChunkResult:
    """Return one result for a file, from those of all its chunks."""
    if len(ends) == 1:
        return ends[0]
    return ChunkResult(
        next((end.file_id for end in ends), ""),
        clip_count=sum(end.clip_count for end in ends),
        metadata=next((end.metadata for end in ends if end.metadata), None),
        duration=max((end.duration for end in ends if end.duration is not None), default=None),
        damage=tuple(span for end in ends for span in end.damage),
        lost_clips=tuple(number for end in ends for number in end.lost_clips),
        error=next((end.error for end in ends if end.error), None),
        is_transient=any(end.is_transient for end in ends),
        unread=next((end.unread for end in ends if end.unread), None),
    )


def outcome_of(ends: Sequence[ChunkResult], grid: ClipGrid) -> Outcome:
    """Return a file's outcome, from the results of all its chunks."""
    end = merge_results(ends)
    metadata = end.metadata
    error = end.error
    duration = end.duration
    lost = sorted(end.lost_clips)
    damage = sorted(end.damage)
    unread = end.unread
    if (
        not unread
        and lost
        and damage
        and damage[0].start <= 0
        and len(lost) >= len(grid.indices(duration or 0))
    ):
        error = error or "no clip of it can be decoded; the file is damaged from its start, or encrypted"
    reason = error or unread
    if not reason and (damage or lost):
        read = f"{(duration or 0) / SECOND:.1f} s were read"
        if metadata and duration and metadata.duration and metadata.duration > duration + SECOND:
            read = f"{duration / SECOND:.1f} s of {metadata.duration / SECOND:.1f} s were read"
        start = max(damage[0].start, 0) / SECOND if damage else 0
        fault = (
            "cut short or damaged at its end"
            if damage and damage[0].end == FOREVER
            else f"damaged at {start:.1f} s"
        )
        dropped = f", and {len(lost)} of its clips had to be left out" if lost else ""
        reason = f"the file is {fault}: {read}{dropped}; copy or download it again for the rest"
    status = FAILED if error else PARTIAL if reason else OK
    return Outcome(status, reason, None if duration is None else duration / SECOND, lost, metadata)
