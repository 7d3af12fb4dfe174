"""Results as the store's rows."""

from collections.abc import Sequence
from typing import Any

from clipgist.features.outcome import outcome_of
from clipgist.features.work import Clip, PieceEnd
from clipgist.inputs.identity import InputFile
from clipgist.video.spans import SECOND, ClipGrid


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
    outcome = outcome_of(ends, grid)._asdict()
    facts = outcome.pop("facts")
    return {
        "video_id": file.video_id,
        "file_id": file.file_id,
        "source": file.source,
        "fingerprint": file.fingerprint,
        **outcome,
        **{name: getattr(facts, name, None) for name in ("codec", "width", "height", "frame_rate")},
    }
