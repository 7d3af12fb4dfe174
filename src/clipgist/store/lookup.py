"""Finds a store's clips by the names that users give them, and the keywords that describe them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.inputs.names import videos_named
from clipgist.messages import abbreviate_list
from clipgist.store.reader import Store
from clipgist.tables.clock import clock_seconds

# A clip's id gives its start to the millisecond.
_START_TOLERANCE_S = 0.0005


def clips_named(store: Store, clips: pa.Table, name: str) -> pa.Table:
    """Return the rows of `clips` that a name means, of which there is at least one.

    Args:
        store: The store.
        clips: Its table of clips, with their ids and times.
        name: A clip's id, a video for all of its clips, or VIDEO@TIME for the clip at that time. A video is
            named by its id or by its file's name, and a time is in seconds or as 1:23.

    Raises:
        UsageError: The name means no clip, or could mean several videos.
    """
    name = storage.printable(name)
    if exact := _where(clips, "clip_id", name):
        return exact
    if whole := _clips_of_video(store, clips, name):
        return whole
    video, _, time = name.rpartition("@")
    if not (video and (of_video := _clips_of_video(store, clips, video))):
        examples = abbreviate_list(pc.unique(clips["video_id"]).to_pylist(), 3)
        known = f"Its videos are {examples}, and a clip's id is like {clips['clip_id'][0]}" if clips else ""
        raise UsageError(f"{store.location} has no clip or video {name!r}. {known or 'It has no clips'}")
    seconds = float(time) if re.fullmatch(r"\d+(\.\d*)?", time) else clock_seconds(time)
    if seconds is None:
        raise UsageError(f"{name!r} needs a time after the @, in seconds or as 1:23")
    return _clip_at(of_video, seconds)


def describe_clips(store: Store, clips: pa.Table) -> list[dict[str, Any]]:
    """Return the ids, times and keywords of some clips. A clip's keywords are those of every prompt."""
    keywords = _keywords_of(store, clips["clip_id"].to_pylist())
    rows = clips.select(["video_id", "start_s", "end_s", "clip_id"]).to_pylist()
    return [row | {"keywords": list(dict.fromkeys(keywords[row["clip_id"]]))} for row in rows]


def _keywords_of(store: Store, clip_ids: Sequence[str]) -> dict[str, list[str]]:
    keywords: dict[str, list[str]] = {clip_id: [] for clip_id in clip_ids}
    wanted = pa.array(clip_ids, pa.string())
    for name, feature in store.variants.items():
        if column := feature.words_column:
            for _, part in store.parts(name, ["clip_id", column]):
                for row in part.filter(pc.is_in(part["clip_id"], wanted)).to_pylist():
                    keywords[row["clip_id"]] += row[column] or []
    return keywords


def _where(clips: pa.Table, column: str, value: str) -> pa.Table:
    return clips.filter(pc.equal(clips[column], value))


def _clips_of_video(store: Store, clips: pa.Table, name: str) -> pa.Table:
    """Return the clips of a video, or of one ready-cut file. There are none if nothing has that name."""
    if found := _where(clips, "video_id", name) or _where(clips, "file_id", name):
        return found
    aliases = [name, storage.absolute(name)] if name and "://" not in name else [name]
    video_ids = sorted({one for ids in videos_named(store.inputs(), aliases).values() for one in ids})
    if len(video_ids) > 1:
        raise UsageError(
            f"{name!r} could be any of the videos {abbreviate_list(video_ids)}; name one of those"
        )
    return _where(clips, "video_id", video_ids[0]) if video_ids else found


def _clip_at(clips: pa.Table, seconds: float) -> pa.Table:
    """Return the clip of one video that starts at a time, or else the one whose middle is nearest to it."""
    starts = clips["start_s"].to_numpy()
    ends = clips["end_s"].to_numpy()
    if (starts_there := np.abs(starts - seconds) <= _START_TOLERANCE_S).any():
        return clips.slice(starts_there.argmax(), 1)
    holds_it = (starts <= seconds) & (seconds < ends)
    distances = np.abs((starts + ends) / 2 - seconds)
    if not holds_it.any():
        nearest = clips.slice(distances.argmin(), 1).to_pylist()[0]
        raise UsageError(
            f"{nearest['video_id']} has no clip at {seconds:g} s. The nearest is {nearest['clip_id']}, "
            f"from {nearest['start_s']:g} to {nearest['end_s']:g} s"
        )
    return clips.slice(np.where(holds_it, distances, np.inf).argmin(), 1)
