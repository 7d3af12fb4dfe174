"""Adds up how long each stage of a run worked, and says what hardware would shorten the run."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from clipgist.extraction.timing import DECODER, DECODER_CPU

START_UP = "start-up"
DECODING = "decoding"
ENCODING = "encoding"
KEYWORDS = "keywords"
WRITING = "writing"

_STAGE_NAMES = {DECODER: DECODING, "encoder": ENCODING, "language_model": KEYWORDS}
# A stage that works for less than this share of the time does not hold the run back.
_BUSY = 0.5
# Decoders that share their cores with encoders still compute for about half of their time.
_WAITING_DECODERS = 0.25


class StageTime(NamedTuple):
    """Says how long one stage of a run worked. The stages after start-up work at the same time."""

    seconds: float
    """The time that each of its workers worked, on average."""
    workers: int
    """The most workers that it could use at once."""
    busy: float | None
    """The share of the time after start-up that its workers worked, from 0 to 1. None for start-up."""


class Workers(NamedTuple):
    """Describes what a run has to work with."""

    counts: Mapping[str, int]
    """How many workers each stage can use at once."""
    has_gpu: Callable[[], bool] = lambda: False
    """This is a function, since finding out can mean importing torch."""
    has_keyword_server: bool = False


class StageClock:
    """Collects the times of a run's stages, from the moment that it is made."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._work_began: float | None = None
        self._work_ended = self._began
        self._workers = Workers({})
        self._most_workers: defaultdict[str, int] = defaultdict(lambda: 1)
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._decoder_seconds = 0.0
        self._decoder_cpu_seconds = 0.0

    @property
    def elapsed(self) -> float:
        """The seconds since the run began."""
        return time.monotonic() - self._began

    def set_workers(self, workers: Workers) -> None:
        """Say what the run has to work with from now on."""
        self._workers = workers
        for stage, count in workers.counts.items():
            self._most_workers[stage] = max(self._most_workers[stage], count)

    def add_result(self, seconds: Mapping[str, float]) -> None:
        """Count the times that a result carries. Start-up ends where the work on the first one began."""
        worked = {name: seconds[stage] for stage, name in _STAGE_NAMES.items() if stage in seconds}
        if self._work_began is None:
            self._work_began = max(time.monotonic() - sum(worked.values()), self._began)
        self._decoder_seconds += seconds.get(DECODER, 0)
        self._decoder_cpu_seconds += seconds.get(DECODER_CPU, 0)
        for stage, stage_seconds in worked.items():
            self.add(stage, stage_seconds)

    def add(self, stage: str, seconds: float) -> None:
        """Count some seconds that one of a stage's workers has just worked."""
        self._seconds[stage] += seconds / self._workers.counts.get(stage, 1)
        self._work_ended = time.monotonic()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the time of a block as work of a stage."""
        began = time.monotonic()
        try:
            yield
        finally:
            self.add(stage, time.monotonic() - began)

    def stages(self) -> dict[str, StageTime]:
        """Return the time of each stage that worked. A run with nothing to compute is all start-up."""
        if self._work_began is None:
            return {START_UP: StageTime(self.elapsed, 1, None)}
        stages = {START_UP: StageTime(self._work_began - self._began, 1, None)}
        working = self._work_ended - self._work_began
        for stage in (DECODING, ENCODING, KEYWORDS, WRITING):
            if seconds := self._seconds.get(stage):
                # Decoders start while the encoders still load, so they can work for longer than `working`.
                stages[stage] = StageTime(seconds, self._most_workers[stage], seconds / max(working, seconds))
        return stages

    def advice(self) -> str:
        """Say in a sentence what hardware would make the run shorter."""
        cpu_share = self._decoder_cpu_seconds / self._decoder_seconds if self._decoder_seconds else 1
        return advise(self.stages(), self._workers, self.elapsed, cpu_share)


def advise(
    stages: Mapping[str, StageTime], workers: Workers, seconds: float, decoder_cpu_share: float
) -> str:
    """Say in a sentence what hardware would make a run shorter.

    Args:
        stages: The times of its stages.
        workers: What it had to work with.
        seconds: The length of the whole run.
        decoder_cpu_share: The decoders' CPU time, as a share of the time that they worked.
    """
    busy = {stage: timed.busy for stage, timed in stages.items() if timed.busy is not None}
    if not busy:
        return "Add nothing: there was nothing to compute."
    if stages[START_UP].seconds > seconds / 2:
        return "Add nothing: most of this run was start-up."
    limit = max(busy, key=busy.__getitem__)
    if busy[limit] < _BUSY:
        return "Add nothing: no stage was busy for even half of the time."
    if limit == WRITING:
        return "Add a faster disk or network for the store, or cores for the driver: writing was the limit."
    if limit == DECODING and decoder_cpu_share < _WAITING_DECODERS:
        return (
            "Add a faster disk or network for the videos, or stop other programs: "
            "the decoders mostly waited for their files or for a core."
        )
    if limit == DECODING:
        return "Add cores: decoding was the limit, and it does not run on a GPU."
    if limit == KEYWORDS and workers.has_keyword_server:
        return "Add GPUs to the keywords' server, or raise --keywords-concurrency: keywords were the limit."
    cause = "keywords were the limit" if limit == KEYWORDS else "encoding was the limit"
    return f"Add another GPU: {cause}." if workers.has_gpu() else f"Add a GPU, or else more cores: {cause}."
