"""Writes one video's highlights into its folder, replacing only what an earlier run wrote there."""

import mmap
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Sequence

from clipgist import storage
from clipgist.editing import chapters
from clipgist.editing.edl import timeline_edl
from clipgist.editing.plan import MARK, Plan
from clipgist.editing.reel import write_clips, write_reel
from clipgist.editing.thumbnail import thumbnail_jpeg
from clipgist.editing.timeline import timeline_otio
from clipgist.errors import UsageError
from clipgist.store.output_kinds import has_keys, read_json, starts_with
from clipgist.store.outputs import OutputFile, OutputKind, claim_file, claim_folder
from clipgist.tables.writing import to_json
from clipgist.video import boxes
from clipgist.video.structure import peek, size_of

SUMMARY = "highlights.json"
REEL = "reel.mp4"
MAKERS: dict[str, Callable[[Plan], bytes]] = {
    "thumbnail.jpg": thumbnail_jpeg,
    "chapters.vtt": chapters.chapters_vtt,
    "timeline.otio": timeline_otio,
    "timeline.edl": timeline_edl,
}
"""The small files, each with the function that makes it from a plan that has segments."""

_CLIP = re.compile(r"clips/\d+\.mp4")
_TAG_BYTES = 1 << 12


def _is_marked_mp4(location: str) -> bool:
    with storage.open_file(location, range_bytes=_TAG_BYTES) as file:
        tags = boxes.find(file, boxes.Box(b"", 0, 0, size_of(file)), b"moov", b"udta")
        return tags is not None and MARK.encode() in peek(file, tags.body, _TAG_BYTES)


HIGHLIGHTS = OutputKind(
    "a file of highlights",
    {
        "json": lambda location: has_keys(read_json(location), "segments", "reel_s", "source"),
        "mp4": _is_marked_mp4,
        "jpg": starts_with(rb"\xff\xd8.{,64}" + MARK.encode()),
        "vtt": starts_with(chapters.PATTERN.encode() + rb"\Z"),
        "otio": starts_with(rb'\{.{,200}"generator": "' + MARK.encode()),
        "edl": starts_with(rb"TITLE: .{,2000}\* COMMENT: " + MARK.encode()),
    },
    MARK,
)


def is_earlier_output(location: str) -> bool:
    """Tell whether a file is a reel or a clip that `highlights` wrote."""
    is_named_so = location.endswith(f"/{REEL}") or _CLIP.fullmatch("/".join(location.split("/")[-2:]))
    return bool(is_named_so) and storage.stat(location) is not None and _is_marked_mp4(location)


class HighlightsFolder:
    """Holds the place of one video's files. Making one checks that they may be written there.

    Args:
        path: The folder, on a disk or on object storage.
        video: The location of the video.
        inputs: The files that the command reads, which are never overwritten.
        force: Whether to overwrite files that are not this video's earlier highlights.

    Raises:
        UsageError: Something there would be lost.
    """

    def __init__(self, path: str, video: str, inputs: Sequence[str], *, force: bool) -> None:
        self.location = claim_folder(path)
        claim_folder(f"{self.location}/clips")
        self._source = storage.printable(video)
        self._inputs = [given for given in inputs if given == video or given.startswith(f"{self.location}/")]
        self._force = force
        for name in (SUMMARY, REEL, *MAKERS, *self._present_clips()):
            self._claim(name)
        earlier = read_json(f"{self.location}/{SUMMARY}")
        other = str(earlier["source"]) if has_keys(earlier, "source") else self._source
        if not force and other != self._source and _is_another_file(other, video):
            raise UsageError(
                f"{self.location} holds the highlights of another video, {other}, which would be lost. "
                "Name another --out, or replace them with --force"
            )

    def write(self, plan: Plan, on_progress: Callable[[float], None] = lambda _: None) -> list[str]:
        """Make a plan's files and return their names. Nothing is replaced until all have been made."""
        videos = [REEL, *plan.clip_names] if plan.segments else []
        small = {name: make(plan) for name, make in MAKERS.items()} if plan.segments else {}
        small[SUMMARY] = to_json({"source": self._source} | plan.as_dict(), indent=1).encode()
        files = {name: self._claim(name) for name in (*videos, *small)}
        with tempfile.TemporaryDirectory(prefix="clipgist-") as drafts:
            paths = [os.path.join(drafts, posixpath.basename(name)) for name in videos]
            if paths:
                write_reel(plan, paths[0], on_progress)
                write_clips(plan, paths[0], paths[1:])
            # The summary goes first and comes back last, so it never describes another run's files.
            for name in (SUMMARY, *({REEL, *MAKERS, *self._present_clips()} - files.keys())):
                self._delete_if_ours(name)
            for name, path in zip(videos, paths, strict=True):
                _copy(path, files[name])
        for name, data in small.items():
            files[name].write(data)
        return list(files)

    def _claim(self, name: str) -> OutputFile:
        return claim_file(f"{self.location}/{name}", HIGHLIGHTS, inputs=self._inputs, force=self._force)

    def _present_clips(self) -> list[str]:
        names = (
            f"clips/{posixpath.basename(entry.location)}" for entry in storage.walk(f"{self.location}/clips")
        )
        return list(filter(_CLIP.fullmatch, names))

    def _delete_if_ours(self, name: str) -> None:
        location = f"{self.location}/{name}"
        if storage.stat(location) and HIGHLIGHTS.recognisers[name.rpartition(".")[2]](location):
            storage.delete(location)


def _is_another_file(earlier: str, video: str) -> bool:
    """Tell whether an earlier run's video is not this one. If it is gone from a disk, it may have moved."""
    return storage.is_remote(earlier) or (os.path.isfile(earlier) and not storage.is_same(earlier, video))


def _copy(path: str, file: OutputFile) -> None:
    """Write a local file to its place without reading it all into memory."""
    with open(path, "rb") as draft:
        file.write(memoryview(mmap.mmap(draft.fileno(), 0, access=mmap.ACCESS_READ)))
