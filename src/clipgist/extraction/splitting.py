"""Splits a lone video into chunks that are decoded side by side, and joins their results again.

That is faster than FFmpeg's own threads, which wait for each other and leave all the summing to one thread.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from clipgist.cpus import MAX_THREADS
from clipgist.errors import ClipgistError
from clipgist.extraction.lanes import decode_side_by_side
from clipgist.extraction.outcome import merge_results
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.storage import is_remote
from clipgist.video.process import decoder_pool
from clipgist.video.reader import VideoDecoder
from clipgist.video.spans import FOREVER, Span

# A chunk's clips wait in memory for the chunks before it, so it holds at most this many of the shortest.
_LONGEST_CHUNK = 8


def split_video(video: VideoChunk, spec: ExtractionSpec, *, stall_seconds: float) -> list[VideoChunk]:
    """Return chunks that cover a whole video and keep its `threads` busy, or the video if none would gain.

    The statistics of every frame need one decoder. A frame that clips share across a cut comes with both.
    """
    if video.threads == 1 or spec.frame_stats or is_remote(video.location):
        return [video]
    try:
        with decoder_pool.borrow() as child:
            cuts = list(child.stream(_find_cuts, video, spec, stall_seconds=stall_seconds))
    except (ClipgistError, OSError):
        return [video]  # Decoding it will say what is wrong.
    if cuts:  # Its length has been checked, and a chunk that does not see the end could not do that again.
        video = replace(video, max_duration=FOREVER)
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    return [replace(video, first=first, stop=stop) for first, stop in bounds]


def decode_in_order(
    chunks: Sequence[VideoChunk], spec: ExtractionSpec, *, stall_seconds: float
) -> Generator[Clip | ChunkResult, None, None]:
    """Decode the chunks from `split_video`, and yield the video's clips in order and then its one result."""
    numbered = [replace(chunk, file_id=str(number)) for number, chunk in enumerate(chunks)]
    waiting: defaultdict[int, deque[Clip | ChunkResult]] = defaultdict(deque)
    ends: list[ChunkResult] = []
    decoded = decode_side_by_side(numbered, spec, threads=chunks[0].threads, stall_seconds=stall_seconds)
    with closing(decoded):
        for item in decoded:
            waiting[int(item.file_id)].append(replace(item, file_id=chunks[0].file_id))
            while due := waiting[len(ends)]:
                if isinstance(first := due.popleft(), Clip):
                    yield first
                else:
                    ends.append(first)
    yield merge_results(ends)


def _find_cuts(video: VideoChunk, spec: ExtractionSpec, tick: Callable[[], None]) -> Iterator[int]:
    """Yield the number of the first clip of each chunk but the first. A damaged file gets none."""
    with VideoDecoder(video.location, tick) as decoder:
        if not decoder.metadata.indexed:
            return
        timeline = decoder.timeline(Span(0, video.max_duration))
    if timeline.damage or timeline.unread or timeline.duration > video.max_duration:
        return
    grid = spec.grid
    clips = grid.indices(timeline.duration)
    lanes = min(video.threads, MAX_THREADS)
    most = len(clips) // spec.fewest_clips
    count = min(lanes * math.ceil(most / (lanes * _LONGEST_CHUNK)), most)
    cuts = [clips[len(clips) * number // count] for number in range(1, count)]
    # Each chunk is decoded from the key frame before it, so key frames that are far apart undo the gain.
    wasted = sum(cut * grid.stride - timeline.key_before(cut * grid.stride) for cut in cuts)
    if wasted <= timeline.duration // 5:
        yield from cuts
