"""Defines the API's errors: their codes, HTTP statuses and JSON body."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

from clipgist.errors import VideoError
from clipgist.messages import strerror
from clipgist.video.process import DecoderKilledError

RETRY_SECONDS = 2
NAMELESS = "video"
"""The name of an upload that came without one."""
# Without the @, curl sends the file's name, and -d drops some of its bytes. Neither names the upload.
_CURL = ". If it was sent by curl -d, or by -F without an @, use -F file=@clip.mp4"

Code = Literal[
    "bad_request",
    "unauthorized",
    "forbidden",
    "forbidden_source",
    "not_found",
    "unknown_model",
    "unknown_job",
    "no_highlights",
    "method_not_allowed",
    "upload_stalled",
    "not_finished",
    "too_large",
    "bad_range",
    "invalid_parameter",
    "unusable_video",
    "busy",
    "jobs_full",
    "internal",
    "unavailable",
    "timeout",
]


class ErrorKind(NamedTuple):
    """Holds an error code's HTTP status, and the description that is its default detail."""

    status: int
    description: str


REFUSALS: dict[Code, ErrorKind] = {
    "bad_request": ErrorKind(400, "The body is empty, or is a form with anything but one `file`."),
    "unauthorized": ErrorKind(401, "The API key is missing or wrong."),
    "forbidden": ErrorKind(
        403, "The service has no API key, and was called by another name than loopback's."
    ),
    "forbidden_source": ErrorKind(403, "The address is not under a prefix that the service may read."),
    "not_found": ErrorKind(404, "There is no such route."),
    "unknown_model": ErrorKind(404, "No model has that name."),
    "unknown_job": ErrorKind(404, "There is no such job. It may have expired, or been deleted."),
    "no_highlights": ErrorKind(404, "Nothing of the video can be put into a reel."),
    "method_not_allowed": ErrorKind(405, "The route does not take this method."),
    "upload_stalled": ErrorKind(408, "The upload stopped arriving, or came too slowly."),
    "not_finished": ErrorKind(409, "The job is not done, so it has no files."),
    "too_large": ErrorKind(413, "The upload is over the limit."),
    "bad_range": ErrorKind(416, "The range starts past the end of the file."),
    "invalid_parameter": ErrorKind(422, "A parameter is unknown, or has a value that it cannot take."),
    "unusable_video": ErrorKind(
        422,
        "The upload is not a usable video, or is over the limit on length or frame size.",
    ),
    "busy": ErrorKind(429, "The queue is full. See Retry-After."),
    "jobs_full": ErrorKind(429, "The jobs that are kept have filled their space. See Retry-After."),
    "internal": ErrorKind(500, "The service failed. Its log has the cause, under this request's id."),
    "unavailable": ErrorKind(503, "The service is starting, lost a worker or has no room. See Retry-After."),
    "timeout": ErrorKind(504, "The request took longer than the limit."),
}


class Problem(BaseModel):
    """Describes the body of every error response."""

    error: Code
    detail: str = Field(description="The cause, in words.")
    request_id: str


class ApiError(Exception):
    """Is an error that is sent to the caller. Without a `detail`, it has its code's description."""

    def __init__(self, code: Code, detail: str = "") -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail or REFUSALS[code].description

    def response(self, request_id: str) -> JSONResponse:
        """Return the JSON response for this error, with the headers that its status calls for."""
        status = REFUSALS[self.code].status
        headers = {}
        if status in (429, 503):
            headers["Retry-After"] = str(RETRY_SECONDS)
        elif status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        problem = Problem(error=self.code, detail=self.detail, request_id=request_id)
        return JSONResponse(problem.model_dump(), status, headers)


def is_transient(error: VideoError) -> bool:
    """Say whether a video could not be read for a cause that may pass, such as a lack of memory."""
    return isinstance(error.__cause__, DecoderKilledError | OSError)


def refusal_for(error: Exception, location: str, name: str) -> ApiError:
    """Return what to tell the caller of an error in work on a video, with its `name` for its `location`."""
    if isinstance(error, ApiError):
        return ApiError(error.code, error.detail)
    if isinstance(error, VideoError):
        cause = str(error).replace(location, name)
        if is_transient(error):
            return ApiError("unavailable", f"A decoder could not finish {cause}.")
        return ApiError("unusable_video", f"{cause}{_CURL if name == NAMELESS else ''}")
    if isinstance(error, OSError):
        return ApiError("unavailable", f"A decoder could not finish: {strerror(error)}.")
    cause = re.sub(r"/proc/\d+/fd/\d+", "a temporary file", str(getattr(error, "cause", error)))
    return ApiError("unavailable", f"The service {cause}.")
