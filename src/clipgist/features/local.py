"""The pass in this process, without Ray: a child decodes while the caller's threads encode."""

import atexit
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing

from clipgist.features.asking import Asker, check_answered
from clipgist.features.child import Children
from clipgist.features.encoding import encode_clips
from clipgist.features.guarded import guarded_decode
from clipgist.features.networks import start_encoders
from clipgist.features.work import Clip, Piece, PieceEnd, Recipe
from clipgist.settings.extract import STALL_SECONDS

# More than this, and the one thread that adds up the frames is what holds a video back.
MAX_THREADS = 8
_BATCH_SIZE = 8

children = Children()
atexit.register(children.close)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def local_pass(
    location: str, recipe: Recipe, *, threads: int | None = None, cells: bool = False
) -> Iterator[Clip | PieceEnd]:
    """A whole video's clips with their features, pooled or by cell, and then its end."""
    start_encoders(recipe)
    piece = Piece("", location, threads=min(threads or cores(), MAX_THREADS))
    asked: deque[tuple[Future[None], Clip]] = deque()
    with children.borrow() as child, closing(Asker(recipe)) as asker:
        for item in guarded_decode(child, piece, recipe, stall_seconds=STALL_SECONDS):
            is_clip = isinstance(item, Clip)
            if isinstance(item, Clip):
                encode_clips([item], batch_size=_BATCH_SIZE, cells=cells)
                asked.append((asker.submit(item), item))
            while len(asked) >= (recipe.concurrency if is_clip else 1):
                answered, clip = asked.popleft()
                answered.result()
                check_answered(clip)
                yield clip
            if not is_clip:
                yield item
