"""Gets pictures of stored clips, by decoding their videos anew or else from the saved images."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from clipgist import storage
from clipgist.cpus import cores
from clipgist.evaluation.corpus import Corpus
from clipgist.extraction.guarded import guarded_decode
from clipgist.extraction.spec import PREVIEWS, Clip, ExtractionSpec, Output, VideoChunk
from clipgist.inputs.identity import sample_of
from clipgist.settings.extract import STALL_SECONDS
from clipgist.store.reader import Store
from clipgist.video.process import decoder_pool
from clipgist.video.spans import SECOND, ClipGrid, clock

_WIDTH = 360
_FRAMES = 5
_ONE_FRAME = "1"


class Strip(NamedTuple):
    """Holds a titled row of pictures."""

    title: str
    pictures: list[tuple[str, bytes]]
    """Each a caption and a JPEG."""


class Footage:
    """Makes the strips of pictures that illustrate a study."""

    def __init__(self, store: Store, corpus: Corpus) -> None:
        self._store = store
        self._corpus = corpus
        self._files = {file.file_id: file for file in store.inputs()}
        self._videos = {video.video_id: (video, rows) for video, rows in corpus.by_video()}
        self._grid = ClipGrid.from_seconds(*(store.card["clips"][f"{n}_seconds"] for n in ("clip", "stride")))

    def windows(self, video_id: str, windows: Sequence[str]) -> Strip:
        """Return a video's most replayed clip: its first frame, and then its average over each window."""
        video, rows = self._videos[video_id]
        row = rows.start + int(self._corpus.curve[rows].argmax())
        captions = {_ONE_FRAME: "A frame"} | {window: f"W = {window}" for window in windows}
        pictures = self._pictures(row, self._grid, list(captions))
        title = f"{video.title}, at {clock(self._corpus['start_s'][row])}"
        return Strip(
            title, [(captions[window], pictures[window]) for window in captions if window in pictures]
        )

    def frames(self, video_id: str) -> Strip:
        """Return single frames from across a video."""
        video, rows = self._videos[video_id]
        spread = np.unique(np.linspace(rows.start, rows.stop - 1, _FRAMES).astype(int))
        return Strip(f"{video.title}: from start to end", self._first_frames(spread.tolist()))

    def consecutive_frames(self, video_id: str) -> Strip:
        """Return the first frames of clips in a row, around a video's most replayed one."""
        video, rows = self._videos[video_id]
        peak = rows.start + int(self._corpus.curve[rows].argmax())
        first = max(min(peak - _FRAMES // 2, rows.stop - _FRAMES), rows.start)
        run = range(first, min(first + _FRAMES, rows.stop))
        return Strip(f"{video.title}: consecutive clips", self._first_frames(run))

    def _first_frames(self, rows: Sequence[int]) -> list[tuple[str, bytes]]:
        instant = ClipGrid(min(SECOND, self._grid.length), self._grid.stride)
        return [
            (clock(self._corpus["start_s"][row]), picture)
            for row in rows
            for picture in self._pictures(row, instant, [_ONE_FRAME]).values()
        ]

    def _pictures(self, row: int, grid: ClipGrid, windows: Sequence[str]) -> dict[str, bytes]:
        file = self._files[self._corpus["file_id"][row]]
        number = int(self._corpus["clip_number"][row])
        pictures: dict[str, bytes] = {}
        if file.sample and sample_of(file.source) == file.sample:
            chunk = VideoChunk("", file.source, number, number + 1, threads=min(cores(), 4))
            spec = ExtractionSpec(grid, tuple(Output(PREVIEWS, window) for window in windows))
            with decoder_pool.borrow() as decoder:
                for item in guarded_decode(decoder, chunk, spec, stall_seconds=STALL_SECONDS):
                    pictures |= item.pictures if isinstance(item, Clip) else {}
        for window in set(windows) - pictures.keys():
            with suppress(OSError):
                pictures[window] = storage.read(self._store.image_location(file.file_id, number, window))
        return {window: _small(picture) for window, picture in pictures.items()}


def _small(picture: bytes) -> bytes:
    image = np.asarray(cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR))
    size = (_WIDTH, max(round(_WIDTH * image.shape[0] / image.shape[1]), 1))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
