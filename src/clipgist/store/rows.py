"""Results as the store's rows."""

from collections.abc import Sequence
from typing import Any

from clipgist.features.work import Clip, PieceEnd
from clipgist.inputs.identity import InputFile
from clipgist.store.status import FAILED, OK, PARTIAL
from clipgist.video.spans import FOREVER, SECOND, ClipGrid


def clip_columns(file: InputFile, clip: Clip) -> dict[str, Any]:
    """The columns that name a clip. Times are on the parent video's clock."""
    start, end = (time + (file.start or 0) for time in clip.span)
    return {
        "video_id": file.video_id,
        "clip_id": f"{file.file_id}@{start / SECOND:.3f}",
        "start_s": start / SECOND,
        "end_s": end / SECOND,
        "file_id": file.file_id,
        "clip_number": clip.number,
    }


def video_row(file: InputFile, ends: Sequence[PieceEnd], grid: ClipGrid) -> dict[str, Any]:
    """A file's row, from the reports of all its pieces."""
    facts = next((end.facts for end in ends if end.facts), None)
    error = next((end.error for end in ends if end.error), None)
    duration = max((end.duration for end in ends if end.duration is not None), default=None)
    lost = sorted(number for end in ends for number in end.lost_clips)
    damage = sorted(span for end in ends for span in end.damage)
    if lost and damage and damage[0].start <= 0 and len(lost) == len(grid.indices(duration or 0)):
        error = error or "no clip of it can be decoded; the file is damaged from its start, or encrypted"
    reason = error
    if not error and (damage or lost):
        read = f"{(duration or 0) / SECOND:.1f} s were read"
        if facts and duration and facts.duration and facts.duration > duration + SECOND:
            read = f"{duration / SECOND:.1f} s of {facts.duration / SECOND:.1f} s were read"
        start = max(damage[0].start, 0) / SECOND if damage else 0
        fault = (
            "cut short or damaged at its end"
            if damage and damage[0].end == FOREVER
            else f"damaged at {start:.1f} s"
        )
        dropped = f", and {len(lost)} of its clips had to be left out" if lost else ""
        reason = f"the file is {fault}: {read}{dropped}; copy or download it again for the rest"
    return {
        "video_id": file.video_id,
        "file_id": file.file_id,
        "source": file.source,
        "fingerprint": file.fingerprint,
        "status": FAILED if error else PARTIAL if reason else OK,
        "reason": reason,
        "duration_s": None if duration is None else duration / SECOND,
        "lost_clips": lost,
        **{name: getattr(facts, name, None) for name in ("codec", "width", "height", "frame_rate")},
    }
