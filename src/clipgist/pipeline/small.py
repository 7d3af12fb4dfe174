"""A job so small that starting Ray would be much of it runs in this process, through the same pass."""

import os
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue

from clipgist.encoders.variants import Audio
from clipgist.features.local import MAX_THREADS, LocalPass, cores
from clipgist.features.work import Clip, Piece, PieceEnd, Recipe
from clipgist.pipeline.tasks import FileWork

# About twice what Ray takes to start.
_SMALL_SECONDS = 20
# Rough seconds of one core for an image or a clip's sound.
_NETWORK_COST = 0.06


def named_cluster(address: str | None) -> str | None:
    """The Ray that this process is in or is pointed at, if any. `local` is a private one."""
    is_inside = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return "auto" if is_inside else address or os.environ.get("RAY_ADDRESS") or None


def is_private(address: str | None) -> bool:
    """Whether the work stays on this machine."""
    return named_cluster(address) in (None, "local")


def is_small(work: Sequence[FileWork], recipe: Recipe) -> bool:
    passes = recipe.images + len(recipe.of_kind(Audio))
    cost = sum(file.cost + len(file.clips) * passes * _NETWORK_COST for file in work)
    return not recipe.route and cost < _SMALL_SECONDS * min(cores(), MAX_THREADS)


def run_here(
    tasks: Sequence[Sequence[Piece]], recipe: Recipe, *, stall_seconds: float
) -> Generator[Clip | PieceEnd, None, None]:
    """Results as they come. The job is small, so they may all wait in memory."""
    pieces, results = (
        deque(piece for task in tasks for piece in task),
        SimpleQueue[Clip | PieceEnd | Exception](),
    )
    to_end, lanes, stopped = len(pieces), min(cores(), MAX_THREADS, len(pieces) or 1), threading.Event()

    def work() -> None:
        try:
            while piece := _next_of(pieces):
                for item in own.run(piece, stall_seconds=stall_seconds):
                    if stopped.is_set():
                        return
                    results.put(item)
        except Exception as error:
            results.put(error)

    with closing(LocalPass(recipe, threads=cores() // lanes, lanes=lanes)) as own:
        try:
            for _ in range(lanes):
                threading.Thread(target=work, daemon=True).start()  # Ctrl-C must not wait for a decoder.
            while to_end:
                if isinstance(item := results.get(), Exception):
                    raise item
                to_end -= isinstance(item, PieceEnd)
                yield item
        finally:
            stopped.set()


def _next_of(pieces: deque[Piece]) -> Piece | None:
    with suppress(IndexError):
        return pieces.popleft()
    return None
