"""Joins the fingerprints of a file's clips into tracks, which follow its picture through time."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.extraction.spec import CLIPS
from clipgist.store.part_files import rows_of
from clipgist.store.reader import Store
from clipgist.store.schemas import FINGERPRINT
from clipgist.video.fingerprint import CELLS, EDGE_FRAMES, SLOT
from clipgist.video.spans import SECOND

Pictures = NDArray[np.uint8]

# Brightness runs from 0 to 255. A picture whose standard deviation is less has nothing to recognise.
MIN_CONTRAST = 3


class Tracks(NamedTuple):
    """Holds a track for each unbroken run of clips. Models keep these, so their form must never change."""

    pictures: Pictures
    """Two pictures for each second, one track after another, as (pictures, CELLS)."""
    lengths: Indices
    """How many pictures each track has."""
    edges: Pictures
    """Each track's first two frames and its last two, as (tracks, EDGE_FRAMES, CELLS)."""
    videos: Indices
    """Each track's video, as a number."""

    def where(self, kept: Mask) -> "Tracks":
        """Keep some of the tracks."""
        pictures = self.pictures[np.repeat(kept, self.lengths)]
        return Tracks(pictures, self.lengths[kept], self.edges[kept], self.videos[kept])

    def followed_by(self, others: "Tracks", first_video: int) -> "Tracks":
        """Add the tracks of other videos, which are numbered on from `first_video`."""
        renumbered = others._replace(videos=others.videos + first_video)
        return Tracks._make(np.concatenate([self[field], renumbered[field]]) for field in range(len(self)))


class ClipFingerprint(NamedTuple):
    """Holds one clip's fingerprint, with its video's number, its file and its start in seconds."""

    video: int
    file_id: str
    start_s: float
    fingerprint: bytes


def read_tracks(store: Store, numbers: dict[str, int]) -> Tracks:
    """Make the tracks of the store's clips that have fingerprints. `numbers` numbers its videos."""
    rows = rows_of(store.table(CLIPS, ["video_id", "file_id", "start_s", FINGERPRINT]))
    return make_tracks(
        ClipFingerprint(numbers[row["video_id"]], row["file_id"], row["start_s"], row[FINGERPRINT])
        for row in rows
        if row[FINGERPRINT]
    )


def make_tracks(clips: Iterable[ClipFingerprint]) -> Tracks:
    """Make tracks of clips that come a video at a time."""
    pictures = bytearray()
    edges = bytearray()
    lengths = []
    videos = []
    for video, video_clips in groupby(clips, key=lambda clip: clip.video):
        for _, file_clips in groupby(sorted(video_clips), key=lambda clip: clip.file_id):
            for slots, run_edges in _runs(file_clips):
                smooth = _smoothed(slots)
                pictures += smooth.tobytes()
                edges += run_edges
                lengths.append(len(smooth))
                videos.append(video)
    return Tracks(
        np.frombuffer(pictures, np.uint8).reshape(-1, CELLS),
        np.array(lengths, np.intp),
        np.frombuffer(edges, np.uint8).reshape(-1, EDGE_FRAMES, CELLS),
        np.array(videos, np.intp),
    )


def _runs(clips: Iterable[ClipFingerprint]) -> Iterator[tuple[bytearray, bytes]]:
    """Yield the slots and the edge frames of each run of a file's clips that touch or overlap."""
    header = EDGE_FRAMES * CELLS
    slots = bytearray()
    edges = b""
    start_s = 0.0
    for clip in clips:
        place = CELLS * round((clip.start_s - start_s) * SECOND / SLOT)
        # Rounding can leave one slot between two clips that touch.
        if edges and place > len(slots) + CELLS:
            yield slots, edges
            edges = b""
        if not edges:
            slots = bytearray()
            edges = clip.fingerprint[:header]
            start_s = clip.start_s
            place = 0
        if place > len(slots):
            slots += slots[-CELLS:]
        slots += clip.fingerprint[header + len(slots) - place :]
        edges = edges[: header // 2] + clip.fingerprint[header // 2 : header]
    if edges:
        yield slots, edges


def _smoothed(slots: bytearray) -> Pictures:
    """Halve the rate of the slots, and blur them in time so that a picture between two is near their mean."""
    padded = np.frombuffer(slots[:CELLS] + slots + slots[-CELLS:], np.uint8).reshape(-1, CELLS).astype(int)
    blurred = padded[:-3:2] + 3 * (padded[1:-2:2] + padded[2:-1:2]) + padded[3::2]
    return np.asarray((blurred + 4) // 8, np.uint8)
