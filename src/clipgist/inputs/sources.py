"""From the sources that a user names to a list of files."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from clipgist import storage
from clipgist.errors import UsageError, cause
from clipgist.inputs.manifest import Placement, read_manifest
from clipgist.storage import Entry
from clipgist.tables.reading import SUFFIXES as TABLE_SUFFIXES

VIDEO_SUFFIXES = frozenset(
    [
        ".3g2",
        ".3gp",
        ".264",
        ".265",
        ".asf",
        ".avi",
        ".divx",
        ".dv",
        ".f4v",
        ".flv",
        ".gif",
        ".h264",
        ".h265",
        ".hevc",
        ".ivf",
        ".m2t",
        ".m2ts",
        ".m2v",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".mxf",
        ".nut",
        ".ogv",
        ".qt",
        ".rm",
        ".rmvb",
        ".ts",
        ".vob",
        ".webm",
        ".wmv",
        ".y4m",
    ]
)
IMAGE_SUFFIXES = frozenset((".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"))
# yt-dlp's unfinished downloads and merges.
_UNFINISHED = re.compile(r"\.(part|ytdl|part-frag\d+|temp\.\w+)$", re.IGNORECASE)
_UNMERGED = re.compile(r"\.f\d+\.\w+$")
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class Found:
    location: str
    fingerprint: str | None
    """Size and time of last change. None where a listed file is not there."""
    size: int = 0
    placement: Placement | None = None


@dataclass
class Listing:
    files: dict[str, Found] = field(default_factory=dict)
    left_out: int = 0

    def add(self, location: str, entry: Entry | None, placement: Placement | None = None) -> None:
        known = self.files.get(location)
        if known and known.placement and placement and known.placement != placement:
            raise UsageError(f"{location} is listed twice, with different video_id or start_s")
        placement = placement or (known.placement if known else None)
        if entry is None or entry.size < 0:
            self.files[location] = Found(location, None, 0, placement)
        else:
            self.files[location] = Found(location, entry.fingerprint, entry.size, placement)


def find_files(sources: Sequence[str], *, store: str | None = None) -> Listing:
    """Each file once, however often it is named. What lies inside `store` is never taken for input."""
    # A shell turns `videos/*` into names, sidecars and all.
    named = _without_companions(sources) or sources
    listing = Listing(left_out=len(sources) - len(named))
    for source in named:
        try:
            _add_source(listing, source, store)
        except OSError as error:
            raise UsageError(f"{error.filename or source}: {cause(error)}") from error
    return listing


def _add_source(listing: Listing, source: str, store: str | None) -> None:
    location = storage.absolute(source)
    entry = storage.stat(location)
    if entry and _suffix(location) in TABLE_SUFFIXES:
        rows = read_manifest(location)
        listed = storage.for_each(storage.stat, [path for path, _ in rows])
        for (path, placement), found in zip(rows, listed, strict=True):
            listing.add(path, found, placement)
    elif entry:
        listing.add(location, entry)
    else:
        entries = storage.walk(location) or (_glob(source) if _WILDCARD.search(source) else [])
        chosen = _choose(listing, [e for e in entries if not (store and e.location.startswith(store + "/"))])
        if not chosen:
            raise UsageError(_nothing_found(source, location, entries))
        for entry in chosen:
            listing.add(entry.location, entry)


def _stem(location: str) -> str:
    return os.path.splitext(location)[0]


def _without_companions(names: Sequence[str]) -> list[str]:
    """Less unfinished downloads, and the thumbnails, subtitles and unmerged parts of videos among them."""
    names = [name for name in names if not _UNFINISHED.search(name)]
    videos = {_stem(name) for name in names if _suffix(name) in VIDEO_SUFFIXES}

    def accompanies(name: str) -> bool:
        if _suffix(name) in VIDEO_SUFFIXES:
            return bool(_UNMERGED.search(name)) and _stem(_stem(name)) in videos
        if not _suffix(name) or _suffix(name) in TABLE_SUFFIXES or _stem(name).endswith("*"):
            return False
        return (_stem(name) in videos or _stem(_stem(name)) in videos) and not os.path.isdir(name)

    return [name for name in names if not accompanies(name)]


def _suffix(location: str) -> str:
    return os.path.splitext(location)[1].lower()


def _choose(listing: Listing, entries: Sequence[Entry]) -> list[Entry]:
    """The videos among some files. Images count only where nothing suggests that they are thumbnails."""
    kept = set(_without_companions([entry.location for entry in entries]))
    videos = [e for e in entries if e.location in kept and _suffix(e.location) in VIDEO_SUFFIXES]
    images = [e for e in entries if e.location in kept and _suffix(e.location) in IMAGE_SUFFIXES]
    downloads = any(_UNFINISHED.search(e.location) or e.location.endswith(".info.json") for e in entries)
    if downloads or any(_suffix(video.location) != ".gif" for video in videos):
        listing.left_out += len(images)
        return videos
    return sorted(videos + images)


def _glob(pattern: str) -> list[Entry]:
    if storage.is_remote(pattern):
        folder = _WILDCARD.split(pattern, maxsplit=1)[0].rpartition("/")[0]
        parts = pattern.split("/")
        return [entry for entry in storage.walk(folder) if _matches(entry.location.split("/"), parts)]
    entries = []
    for path in map(storage.absolute, glob.glob(os.path.expanduser(pattern), recursive=True)):
        entries += [entry] if (entry := storage.stat(path)) else storage.walk(path)
    return sorted(set(entries))


def _matches(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob matches a path or one of its folders, as it would on a disk."""
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return _matches(names, parts[1:]) or _matches(names[1:], parts)
    return fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])


def _nothing_found(source: str, location: str, entries: Iterable[Entry]) -> str:
    remedy = "Put videos there, or name other files, folders, globs or manifests as SOURCE"
    if suffixes := sorted({_suffix(entry.location) or "no extension" for entry in entries}):
        return f"no videos in {source}, only files with {', '.join(suffixes[:8])}. {remedy}"
    if os.path.isdir(location) or _WILDCARD.search(source) or storage.is_remote(source):
        return f"no videos in {source}. {remedy}"
    return f"no videos at {source}: there is no file or folder {location}. {remedy}"
