"""Runs a job in this process, through the same pass, where a private Ray would only make it slower."""

from collections.abc import Generator, Sequence
from contextlib import closing

from clipgist.cpus import MAX_THREADS, cores
from clipgist.encoders import networks
from clipgist.extraction.lanes import decode_side_by_side
from clipgist.extraction.local import encode_in_order
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.pipeline.tasks import RESNET_SECONDS, FileWork

# About twice what Ray takes to start.
_SMALL_SECONDS = 20


def needs_ray(work: Sequence[FileWork], spec: ExtractionSpec) -> bool:
    """Say whether a job on this machine gains more from Ray than it costs.

    Ray gives a language model its own workers, feeds every GPU in large batches, and uses more cores than
    one process can keep busy. A job that has none of those, or is over in moments, is faster without it.
    """
    if spec.route:
        return True
    clip_seconds = spec.cost_a_clip("encoder") * RESNET_SECONDS
    cost = sum(file.cost + len(file.clips) * clip_seconds for file in work)
    if cost < _SMALL_SECONDS * min(cores(), MAX_THREADS):
        return False
    return cores() > MAX_THREADS or (bool(spec.features_at("encoder")) and networks.has_gpu())


def run_local(
    tasks: Sequence[Sequence[VideoChunk]], spec: ExtractionSpec, *, stall_seconds: float
) -> Generator[Clip | ChunkResult, None, None]:
    """Yield results as they come. Decoders wait while the caller does, so memory does not grow."""
    chunks = [chunk for task in tasks for chunk in task]
    with closing(decode_side_by_side(chunks, spec, threads=cores(), stall_seconds=stall_seconds)) as decoded:
        yield from encode_in_order(decoded, spec, chunks=len(chunks), threads=cores())
