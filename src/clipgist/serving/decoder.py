"""Defines the deployment that decodes videos: for requests, for jobs, and for a job's files."""

import asyncio
import gc
from collections.abc import Mapping
from typing import Any

from clipgist.errors import ClipgistError
from clipgist.extraction.decoding import probe
from clipgist.messages import strerror
from clipgist.models.model import Model
from clipgist.serving.answers import answer
from clipgist.serving.jobs.files import FileRequest
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.jobs.worker import JobWorker
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.messages import Answer, ScoreRequest, Upload, UploadNotLocalError
from clipgist.serving.refusals import ApiError, refusal_for
from clipgist.serving.scoring import Estimate, Scorer
from clipgist.settings.serve import ServiceSettings
from clipgist.video.process import decoder_pool, release_memory

_REST_SECONDS = 5


class Decoder:
    """Decodes videos in child processes, cheapest first.

    Its methods return a refusal, since Serve would log one that was raised as a fault.
    """

    def __init__(
        self, encoder: Any, keywords: Any, models: Mapping[str, Model], cores: int, settings: ServiceSettings
    ) -> None:
        stay_on_loopback()
        self._scorer = Scorer(encoder, keywords, models, cores, settings.max_minutes)
        self._jobs = JobWorker(JobStore.of(settings), self._scorer)
        self._restocking: asyncio.Task[None] | None = None
        self._has_rested = False
        decoder_pool.stock(probe, self._scorer.slots)
        gc.freeze()  # What is loaded by now stays, so a collection has little to look through.

    async def score(self, upload: Upload, request: ScoreRequest) -> Answer | ApiError | UploadNotLocalError:
        """Answer a request whose caller is waiting."""
        path = upload.path
        try:
            async with upload.here() as path:
                return await self._answer(path, request)
        except UploadNotLocalError as error:
            return error
        except (ClipgistError, OSError, ApiError) as error:
            return refusal_for(error, path, request.name)

    async def run_job(self, job_id: str, estimate: Estimate | None) -> Estimate | None:
        """Do as `JobWorker.run`."""
        try:
            return await self._jobs.run(job_id, estimate)
        except OSError as error:
            raise OSError(error.errno, strerror(error)) from None  # Serve logs it, and its path has the id.

    async def make_file(self, job_id: str, request: FileRequest) -> ApiError | None:
        """Do as `JobWorker.make_file`."""
        try:
            return await self._jobs.make_file(job_id, request)
        except OSError as error:
            return ApiError("unavailable", f"The jobs cannot be reached: {strerror(error)}.")

    async def check_health(self) -> None:
        """Keep a child process ready for the next request. If none can be started, Serve replaces us."""
        last = self._restocking
        if last is None or last.done():
            self._restocking = asyncio.create_task(asyncio.to_thread(self._restock))
            if last:
                last.result()

    def _restock(self) -> None:
        """Keep a spare process while there is work. After it, go back to the size at which we started."""
        slots = self._scorer.slots
        if self._scorer.idle_seconds < _REST_SECONDS:
            self._has_rested = False
            decoder_pool.stock(probe, 1, 2 * slots)
            return
        decoder_pool.stock(probe, slots)
        if not self._has_rested:
            self._has_rested = True
            decoder_pool.release_memory()
            release_memory()

    async def _answer(self, path: str, request: ScoreRequest) -> Answer:
        estimate = await self._scorer.estimate(path, request.model)
        with self._scorer.work(estimate.cost) as work:
            return await work.run(lambda: answer(self._scorer.score(work, path, request), request.output))
