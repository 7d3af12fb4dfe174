"""Declares the parameters, bodies and errors that several routes share, for FastAPI and OpenAPI."""

import re
from typing import Annotated, Any, get_origin

from fastapi import Depends, Path, Query, Request

from clipgist.serving.jobs.store import ID_PATTERN
from clipgist.serving.refusals import REFUSALS, ApiError, Code, Problem
from clipgist.settings.builtin import MAX_QUERY_CHARACTERS

BINARY = {"schema": {"type": "string", "format": "binary"}}
_PROBLEM = {"$ref": "#/components/schemas/Problem"}
_FORM = {"schema": {"type": "object", "required": ["file"], "properties": {"file": BINARY["schema"]}}}
ACCESS_ERRORS: tuple[Code, ...] = ("unauthorized", "forbidden")
SCORING_ERRORS: tuple[Code, ...] = (
    *ACCESS_ERRORS,
    "bad_request",
    "unknown_model",
    "upload_stalled",
    "too_large",
    "unusable_video",
    "busy",
    "unavailable",
    "timeout",
)
JOB_ERRORS: tuple[Code, ...] = (*ACCESS_ERRORS, "unknown_job", "invalid_parameter", "unavailable")

ModelName = Annotated[str | None, Query(description="One of /v1/models. By default, the first.")]
Captions = Annotated[
    list[str],
    Query(
        default_factory=list,
        max_length=20,
        description="What the video shows, for a model that reads captions.",
    ),
]
TextQuery = Annotated[
    str, Query(max_length=MAX_QUERY_CHARACTERS, description="What to look for, with builtin:highlights.")
]
Pictures = Annotated[bool, Query(description="In JSON, add pictures of the top moments.")]


def checked_job_id(job_id: Annotated[str, Path(description="The `id` that POST /v1/jobs gave.")]) -> str:
    """Return a job's id. Raise ApiError for any other text, so that none reaches a path."""
    if not re.fullmatch(ID_PATTERN, job_id):
        raise ApiError("unknown_job")
    return job_id


JobId = Annotated[str, Depends(checked_job_id)]


def video_body(*, required: bool = True) -> dict[str, Any]:
    """Return the OpenAPI description of an upload."""
    content = {"multipart/form-data": _FORM, "application/octet-stream": BINARY}
    description = "The video: the form's `file`, or the raw body."
    return {"requestBody": {"required": required, "description": description, "content": content}}


def error_responses(*codes: Code) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI descriptions of these errors, by status."""
    responses: dict[int | str, dict[str, Any]] = {}
    for code in codes:
        status, description = REFUSALS[code]
        example = {"error": code, "detail": description, "request_id": "7c1e"}
        if status in responses:
            responses[status]["description"] += f" Or: {description}"
        else:
            content = {"application/json": {"example": example, "schema": _PROBLEM}}
            responses[status] = {"model": Problem, "description": description, "content": content}
    return responses


def check_parameters(request: Request) -> None:
    """Refuse the query parameters that FastAPI would ignore: unknown ones, and repeats of a single one."""
    own = request.scope["route"].dependant
    declared = {field.alias: field for part in (own, *own.dependencies) for field in part.query_params}
    for name in request.query_params:
        if name not in declared:
            known = ", ".join(sorted(declared)) or "none"
            raise ApiError("invalid_parameter", f"There is no parameter {name!r}; this route takes {known}.")
        takes_many = get_origin(declared[name].field_info.annotation) is list
        if len(request.query_params.getlist(name)) > 1 and not takes_many:
            raise ApiError("invalid_parameter", f"{name} is given more than once.")
