"""Decodes in a child process, and always ends in a result, whatever the file does to the decoder."""

import errno
from collections.abc import Iterator
from dataclasses import replace

from clipgist.errors import VideoError
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.extraction.timing import timed_decode
from clipgist.video.process import DecoderKilledError, DecoderLostError, DecoderProcess, describe_failure

TRIES = 2
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)


def guarded_decode(
    child: DecoderProcess, chunk: VideoChunk, spec: ExtractionSpec, *, stall_seconds: float
) -> Iterator[Clip | ChunkResult]:
    """Run `decode_chunk` in a child. No clip comes twice, and a failure becomes the result's error."""
    given: set[int] = set()
    for _ in range(TRIES):
        try:
            for item in child.stream(timed_decode, decode_chunk, chunk, spec, stall_seconds=stall_seconds):
                if isinstance(item, ChunkResult):
                    end = replace(item, clip_count=len(given))
                elif item.number not in given:
                    given.add(item.number)
                    yield item
        except VideoError as error:
            end = ChunkResult(chunk.file_id, len(given), error=str(error))
        except (DecoderLostError, OSError) as error:
            reason = f"{describe_failure(error)}, on each of {TRIES} tries"
            is_transient = (
                isinstance(error, DecoderKilledError) or getattr(error, "errno", None) in _SHORTAGES
            )
            end = ChunkResult(chunk.file_id, len(given), error=reason, is_transient=is_transient)
            continue
        break
    yield end
