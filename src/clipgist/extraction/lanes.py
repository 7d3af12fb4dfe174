"""Decodes chunks side by side on this machine. A lane is one child process, and the thread that reads it."""

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import replace
from queue import SimpleQueue

from clipgist.cpus import MAX_THREADS
from clipgist.extraction.guarded import guarded_decode
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.video.process import decoder_pool

# Each lane may run this many pictures ahead, which keeps it at work while torch is imported.
_PICTURES_AHEAD = 32


def lane_count(chunks: int, threads: int) -> int:
    """Return how many of so many chunks are worked on side by side."""
    return min(threads, MAX_THREADS, chunks or 1)


def decode_side_by_side(
    chunks: Sequence[VideoChunk], spec: ExtractionSpec, *, threads: int, stall_seconds: float
) -> Generator[Clip | ChunkResult, None, None]:
    """Yield clips as they come. Each chunk's come in order, and are followed by its result.

    Args:
        chunks: The chunks, in the order in which to start them.
        spec: What to make of each clip.
        threads: The decoding threads of all lanes together.
        stall_seconds: How long a decoder may make no progress before it is given up.
    """
    lanes = lane_count(len(chunks), threads)
    waiting = deque(replace(chunk, threads=min(threads // lanes, MAX_THREADS)) for chunk in chunks)
    if len(chunks) == 1:  # The caller's thread reads a lone child, so that closing ends it at once.
        yield from _decode_waiting(waiting, spec, stall_seconds)
        return
    results = SimpleQueue[Clip | ChunkResult | Exception]()
    room = threading.Semaphore(lanes * _clips_ahead(spec))
    stopped = threading.Event()

    def run_lane() -> None:
        try:
            with closing(_decode_waiting(waiting, spec, stall_seconds)) as items:
                for item in items:
                    room.acquire()
                    if stopped.is_set():
                        return
                    results.put(item)
        except Exception as error:
            results.put(error)

    try:
        for _ in range(lanes):
            # The context may pace the decoders. Ctrl-C must not wait for one.
            threading.Thread(target=copy_context().run, args=[run_lane], daemon=True).start()
        unfinished = len(chunks)
        while unfinished:
            if isinstance(item := results.get(), Exception):
                raise item
            room.release()
            if isinstance(item, ChunkResult):
                unfinished -= 1
            yield item
    finally:
        stopped.set()
        room.release(lanes)


def _clips_ahead(spec: ExtractionSpec) -> int:
    pictures = spec.inputs_a_clip("encoder") + spec.inputs_a_clip("language_model")
    return max(int(_PICTURES_AHEAD / max(pictures, 1)), 2)


def _decode_waiting(
    waiting: deque[VideoChunk], spec: ExtractionSpec, stall_seconds: float
) -> Generator[Clip | ChunkResult, None, None]:
    for chunk in _take_each(waiting):
        with decoder_pool.borrow() as child:
            for item in guarded_decode(child, chunk, spec, stall_seconds=stall_seconds):
                if isinstance(item, Clip):
                    yield item
        yield item  # The child is free again before anyone learns that the chunk has ended.


def _take_each(waiting: deque[VideoChunk]) -> Iterator[VideoChunk]:
    """Yield chunks from a queue that other threads take from too, until it is empty."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
