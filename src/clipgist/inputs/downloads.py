"""Tells which of the files that yt-dlp leaves is the video, and pairs unmerged video and audio streams."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple

from clipgist import storage
from clipgist.errors import ClipgistError
from clipgist.settings.extract import STALL_SECONDS

INFO_SUFFIX = ".info.json"
UNFINISHED = re.compile(r"\.(part|ytdl|part-frag\d+|temp\.\w+)$", re.IGNORECASE)
# With --keep-video, a download that was cut or converted stays under such a name.
_BEFORE_EDITING = re.compile(r"(.+)\.(uncut|orig)\.\w+")
# A format id can be any text, yet `walk.final.mp4` is not a stream. Ids of these forms are accepted without
# looking them up in the info file.
_USUAL_FORMAT = re.compile(r"\d.*|(hls|dash|http|https|hds|mss|ism|audio|video)([-_=\d].*)?", re.IGNORECASE)
_MAX_INFO_BYTES = 256 << 20

_Track = Literal["picture", "sound"] | None


class Streams(NamedTuple):
    """Holds the separately downloaded video and audio streams among some files."""

    spare: set[str]
    """The files that are not to be read as videos: audio streams, and streams that were merged or repeated.
    """
    sounds: dict[str, str]
    """The audio file of each video stream that was never merged with it."""
    downloads: set[str]
    """The streams' paths without format id or extension. Their sidecars are named after these."""


def download_of(location: str, format_ids: Callable[[str], Collection[str]] | None = None) -> str | None:
    """Return NAME for a stream that is called NAME.fFORMAT.EXT, and None for any other file."""
    if ".f" not in location:
        return None
    folder, slash, name = os.path.splitext(location)[0].rpartition("/")
    for mark in reversed(list(re.finditer(r"(?<=.)\.f", name))):
        download = folder + slash + name[: mark.start()]
        format_id = name[mark.end() :]
        if _USUAL_FORMAT.fullmatch(format_id) or format_id in (format_ids or _format_ids)(download):
            return download
    return None


def info_file_of(location: str) -> str:
    """Return the path of a video's .info.json sidecar, which need not exist."""
    beside = os.path.splitext(location)[0] + INFO_SUFFIX
    download = download_of(location)
    return download + INFO_SUFFIX if download and not _exists(beside) else beside


def title_of(location: str) -> str:
    """Return the title in a video's .info.json sidecar. It is empty if there is none."""
    title = _read_info(info_file_of(location)).get("title")
    return title if isinstance(title, str) else ""


def sort_streams(videos: Sequence[str], sounds: Sequence[str], is_known: Callable[[str], bool]) -> Streams:
    """Find and pair yt-dlp's separate streams.

    Args:
        videos: Files that have a video's extension.
        sounds: Files that have an audio extension.
        is_known: Tells whether a file has been read as a video before, which saves opening it.
    """
    stems = {os.path.splitext(video)[0] for video in videos}
    format_ids = cache(_format_ids)
    by_download = defaultdict(list)
    for location in (*videos, *sounds):
        if download := download_of(location, format_ids):
            by_download[download].append(location)
    streams = Streams(set(), {}, set(by_download))
    for video in videos:
        edited = _BEFORE_EDITING.fullmatch(video)
        if edited and edited[1] in stems and _exists(edited[1] + INFO_SUFFIX):
            streams.spare.add(video)
    named_as_videos = set(videos)
    for download, locations in by_download.items():
        # A file with an info file of the same name is a download whose title only looks like a stream's.
        files = [file for file in locations if not _exists(os.path.splitext(file)[0] + INFO_SUFFIX)]
        if download in stems:
            streams.spare.update(files)
            continue
        tracks = _tracks(files, named_as_videos, is_known)
        pictures = sorted((file for file in files if tracks[file] == "picture"), key=is_known, reverse=True)
        sound = next((file for file in files if tracks[file] == "sound"), None)
        if pictures and (sound or _exists(download + INFO_SUFFIX)):
            streams.spare.update(file for file in files if file != pictures[0])
            if sound:
                streams.sounds[pictures[0]] = sound
    return streams


def _tracks(
    files: Sequence[str], named_as_videos: Collection[str], is_known: Callable[[str], bool]
) -> dict[str, _Track]:
    """Tell what each of a download's streams holds. WebM and MP4 may hold either, and so are opened."""
    tracks: dict[str, _Track] = {file: "sound" for file in files if file not in named_as_videos}
    unsure = [file for file in files if file not in tracks]
    if len(unsure) == 1:
        return tracks | {unsure[0]: "picture"}
    if len(files) == 2 and sum(map(is_known, unsure)) == 1 and _exists(info_file_of(files[0])):
        return {file: "picture" if is_known(file) else "sound" for file in files}
    return tracks | {file: _open_for_track(file) for file in unsure}


def _exists(location: str) -> bool:
    try:
        return storage.stat(location) is not None
    except OSError:
        return False


def _read_info(location: str) -> dict[str, Any]:
    """Return an info file's fields, or none if it is missing or broken. Labelling reports a broken one."""
    with suppress(ClipgistError, ValueError, TypeError, RecursionError):
        return dict(json.loads(storage.read_given(location, _MAX_INFO_BYTES)))
    return {}


def _format_ids(download: str) -> set[str]:
    """Return the formats that a download's info file names."""
    info = _read_info(download + INFO_SUFFIX)
    with suppress(TypeError, AttributeError):
        formats = [info, *(info.get("requested_formats") or ()), *(info.get("formats") or ())]
        return {name for entry in formats for name in str(entry.get("format_id") or "").split("+") if name}
    return set()


def _open_for_track(location: str) -> _Track:
    """Open a file in a decoder process, which it may crash. Return None if it cannot be read."""
    from clipgist.video.process import decoder_pool

    with suppress(ClipgistError, OSError), decoder_pool.borrow() as process:
        [track] = process.stream(_read_track, location, stall_seconds=STALL_SECONDS)
        return track
    return None


def _read_track(location: str, _tick: Callable[[], None]) -> Iterator[_Track]:
    import av

    from clipgist.video.container import open_media

    track: _Track = None
    with suppress(av.FFmpegError), storage.open_file(location) as file, open_media(file) as container:
        if container.streams.video:
            track = "picture"
        elif container.streams.audio:
            track = "sound"
    yield track
