"""Runs jobs in a Decoder replica, and writes their progress and results to the store."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from clipgist.editing.preview import find_playback
from clipgist.editing.source import measure_frames
from clipgist.errors import ClipgistError, VideoError
from clipgist.serving.jobs.files import FileRequest, make_file
from clipgist.serving.jobs.records import Ending, Job, Progress
from clipgist.serving.jobs.results import Summary, save_result
from clipgist.serving.jobs.store import VIDEO, JobStore
from clipgist.serving.messages import ScoreRequest
from clipgist.serving.refusals import ApiError, is_transient, refusal_for
from clipgist.serving.scoring import Estimate, Scorer
from clipgist.serving.work import Work

WAIT_SECONDS = 10
"""A job that has not started after this long goes back to Serve, which may have an idler replica by then."""
MAX_STARTS = 5
_REPORT_SECONDS = 0.5
_RATE_SECONDS = 30
# The rest stands for drawing and writing the result.
_SCORING_SHARE = 0.98


class ProgressMeter:
    """Follows the share of a job that is done, and estimates the time left from its recent speed."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.share = 0.0
        self._clock = clock
        self._history = deque([(clock(), 0.0)])

    def advance(self, share: float) -> None:
        """Note that this much is done."""
        self.share = max(self.share, min(share, 1))

    def seconds_left(self) -> float | None:
        """Return the time that the rest will take, or None if nothing has been done lately."""
        now = self._clock()
        while len(self._history) > 1 and now - self._history[1][0] >= _RATE_SECONDS:
            self._history.popleft()
        then, earlier = self._history[0]
        if self.share > self._history[-1][1]:
            self._history.append((now, self.share))
        return (1 - self.share) * (now - then) / (self.share - earlier) if self.share > earlier else None


class JobWorker:
    """Does a store's jobs, and makes their files, with a replica's scorer."""

    def __init__(self, store: JobStore, scorer: Scorer) -> None:
        self._store = store
        self._scorer = scorer

    async def run(self, job_id: str, estimate: Estimate | None) -> Estimate | None:
        """Run a job to its end, or return an estimate with which it is to be sent again.

        A job that cannot be found is left alone.
        """
        store = self._store
        job = await asyncio.to_thread(store.read, job_id, Job)
        ending = await asyncio.to_thread(store.read, job_id, Ending)
        if job is None or ending:
            return None
        progress = await asyncio.to_thread(store.read, job_id, Progress) or Progress()
        progress = Progress(starts=progress.starts, setback=progress.setback)
        try:
            await asyncio.to_thread(store.write, job_id, progress)
            return await self._run(job_id, job, progress, estimate)
        except (ClipgistError, OSError, ApiError) as error:
            refusal = refusal_for(error, store.path(job_id, VIDEO), job.video)
            if not await asyncio.to_thread(store.exists, job_id):
                return None
            if refusal.code != "unavailable":
                await asyncio.to_thread(store.end, job_id, "failed", refusal.detail)
                return None
            await asyncio.to_thread(
                store.write, job_id, Progress(starts=progress.starts + 1, setback=refusal.detail)
            )
            await asyncio.sleep(progress.starts + 1)
            return estimate or Estimate()
        finally:
            await asyncio.to_thread(store.clear_late_writes, job_id)

    async def make_file(self, job_id: str, request: FileRequest) -> ApiError | None:
        """Make one of a finished job's files, or return why that cannot be done."""
        store = self._store
        job = await asyncio.to_thread(store.read, job_id, Job)
        summary = await asyncio.to_thread(store.read, job_id, Summary)
        if job is None or summary is None:
            return ApiError("unknown_job")
        try:
            with self._scorer.work(request.cost(summary.answer["duration_s"])) as work:
                gaze = partial(self._scorer.gaze, work)
                await self._while_wanted(job_id, work.run(make_file, store, job_id, job, request, gaze))
        except (ClipgistError, OSError, ApiError) as error:
            return refusal_for(error, store.path(job_id, VIDEO), job.video)
        finally:
            await asyncio.to_thread(store.clear_late_writes, job_id)
        return None

    async def _run(
        self, job_id: str, job: Job, before: Progress, estimate: Estimate | None
    ) -> Estimate | None:
        store = self._store
        if before.starts >= MAX_STARTS:
            cause = before.setback or "Its worker was lost or stopped."
            raise ApiError("internal", f"The job was started {MAX_STARTS} times, and never finished. {cause}")
        if job.model not in self._scorer.models:
            raise ApiError("unknown_model", f"The service was restarted without the model {job.model!r}.")
        location = await asyncio.to_thread(store.video_of, job_id, job)
        estimate = estimate or await self._scorer.estimate(location, job.model)
        duration_s = estimate.duration_s

        def report() -> None:
            share = round(_SCORING_SHARE * meter.share, 4)
            left = meter.seconds_left()
            progress = Progress(status="running", progress=share, seconds_left=left, starts=before.starts + 1)
            store.write(job_id, progress)

        with self._scorer.work(estimate.cost, job.created_at.timestamp()) as work:
            try:
                await asyncio.wait_for(self._scorer.wait_for_turn(work), WAIT_SECONDS)
            except TimeoutError:
                return estimate
            meter = ProgressMeter()
            scoring = work.run(
                self._score, work, job_id, job, location, lambda done_s: meter.advance(done_s / duration_s)
            )
            await self._while_wanted(job_id, scoring, report)
        await asyncio.to_thread(self._finish, job_id)
        return None

    def _score(
        self, work: Work, job_id: str, job: Job, location: str, on_progress: Callable[[float], None]
    ) -> None:
        options = self._scorer.models[job.model].options(job.captions, job.query)
        request = ScoreRequest(job.video, job.model, "pictures", options)
        result = self._scorer.score(work, location, request, frame_stats=True, on_progress=on_progress)
        try:
            stats = result.frame_stats or measure_frames(location)
        except VideoError as error:
            if is_transient(error):
                raise
            stats = None  # A video with too many frames for highlights or a preview still has its scores.
        playback = find_playback(location, stats) if stats else None
        result = replace(result, frame_stats=stats)
        save_result(self._store, job_id, result, playback)

    def _finish(self, job_id: str) -> None:
        if self._store.exists(job_id):
            self._store.end(job_id, "done")

    async def _while_wanted(
        self, job_id: str, work: Awaitable[None], report: Callable[[], None] = lambda: None
    ) -> None:
        """Await some work, and `report` meanwhile. Stop it and raise ApiError if its job is deleted."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                if not await asyncio.to_thread(self._store.exists, job_id):
                    raise ApiError("unknown_job")
                await asyncio.to_thread(report)
                await asyncio.wait([task], timeout=_REPORT_SECONDS)
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
