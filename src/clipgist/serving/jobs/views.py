"""Reads a job from the store, as the routes show it."""

from typing import Any, NamedTuple

from clipgist import storage
from clipgist.serving.answers import json_around
from clipgist.serving.downloads import FileStream
from clipgist.serving.jobs.records import Ending, Job, Progress, now
from clipgist.serving.jobs.results import CLIPS, Summary
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.refusals import ApiError
from clipgist.serving.schemas import JobStatus
from clipgist.video.structure import size_of


class Finished(NamedTuple):
    """Holds a job that is done, and its result less the maps."""

    job: Job
    summary: Summary


def read_status(store: JobStore, job_id: str) -> JobStatus:
    """Return how a job stands. Raise ApiError if there is no such job, or it has expired."""
    # A job is cancelled by writing its ending and then deleting it, so they are read in the other order.
    job = store.read(job_id, Job)
    ending = store.read(job_id, Ending)
    if (ending and ending.expires_at <= now()) or not (job or (ending and ending.status == "cancelled")):
        raise ApiError("unknown_job")
    fields: dict[str, Any] = {"id": job_id} | (dict(job) if job else {})
    if ending:
        return JobStatus(**fields, **dict(ending), progress=int(ending.status == "done"))
    return JobStatus(**fields, **dict(store.read(job_id, Progress) or Progress()))


def read_all(store: JobStore) -> list[JobStatus]:
    """Return how each job stands, newest first."""
    ids = {store.path(job_id): job_id for job_id in store.listing()}

    def read(folder: str) -> JobStatus | None:
        try:
            return read_status(store, ids[folder])
        except ApiError:
            return None

    jobs = filter(None, storage.for_each(read, list(ids)))
    return sorted(jobs, key=lambda job: job.created_at.timestamp() if job.created_at else 0, reverse=True)


def read_finished(store: JobStore, job_id: str) -> Finished:
    """Return a job that is done. Raise ApiError if it is not."""
    status = read_status(store, job_id)
    if status.status != "done":
        raise ApiError("not_finished", f"The job's status is {status.status}, so it has no result.")
    job = store.read(job_id, Job)
    summary = store.read(job_id, Summary)
    if not (job and summary):
        raise ApiError("unknown_job")
    return Finished(job, summary)


def stream_result(
    store: JobStore,
    job_id: str,
    answer: dict[str, Any],
    *,
    within: tuple[bytes, bytes] = (b"", b""),
    headers: dict[str, str] | None = None,
) -> FileStream:
    """Return a response of an answer's JSON with its stored clips put in, `within` some other JSON."""
    before, after = json_around(answer, "clips")
    clips = storage.open_file(store.path(job_id, CLIPS))
    around = within[0] + before, after + within[1]
    return FileStream(clips, range(size_of(clips)), "application/json", around=around, headers=headers)
