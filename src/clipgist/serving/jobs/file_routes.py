"""Defines the routes that give a finished job's files: its data, its highlights and its video."""

import asyncio
import re
from collections.abc import Callable
from typing import Annotated, Any, BinaryIO, TypeVar
from weakref import WeakValueDictionary

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from clipgist import storage
from clipgist.editing.folder import MAKERS, REEL, SUMMARY
from clipgist.errors import UsageError
from clipgist.messages import plural
from clipgist.serving.calls import call
from clipgist.serving.downloads import PRIVATE, attachment, download
from clipgist.serving.jobs.files import PREVIEW, FileRequest
from clipgist.serving.jobs.records import Job
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.jobs.views import read_finished, stream_result
from clipgist.serving.parameters import (
    BINARY,
    JOB_ERRORS,
    JobId,
    error_responses,
)
from clipgist.serving.refusals import ApiError, Code
from clipgist.serving.service import ScoringService
from clipgist.settings.highlights import ReelSettings
from clipgist.tables.writing import to_csv

_MEDIA_TYPES = {
    "mp4": "video/mp4",
    "json": "application/json",
    "otio": "application/json",
    "jpg": "image/jpeg",
    "vtt": "text/vtt",
    "edl": "text/plain",
}
_FILE_ERRORS: tuple[Code, ...] = (*JOB_ERRORS, "not_finished", "too_large", "bad_range", "busy", "timeout")
_Handler = TypeVar("_Handler", bound=Callable[..., Any])

_OBJECT = {"schema": {"type": "object"}}
_NAMES = [SUMMARY, REEL, *MAKERS]


def _option(name: str) -> Any:
    return Query(description=ReelSettings.model_fields[name].description)


def _reel_settings(
    seconds: Annotated[float, _option("seconds")] = ReelSettings().seconds,
    min_seconds: Annotated[float | None, _option("min_seconds")] = None,
    max_seconds: Annotated[float | None, _option("max_seconds")] = None,
    aspect: Annotated[str | None, _option("aspect")] = None,
) -> ReelSettings:
    try:
        return ReelSettings.load(
            seconds=seconds, min_seconds=min_seconds, max_seconds=max_seconds, aspect=aspect or None
        )
    except UsageError as error:
        as_parameters = re.sub(r"--(\w+(?:-\w+)?)", lambda flag: flag[1].replace("-", "_"), str(error))
        raise ApiError("invalid_parameter", f"{as_parameters}.") from None


Reel = Annotated[ReelSettings, Depends(_reel_settings)]


def add_file_routes(router: APIRouter, service: ScoringService, store: JobStore) -> None:
    """Add the routes below a job's own."""
    # Of several requests for the same files, one makes them and the others then find them.
    locks: WeakValueDictionary[tuple[str, str, bool], asyncio.Lock] = WeakValueDictionary()

    def route(path: str, *media_types: str) -> Callable[[_Handler], _Handler]:
        content = {name: _OBJECT if name.endswith("json") else BINARY for name in media_types}
        responses = error_responses(*_FILE_ERRORS) | {200: {"content": content}}
        return router.get(f"/{{job_id}}/{path}", response_class=Response, responses=responses)

    async def made(request: Request, job_id: str, wanted: FileRequest) -> Response:
        job, _ = await asyncio.to_thread(read_finished, store, job_id)
        location = store.path(job_id, wanted.path)
        file = await asyncio.to_thread(_open_if_there, location)
        if file is None:
            lock = locks.setdefault((job_id, wanted.folder, wanted.is_video), asyncio.Lock())
            with service.place():
                async with service.time_limit(), lock:
                    if not await asyncio.to_thread(storage.stat, location):
                        await call(service.decoder.make_file, job_id, wanted)
                    file = await asyncio.to_thread(_open_if_there, location)
        if file is None:
            raise ApiError("jobs_full", "The file was deleted at once, to make room for another. Try again.")
        media_type = _MEDIA_TYPES[wanted.name.rpartition(".")[2]]
        return download(file, media_type, _download_name(job, wanted.name), request.headers)

    @route("result.json", "application/json")
    def get_result(job_id: JobId) -> Response:
        """Give a job's result alone, as a file."""
        job, summary = read_finished(store, job_id)
        return stream_result(
            store, job_id, summary.answer, headers=attachment(_download_name(job, "result.json"))
        )

    @route("scores.csv", "text/csv")
    def get_scores(job_id: JobId) -> Response:
        """Give each clip's times, score and flags, for a spreadsheet."""
        job, summary = read_finished(store, job_id)
        rows = [{"video": job.video} | clip for clip in summary.answer["clips"]]
        return Response(
            to_csv(rows), 200, PRIVATE | attachment(_download_name(job, "scores.csv")), "text/csv"
        )

    @route("video", "video/mp4", "video/webm")
    def get_video(request: Request, job_id: JobId) -> Response:
        """Give the job's own video, if `playback.original` says that a browser can play it."""
        job, summary = read_finished(store, job_id)
        if not (summary.playback and summary.playback.media_type):
            raise ApiError("not_found", "A browser cannot play this video as it is. Ask for preview.mp4.")
        file = storage.open_file(store.video_of(job_id, job))
        return download(file, summary.playback.media_type, job.video, request.headers)

    @route(PREVIEW, "video/mp4")
    async def get_preview(
        request: Request,
        job_id: JobId,
        part: Annotated[int, Query(ge=0, description="A place in `playback.part_starts_s`.")] = 0,
    ) -> Response:
        """Give a part of the video, as a small file that any browser plays."""
        playback = (await asyncio.to_thread(read_finished, store, job_id)).summary.playback
        count = len(playback.part_starts_s) if playback else 0
        if part >= count:
            raise ApiError("not_found", f"The preview has {plural(count, 'part')}, counted from 0.")
        return await made(request, job_id, FileRequest(PREVIEW, part=part))

    @route("clips/{number}.mp4", "video/mp4")
    async def get_clip(
        request: Request, job_id: JobId, number: Annotated[str, Path(pattern="^[0-9]{1,9}$")], settings: Reel
    ) -> Response:
        """Give one segment of the reel, by the `clip` that highlights.json names."""
        return await made(request, job_id, FileRequest(f"clips/{number}.mp4", settings))

    @route("{name}", *_MEDIA_TYPES.values())
    async def get_highlights(
        request: Request, job_id: JobId, name: Annotated[str, Path(examples=_NAMES)], settings: Reel
    ) -> Response:
        """Give one of the files that `clipgist highlights` writes. It is made when it is first asked for."""
        if name not in _NAMES:
            raise ApiError("not_found", f"A job has no such file; its highlights are {', '.join(_NAMES)}.")
        return await made(request, job_id, FileRequest(name, settings))


def _open_if_there(location: str) -> BinaryIO | None:
    try:
        return storage.open_file(location)
    except FileNotFoundError:
        return None


def _download_name(job: Job, name: str) -> str:
    return f"{job.video.rpartition('.')[0] or job.video}-{name.replace('s/', '-')}"
