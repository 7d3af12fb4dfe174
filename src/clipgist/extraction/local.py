"""Runs a pass without Ray: child processes decode while threads of this one encode."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import numpy as np

from clipgist.cpus import MAX_THREADS, cores
from clipgist.encoders import networks
from clipgist.encoders.weights import images_at_once
from clipgist.extraction.encoding import LanguageModelPool, check_answered, encode_clips, start_loading
from clipgist.extraction.lanes import lane_count
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.extraction.splitting import decode_in_order, split_video
from clipgist.settings.extract import STALL_SECONDS

_CLIPS_AHEAD = 8
_LARGEST_KEPT_BUFFER = 31 << 20

_Batch = list[Clip | ChunkResult]


# A thread's first pass through a network chooses its kernels anew, so these outlive each video.
_encoding = ThreadPoolExecutor(cores())


class _Encoders:
    """Encodes up to `lanes` batches at once, each on `threads` threads."""

    def __init__(self, spec: ExtractionSpec, *, lanes: int, threads: int) -> None:
        self._turns = threading.Semaphore(lanes)
        self._threads = threads
        self._loading = start_loading(spec, "encoder")
        self._language_model = LanguageModelPool(spec)
        self._pool = ThreadPoolExecutor(max(lanes, spec.concurrency))

    def submit(self, batch: _Batch) -> Future[_Batch]:
        """Start on a batch."""
        return self._pool.submit(self._finish, batch)

    def close(self) -> None:
        """Drop the batches that are still waiting."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._language_model.close()

    def _finish(self, batch: _Batch) -> _Batch:
        clips = [item for item in batch if isinstance(item, Clip)]
        if any(clip.waits_for("encoder") for clip in clips):
            for loading in self._loading:
                loading.result()
            with self._turns:
                clips = _encoding.submit(self._encode, clips).result()
        if any(clip.waits_for("language_model") for clip in clips):
            clips = self._language_model(clips)
        encoded = iter(clips)
        return [next(encoded) if isinstance(item, Clip) else item for item in batch]

    def _encode(self, clips: list[Clip]) -> list[Clip]:
        networks.use_threads(self._threads)
        return encode_clips(clips)


def encode_in_order(
    items: Iterable[Clip | ChunkResult], spec: ExtractionSpec, *, chunks: int, threads: int
) -> Generator[Clip | ChunkResult, None, None]:
    """Yield decoded items in their order, with the clips encoded. Decoding goes on in the meantime.

    The `threads` are shared out as they are among the decoders of so many `chunks`, since batches side by
    side waste less than one batch on many threads does.
    """
    _keep_freed_memory()
    lanes = lane_count(chunks, threads)
    size = 1 if spec.route else spec.clips_a_batch(images_at_once(on_gpu=False))
    most = max(2 * lanes, _CLIPS_AHEAD // size, spec.concurrency)
    waiting: deque[Future[_Batch]] = deque()
    with closing(_Encoders(spec, lanes=lanes, threads=min(threads // lanes, MAX_THREADS))) as encoders:
        for batch in _batches(items, size):
            waiting.append(encoders.submit(batch))
            while waiting and (len(waiting) > most or waiting[0].done()):
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def _batches(items: Iterable[Clip | ChunkResult], size: int) -> Iterator[_Batch]:
    """Group items by `size` clips. The last few go one by one, so that every core gets some."""
    batch: _Batch = []
    for item in items:
        batch.append(item)
        if sum(isinstance(one, Clip) for one in batch) in (0, size):
            yield batch
            batch = []
    yield from ([item] for item in batch)


def _keep_freed_memory() -> None:
    """Keep glibc from handing a network's buffers back to the system, to pay for fresh pages at each layer.

    Once it has freed a large block, it keeps any up to that size: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(_LARGEST_KEPT_BUFFER, np.uint8)


def local_pass(
    location: str, spec: ExtractionSpec, *, threads: int | None = None, sound: str | None = None
) -> Iterator[Clip | ChunkResult]:
    """Yield a whole video's encoded clips, and then its result. `sound` names a separate sound file."""
    start_loading(spec, "encoder")  # Importing torch need not wait for the first child process.
    video = VideoChunk("", location, threads=threads or cores(), sound=sound)
    chunks = split_video(video, spec, stall_seconds=STALL_SECONDS)
    with closing(decode_in_order(chunks, spec, stall_seconds=STALL_SECONDS)) as decoded:
        for item in encode_in_order(decoded, spec, chunks=len(chunks), threads=video.threads):
            if isinstance(item, Clip):
                check_answered(item)
            yield item
