"""Scores many videos in parallel threads, without Ray."""

import posixpath
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial

from clipgist import storage
from clipgist.cpus import cores
from clipgist.errors import ClipgistError, VideoError
from clipgist.extraction.decoding import probe
from clipgist.inputs.sources import find_files
from clipgist.models.model import Caption, Model, OnProgress
from clipgist.models.scores import VideoScore
from clipgist.progress import Progress
from clipgist.video.frames import run_guarded
from clipgist.video.spans import SECOND, clock


def name_videos(sources: Sequence[str]) -> dict[str, str]:
    """Return each video's location and its name, which depends only on the source that found it.

    A file goes by its own name, and one that a folder, glob or manifest found by its path from there.
    """
    names: dict[str, list[str]] = {location: [] for location in find_files(sources).files}
    for source in sources:
        if (given := storage.absolute(source)) in names:
            names[given].append(posixpath.basename(given))
            continue
        folder = _folder_of(given) + "/"
        for location in find_files([source]).files.keys() & names.keys():
            is_inside = location.startswith(folder)
            names[location].append(
                location.removeprefix(folder) if is_inside else posixpath.basename(location)
            )
    return {location: storage.printable(min(candidates, key=len)) for location, candidates in names.items()}


def _folder_of(source: str) -> str:
    """Return a folder itself, the folder of a manifest, or the folder in which a glob starts."""
    if storage.stat(source):
        return posixpath.dirname(source)
    before, *wildcards = re.split(r"[*?\[]", source)
    return posixpath.dirname(before) if wildcards and not storage.walk(source) else source


def score_many(
    model: Model, videos: Mapping[str, str], caption: Caption = (), query: str | None = None
) -> Iterator[VideoScore | ClipgistError]:
    """Yield each video's score in order. A bad file yields its error, and the rest go on.

    `videos` has each video's name by its location. A terminal shows how far the next one has got.
    """
    workers = min(cores(), len(videos))
    watched: dict[str, OnProgress] = {}

    def report(location: str, done_s: float) -> None:
        if progress := watched.get(location):
            progress(done_s)

    def score(location: str) -> VideoScore | ClipgistError:
        try:
            return model.score(
                location,
                name=videos[location],
                threads=cores() // workers,
                caption=caption,
                query=query,
                progress=partial(report, location),
            )
        except VideoError as error:
            return error

    pool = ThreadPoolExecutor(workers)
    # With one worker, the caller's thread scores, so that Ctrl-C stops it at once.
    waiting = deque(
        partial(score, video) if workers == 1 else pool.submit(score, video).result for video in videos
    )
    try:
        for location in videos:
            with scoring_progress(location) as watched[location]:
                result = waiting.popleft()()
            del watched[location]
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def scoring_progress(location: str) -> Iterator[OnProgress]:
    """Show in a terminal how much of a video is scored. Give the function to call with those seconds."""
    shown = sys.stderr.isatty()
    with Progress(shown=shown) as display:
        yield show_scoring(display, location) if shown else lambda _: None


def show_scoring(display: Progress, location: str) -> OnProgress:
    """Say on a display that a video is being scored. Return the function to call with the seconds done."""
    name = storage.printable(posixpath.basename(location))
    length_s = cache(lambda: _length_s(location))

    def show(done_s: float) -> None:
        total_s = max(length_s(), done_s)
        display.part(f"Scoring {name}: {clock(done_s)} of {clock(total_s)}", done_s / total_s)

    display.stage(f"Scoring {name}")
    return show


def _length_s(location: str) -> float:
    """Return a video's length, or 0 if that cannot be read. Scoring then names the cause."""
    with suppress(ClipgistError):
        [(_, duration)] = run_guarded(probe, storage.absolute(location))
        return duration / SECOND
    return 0
