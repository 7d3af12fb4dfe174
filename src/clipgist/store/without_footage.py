"""Adds videos to a store that knows them only by their imported vectors."""

from collections.abc import Mapping

import pyarrow as pa

from clipgist.errors import UsageError
from clipgist.extraction.outcome import OK
from clipgist.extraction.spec import CLIPS
from clipgist.inputs.identity import InputFile
from clipgist.store.reader import Store
from clipgist.store.schemas import SCHEMAS, VIDEOS
from clipgist.store.writer import Writer
from clipgist.video.flags import Flags
from clipgist.video.spans import SECOND, ClipGrid, microseconds

# This stands where the folder of such a video's file would be.
_NO_FOLDER = "<imported>/"
_LONGEST_SECONDS = 86_400


def has_footage(store: Store) -> bool:
    """Tell whether `extract` has put anything into a store."""
    return bool(store.variants) or any(not file.source.startswith(_NO_FOLDER) for file in store.inputs())


def clips_of(durations: Mapping[str, float], clip_settings: Mapping[str, float], source: str) -> pa.Table:
    """Return the rows of `clips/` for videos of these lengths in seconds, cut as `extract` would cut them."""
    grid = ClipGrid.from_seconds(clip_settings["clip_seconds"], clip_settings["stride_seconds"])
    unflagged = dict.fromkeys(Flags._fields, False)
    tables = [SCHEMAS[CLIPS].empty_table()]
    for video_id, seconds in sorted(durations.items()):
        if not video_id:
            raise UsageError(f"{source} has a row without a video_id")
        if not 0 < seconds <= _LONGEST_SECONDS:
            raise UsageError(
                f"{source} makes {video_id} {seconds:,g} s long. Times must be seconds from the video's "
                "start, and a video with one row needs start_s and end_s"
            )
        duration = microseconds(seconds)
        rows = []
        for number in grid.indices(duration):
            start, end = (time / SECOND for time in grid.span(number, duration))
            ids = {"video_id": video_id, "file_id": video_id, "clip_id": f"{video_id}@{start:.3f}"}
            rows.append(ids | {"start_s": start, "end_s": end, "clip_number": number} | unflagged)
        tables.append(pa.Table.from_pylist(rows, SCHEMAS[CLIPS]))
    return pa.concat_tables(tables).combine_chunks()


def add_videos(writer: Writer, durations: Mapping[str, float], clips: pa.Table) -> None:
    """Store videos that have no file, with the clips that `clips_of` gave them."""
    files = {file.file_id: file for file in writer.store.inputs()}
    files |= {video_id: InputFile(video_id, video_id, _NO_FOLDER + video_id, None) for video_id in durations}
    writer.put_inputs(files.values())
    videos = [
        {"video_id": video_id, "file_id": video_id, "source": files[video_id].source}
        | {"status": OK, "duration_s": seconds, "lost_clips": []}
        for video_id, seconds in durations.items()
    ]
    writer.commit({CLIPS: clips.to_pylist(), VIDEOS: videos})
