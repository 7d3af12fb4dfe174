"""Runs a job in this process, through the same pass, if starting Ray would be much of its time."""

import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue

from clipgist.cpus import MAX_THREADS, cores
from clipgist.extraction.local import LocalPass
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.pipeline.tasks import RESNET_SECONDS, FileWork

# About twice what Ray takes to start.
_SMALL_SECONDS = 20


def is_small(work: Sequence[FileWork], spec: ExtractionSpec) -> bool:
    """Say whether a job would take little longer than starting Ray does."""
    clip_seconds = spec.cost_a_clip("encoder") * RESNET_SECONDS
    cost = sum(file.cost + len(file.clips) * clip_seconds for file in work)
    return not spec.route and cost < _SMALL_SECONDS * min(cores(), MAX_THREADS)


def lane_count(chunks: int) -> int:
    """Return how many chunks are worked on side by side."""
    return min(cores(), MAX_THREADS, chunks or 1)


def run_local(
    tasks: Sequence[Sequence[VideoChunk]], spec: ExtractionSpec, *, stall_seconds: float
) -> Generator[Clip | ChunkResult, None, None]:
    """Yield results as they come. The job is small, so they may all wait in memory."""
    chunks = deque(chunk for task in tasks for chunk in task)
    results = SimpleQueue[Clip | ChunkResult | Exception]()
    to_end = len(chunks)
    lanes = lane_count(len(chunks))
    stopped = threading.Event()

    def work() -> None:
        try:
            while chunk := _next_of(chunks):
                for item in running.run(chunk, stall_seconds=stall_seconds):
                    if stopped.is_set():
                        return
                    results.put(item)
        except Exception as error:
            results.put(error)

    with closing(LocalPass(spec, threads=cores() // lanes, lanes=lanes)) as running:
        try:
            for _ in range(lanes):
                threading.Thread(target=work, daemon=True).start()  # Ctrl-C must not wait for a decoder.
            while to_end:
                if isinstance(item := results.get(), Exception):
                    raise item
                to_end -= isinstance(item, ChunkResult)
                yield item
        finally:
            stopped.set()


def _next_of(chunks: deque[VideoChunk]) -> VideoChunk | None:
    with suppress(IndexError):
        return chunks.popleft()
    return None
