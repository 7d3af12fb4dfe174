"""Defines the routes under /v1/jobs."""

import asyncio
import posixpath
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse

from clipgist import storage
from clipgist.messages import strerror
from clipgist.serving import schemas
from clipgist.serving.access import Access
from clipgist.serving.answers import json_around
from clipgist.serving.downloads import PRIVATE
from clipgist.serving.jobs.file_routes import add_file_routes
from clipgist.serving.jobs.queue import JobQueue
from clipgist.serving.jobs.records import Job
from clipgist.serving.jobs.sources import find_source
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.jobs.views import read_all, read_finished, read_status, stream_result
from clipgist.serving.parameters import (
    ACCESS_ERRORS,
    JOB_ERRORS,
    SCORING_ERRORS,
    Captions,
    JobId,
    ModelName,
    Pictures,
    TextQuery,
    checked_job_id,
    error_responses,
    video_body,
)
from clipgist.serving.refusals import ApiError
from clipgist.serving.service import ScoringService
from clipgist.serving.uploads import declared_size


async def _storage_errors() -> AsyncIterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ApiError("unknown_job") from None
    except OSError as error:
        raise ApiError("unavailable", f"The jobs cannot be reached: {strerror(error)}.") from error


def job_routes(service: ScoringService, queue: JobQueue, access: Access) -> APIRouter:
    """Return the routes that make, show and delete jobs."""
    router = APIRouter(prefix="/v1/jobs", dependencies=[Depends(_storage_errors)])
    store = queue.store

    @router.post(
        "",
        status_code=202,
        responses=error_responses(*SCORING_ERRORS, "forbidden_source", "unknown_job", "jobs_full"),
        openapi_extra=video_body(required=False),
    )
    async def create_job(
        request: Request,
        response: Response,
        caption: Captions,
        model: ModelName = None,
        query: TextQuery = "",
        source: Annotated[
            str | None, Query(description="In place of an upload, an address that the service may read.")
        ] = None,
        video_of: Annotated[
            str | None, Query(description="In place of an upload, a job whose video is to be scored again.")
        ] = None,
    ) -> schemas.NewJob:
        """Start scoring a video, and answer as soon as it is safely kept."""
        asked = service.request_for(model, "attention", caption, query)
        fields: dict[str, Any] = {"model": asked.model, "captions": asked.options.captions}
        fields["query"] = asked.options.query.text if asked.options.query else ""
        queue.check_room()
        async with service.time_limit():
            if source is None and video_of is None:
                # One that is over the limit on uploads is refused for that.
                if 0 < declared_size(request) <= service.settings.max_upload_mb * 1e6:
                    await asyncio.to_thread(store.check_room, declared_size(request))
                async with service.uploads.receive(request) as (file, name):
                    job_id = await queue.submit(Job(video=name, **fields), file)
            else:
                has_body = declared_size(request) or "transfer-encoding" in request.headers
                if has_body or (source is not None and video_of is not None):
                    raise ApiError("bad_request", "Give only one of an upload, `source` and `video_of`.")
                named, original = await asyncio.to_thread(_named_video, service, store, source, video_of)
                job_id = await queue.submit(Job(**named, **fields), original)
        response.headers["Location"] = f"jobs/{job_id}"
        return schemas.NewJob(id=job_id)

    @router.get("", responses=error_responses(*ACCESS_ERRORS, "invalid_parameter", "unavailable"))
    def list_jobs(response: Response) -> schemas.Jobs:
        """List the jobs, newest first, without their results. Only a service with an API key does this."""
        if not access.has_key:
            raise ApiError("forbidden", "Jobs are listed only by a service that has an API key.")
        response.headers.update(PRIVATE)
        return schemas.Jobs(jobs=read_all(store))

    @router.get("/{job_id}", response_model=schemas.JobWithResult, responses=error_responses(*JOB_ERRORS))
    def get_job(job_id: JobId, pictures: Pictures = False) -> Response:
        """Tell how far a job has come, and give its result once it is done."""
        status = read_status(store, job_id)
        fields = status.model_dump(mode="json")
        if status.status != "done":
            return JSONResponse(fields | {"playback": None, "result": None}, headers=PRIVATE)
        summary = read_finished(store, job_id).summary
        within = json_around(fields | summary.model_dump(include={"playback"}), "result")
        return stream_result(
            store, job_id, summary.answer | (summary.pictured if pictures else {}), within=within
        )

    @router.delete("/{job_id}", status_code=204, responses=error_responses(*JOB_ERRORS))
    async def delete_job(job_id: JobId) -> None:
        """Stop a job's work, and delete its video and results."""
        status = await asyncio.to_thread(read_status, store, job_id)
        await queue.delete(job_id, is_finished=status.expires_at is not None)

    add_file_routes(router, service, store)
    return router


def _named_video(
    service: ScoringService, store: JobStore, source: str | None, video_of: str | None
) -> tuple[dict[str, Any], storage.Entry | None]:
    """Return the fields of a job whose video is not uploaded, and the file to copy for it, if any."""
    if video_of is not None:
        read_status(store, checked_job_id(video_of))
        earlier = store.read(video_of, Job)
        source = earlier.source if earlier else None
        if source is None:
            if not (earlier and (upload := storage.stat(store.video_of(video_of, earlier)))):
                raise ApiError("unknown_job", "That job no longer has its video. Upload it again.")
            return {"video": earlier.video}, upload
    assert source is not None
    entry = find_source(source, service.settings)
    return {
        "video": posixpath.basename(source),
        "source": source,
        "source_fingerprint": entry.fingerprint,
    }, None
