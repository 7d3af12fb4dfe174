"""The pass in this process, without Ray: a child decodes while the caller's thread encodes."""

import atexit
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

from clipgist.features.child import Children
from clipgist.features.encoding import encode_clips
from clipgist.features.guarded import guarded_decode
from clipgist.features.work import Clip, Piece, PieceEnd, Recipe
from clipgist.settings.extract import STALL_SECONDS

if TYPE_CHECKING:
    from clipgist.encoders.gist import GistEncoder

# More than this, and the one thread that adds up the frames is what holds a video back.
MAX_THREADS = 8

children = Children()
atexit.register(children.close)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def local_pass(
    location: str, recipe: Recipe, *, threads: int | None = None, cells: bool = False
) -> Iterator[Clip | PieceEnd]:
    """A whole video's clips with their features, pooled or by cell, and then its end."""
    loading = _load_encoder()
    piece = Piece("", location, threads=min(threads or cores(), MAX_THREADS))
    with children.borrow() as child:
        for item in guarded_decode(child, piece, recipe, stall_seconds=STALL_SECONDS):
            if isinstance(item, Clip):
                if loading.exception():
                    _load_encoder.cache_clear()  # The next call tries again.
                encoder = loading.result()
                encode_clips([item], encoder.cells if cells else encoder, batch_size=len(item.gists))
            yield item


@cache
def _load_encoder() -> "Future[GistEncoder]":
    """In the background, since importing torch takes as long as decoding a clip."""

    def load() -> "GistEncoder":
        from clipgist.encoders.gist import GistEncoder

        return GistEncoder()

    return ThreadPoolExecutor(1).submit(load)
