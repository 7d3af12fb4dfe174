"""Scoring many videos side by side, without Ray."""

import posixpath
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from clipgist import storage
from clipgist.errors import ClipgistError, VideoError
from clipgist.features.local import cores
from clipgist.inputs.sources import find_files
from clipgist.models.model import Caption, Model
from clipgist.models.scores import VideoScore


def name_videos(sources: Sequence[str]) -> dict[str, str]:
    """Each file's location, and its path from the folder that they all share."""
    locations = list(find_files(sources).files)
    shared = posixpath.commonprefix(locations).rpartition("/")[0] + "/"
    return {location: storage.printable(location.removeprefix(shared)) for location in locations}


def score_many(
    model: Model, videos: Mapping[str, str], caption: Caption = ()
) -> Iterator[VideoScore | ClipgistError]:
    """In order. A bad file gives its error, and the rest go on."""
    workers = min(cores(), len(videos))

    def score(location: str) -> VideoScore | ClipgistError:
        try:
            return model.score(location, name=videos[location], threads=cores() // workers, caption=caption)
        except VideoError as error:
            return error

    if workers == 1:
        yield from map(score, videos)
        return
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Future[VideoScore | ClipgistError]] = deque(pool.submit(score, video) for video in videos)
    try:
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
