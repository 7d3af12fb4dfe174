"""Hands the store's unfinished jobs to Ray Serve, and deletes those that have expired. It runs in the Api."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import IO, Any

from clipgist import storage
from clipgist.messages import strerror
from clipgist.serving.calls import WorkerLostError, call
from clipgist.serving.jobs.records import Ending, Job, now
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.jobs.worker import WAIT_SECONDS
from clipgist.serving.middleware import log
from clipgist.serving.readiness import Readiness
from clipgist.serving.refusals import ApiError

# A job whose progress has not been written for this long has nobody working on it.
_LEASE_SECONDS = 2 * WAIT_SECONDS
_SWEEP_SECONDS = 2
# A sweep lists every file, so it rests for this many times as long as that took.
_SWEEP_REST = 50
_MAX_SWEEP_SECONDS = 15
# This is time enough for a cloud to bring a new node.
_OUTAGE_SECONDS = 600
_UNSEEN = (
    "The node that was to score it cannot see the folder of jobs. On a cluster, set `jobs` to a bucket, "
    "or to a folder that every node mounts."
)
_FAULT = "The service failed. Its log has the cause."


class JobQueue:
    """Sees each unfinished job through to its end, whichever process took it in.

    Args:
        store: The jobs.
        decoder: The Serve handle of the Decoder deployment.
        readiness: What knows of an outage.
        max_jobs: How many unfinished jobs this replica may hold.
    """

    def __init__(self, store: JobStore, decoder: Any, readiness: Readiness, max_jobs: int) -> None:
        self.store = store
        self._decoder = decoder
        self._readiness = readiness
        self._max_jobs = max_jobs
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._creating: set[asyncio.Task[str]] = set()
        self._endings: dict[str, Ending] = {}
        self._sweeping: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._tasks) + len(self._creating)

    def start(self) -> None:
        """Start looking for jobs that were left unfinished or have expired."""
        self._sweeping = asyncio.create_task(self._sweep_forever())

    def stop(self) -> None:
        """Stop all work. The jobs stay in the store, for the next service that is started on it."""
        for task in filter(None, [self._sweeping, *self._tasks.values()]):
            task.cancel()

    def check_room(self) -> None:
        """Raise ApiError if no more jobs can be queued."""
        if len(self) >= self._max_jobs:
            raise ApiError("busy", f"{len(self)} jobs are unfinished already. Try again shortly.")

    async def submit(self, job: Job, video: IO[bytes] | storage.Entry | None = None) -> str:
        """Keep a job, start it, and return its id. If the caller leaves meanwhile, nothing is kept."""
        self.check_room()
        creating = asyncio.create_task(asyncio.to_thread(self.store.create, job, video))
        self._creating.add(creating)
        try:
            job_id = await asyncio.shield(creating)
        except asyncio.CancelledError:
            await asyncio.wait([creating])
            if not creating.exception():
                await asyncio.to_thread(self.store.delete, creating.result())
            raise
        finally:
            self._creating.remove(creating)
        self._dispatch(job_id)
        return job_id

    async def delete(self, job_id: str, *, is_finished: bool) -> None:
        """Stop a job's work, and delete its video and results. An unfinished one then reads as cancelled."""
        if is_finished:
            await asyncio.to_thread(self.store.delete, job_id)
        else:
            await asyncio.to_thread(self.store.end, job_id, "cancelled")
        if task := self._tasks.get(job_id):
            task.cancel()

    def _dispatch(self, job_id: str) -> None:
        if job_id not in self._tasks:
            task = self._tasks[job_id] = asyncio.create_task(self._see_through(job_id), context=Context())
            task.add_done_callback(lambda _: self._tasks.pop(job_id))

    async def _see_through(self, job_id: str) -> None:
        """Send a job to a decoder until it has ended. If the store cannot be reached, a sweep takes it up."""
        with _logging_errors("A job is held up"):
            try:
                estimate = None
                async with self._readiness.unless_down_for(_OUTAGE_SECONDS):
                    while estimate := await call(self._decoder.run_job, job_id, estimate):
                        pass
                error = _UNSEEN
            except (WorkerLostError, OSError):
                raise
            except ApiError as outage:
                error = outage.detail
            except Exception:
                log.exception("A job failed")
                error = _FAULT
            await asyncio.to_thread(self._fail_unless_ended, job_id, error)

    def _fail_unless_ended(self, job_id: str, error: str) -> None:
        if self.store.exists(job_id) and not self.store.read(job_id, Ending):
            self.store.end(job_id, "failed", error)

    async def _sweep_forever(self) -> None:
        while True:
            began = time.monotonic()
            with _logging_errors("The jobs cannot be listed"):
                for job_id in await asyncio.to_thread(self.sweep):
                    if len(self) < self._max_jobs:
                        self._dispatch(job_id)
            rest = _SWEEP_REST * (time.monotonic() - began)
            await asyncio.sleep(min(max(rest, _SWEEP_SECONDS), _MAX_SWEEP_SECONDS))

    def sweep(self) -> list[str]:
        """Delete what has expired, and return the unfinished jobs that nobody is working on."""
        listing = self.store.listing()
        self._endings = {job_id: ending for job_id, ending in self._endings.items() if job_id in listing}
        abandoned = []
        for job_id, files in listing.items():
            quiet_seconds = time.time() - max(entry.modified_ns for entry in files.values()) / 1e9
            with _logging_errors("A job's folder cannot be read or deleted"):
                if Ending.FILE in files:
                    ending = self._endings.get(job_id) or self.store.read(job_id, Ending)
                    if ending and self._endings.setdefault(job_id, ending).expires_at <= now():
                        self.store.delete(job_id)
                    elif Job.FILE not in files and len(files) > 1:
                        self.store.clear_late_writes(job_id)
                elif Job.FILE not in files:
                    if quiet_seconds > self.store.orphan_seconds:
                        self.store.delete(job_id)
                elif quiet_seconds > _LEASE_SECONDS:
                    abandoned.append(job_id)
        self.store.delete_empty_folders(listing)
        return abandoned


@contextmanager
def _logging_errors(what: str) -> Iterator[None]:
    """Log an error and go on. An OSError's path is left out, since a job's id is all that guards it."""
    try:
        yield
    except (OSError, ValueError, WorkerLostError) as error:
        log.warning("%s: %s", what, strerror(error) if isinstance(error, OSError) else error)
