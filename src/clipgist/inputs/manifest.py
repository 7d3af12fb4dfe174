"""Manifests: tables that list files, and place ready-cut clips in their parent videos."""

import os
import posixpath
from typing import NamedTuple

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.tables.reading import START, read_rows
from clipgist.video.spans import microseconds


class Placement(NamedTuple):
    """The video that a file belongs to, and for a ready-cut clip, when in that video it starts."""

    video_id: str
    start: int | None = None


def read_manifest(location: str) -> list[tuple[str, Placement | None]]:
    """Each row's file and placement. A relative path starts from the manifest's folder."""
    folder, rows = posixpath.dirname(location), []
    owners: dict[Placement, str] = {}
    ready_cut: dict[str, bool] = {}
    required = {"path": ("file", "filename", "filepath")}
    optional = {"video_id": (), "start_s": START}
    for row in read_rows(location, required=required, optional=optional):
        path = os.path.expanduser(row.text("path"))
        if "\0" in path:
            raise row.error("path holds a NUL character")
        try:
            path = storage.absolute(
                path if "://" in path else posixpath.join(folder, path.removeprefix("./"))
            )
        except UsageError as error:
            raise row.error(str(error)) from error
        video_id, start = row.cells.get("video_id"), row.seconds("start_s")
        if start is not None and not video_id:
            raise row.error("start_s needs a video_id, which names the video that the clip was cut from")
        placement = Placement(video_id, None if start is None else microseconds(start)) if video_id else None
        if placement and owners.setdefault(placement, path) != path:
            raise row.error(
                f"{owners[placement]} is video {video_id!r} too; give each of its clips its own start_s"
            )
        if video_id and ready_cut.setdefault(video_id, start is not None) != (start is not None):
            raise row.error(f"some rows of video {video_id!r} have a start_s and some have none")
        rows.append((path, placement))
    if not rows:
        raise UsageError(f"{location} lists no files")
    return rows
