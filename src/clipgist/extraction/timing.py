"""Times the stages of a pass. Each result carries the seconds that were spent on it to the driver."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from clipgist.extraction.spec import ChunkResult, Clip

Result = TypeVar("Result", bound=Clip | ChunkResult)

DECODER = "decoder"
DECODER_CPU = "decoder_cpu"
"""The CPU time of decoding. It falls short of the elapsed time when the decoder waits for its file."""


def with_seconds(result: Result, stage: str, seconds: float) -> Result:
    """Return a result that also says how long a stage worked on it."""
    return replace(result, seconds={**result.seconds, stage: seconds})


def timed_decode(
    decode: Callable[..., Iterator[Clip | ChunkResult]], *arguments: Any
) -> Iterator[Clip | ChunkResult]:
    """Yield what `decode(*arguments)` does, with its times. Waiting for the next stage does not count."""
    began = time.perf_counter()
    cpu_began = time.process_time()
    for result in decode(*arguments):
        timed = with_seconds(result, DECODER, time.perf_counter() - began)
        yield with_seconds(timed, DECODER_CPU, time.process_time() - cpu_began)
        began = time.perf_counter()
        cpu_began = time.process_time()
