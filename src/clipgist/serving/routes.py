"""Defines the service's HTTP routes, and their OpenAPI description."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any, Literal, get_origin

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from clipgist.serving import schemas
from clipgist.serving.access import Access
from clipgist.serving.jobs import Output
from clipgist.serving.middleware import MetricsMiddleware, ReleaseMemoryMiddleware, request_id
from clipgist.serving.pages import add_pages
from clipgist.serving.refusals import REFUSALS, ApiError, Code, Problem
from clipgist.serving.service import ScoringService
from clipgist.settings.builtin import MAX_QUERY_CHARACTERS
from clipgist.video.container import MAX_PIXELS

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FORM = {"schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY["schema"]}}}
_VIDEO_BODY = {
    "requestBody": {
        "required": True,
        "description": "The video: the form's `file`, or the raw body.",
        "content": {"multipart/form-data": _FORM, "application/octet-stream": _BINARY},
    }
}
_ACCESS_ERRORS: tuple[Code, ...] = ("unauthorized", "forbidden")
_SCORING_ERRORS: tuple[Code, ...] = (
    *_ACCESS_ERRORS,
    "bad_request",
    "unknown_model",
    "upload_stalled",
    "too_large",
    "unusable_video",
    "busy",
    "unavailable",
    "timeout",
)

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


def make_app(service: ScoringService, access: Access) -> FastAPI:
    """Return the FastAPI app, whose `/v1/` routes are guarded by `access` and answered by `service`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Serve counts a replica as running once this yields, and KubeRay then moves the traffic to it.
        await service.warm_up()
        yield

    async def admit(request: Request, _: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> None:
        access.check(request.headers)
        _check_parameters(request)

    app = FastAPI(
        title="clipgist",
        summary="Post a video, and get a score for each moment, and where people or the model look.",
        version=version("clipgist"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys((ApiError, HTTPException, RequestValidationError), _handle_error),
    )
    app.add_middleware(MetricsMiddleware, metrics=service.metrics)
    app.add_middleware(ReleaseMemoryMiddleware)
    guarded: dict[str, Any] = {"dependencies": [Depends(admit)]}

    async def respond(
        request: Request, model: str | None, output: Output, caption: list[str], query: str
    ) -> Response:
        answer = await service.handle(request, model, output, caption, query)
        return Response(answer.body, media_type=answer.media_type)

    @app.post(
        "/v1/score",
        response_model=schemas.Score,
        responses=_error_responses(*_SCORING_ERRORS),
        openapi_extra=_VIDEO_BODY,
        **guarded,
    )
    async def score(
        request: Request, caption: Captions, model: ModelName = None, query: TextQuery = ""
    ) -> Response:
        """Score every clip of a video, to its end."""
        return await respond(request, model, "score", caption, query)

    attention_responses = _error_responses(*_SCORING_ERRORS) | {
        200: {"content": {"image/png": _BINARY, "video/mp4": _BINARY}}
    }

    @app.post(
        "/v1/attention",
        response_model=schemas.Attention,
        responses=attention_responses,
        openapi_extra=_VIDEO_BODY,
        **guarded,
    )
    async def attention(
        request: Request,
        caption: Captions,
        model: ModelName = None,
        query: TextQuery = "",
        format: Literal["json", "png", "mp4"] = "json",
        pictures: Annotated[bool, Query(description="In JSON, add pictures of the top moments.")] = False,
    ) -> Response:
        """Return the scores with where the model looked: as numbers, a sheet, or an overlay video."""
        if format != "json":
            return await respond(request, model, format, caption, query)
        return await respond(request, model, "pictures" if pictures else "attention", caption, query)

    @app.get("/v1/models", responses=_error_responses(*_ACCESS_ERRORS, "invalid_parameter"), **guarded)
    async def models() -> schemas.Models:
        """List the cards of the loaded models, and the limits on uploads."""
        return schemas.Models(
            default=service.default_model,
            models=[
                schemas.ServedModel.model_validate(
                    {"name": name, "reads_query": model.scorer_class.reads_query, **dict(model.card)}
                )
                for name, model in service.models.items()
            ],
            limits=schemas.Limits.model_validate(
                dict(service.settings) | {"max_megapixels": MAX_PIXELS // 10**6}
            ),
        )

    @app.get("/healthz")
    async def healthz() -> schemas.Health:
        """Tell whether the API is alive."""
        return schemas.Health(status="ok")

    @app.get("/readyz", responses=_error_responses("unavailable"))
    async def readyz() -> schemas.Health:
        """Tell whether every model is warm."""
        service.check_ready()
        return schemas.Health(status="ready")

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_pages(app)
    return app


def _check_parameters(request: Request) -> None:
    """Refuse the query parameters that FastAPI would ignore: unknown ones, and repeats of a single one."""
    declared = {field.alias: field for field in request.scope["route"].dependant.query_params}
    for name in request.query_params:
        if name not in declared:
            known = ", ".join(sorted(declared)) or "none"
            raise ApiError("invalid_parameter", f"There is no parameter {name!r}; this route takes {known}.")
        takes_many = get_origin(declared[name].field_info.annotation) is list
        if len(request.query_params.getlist(name)) > 1 and not takes_many:
            raise ApiError("invalid_parameter", f"{name} is given more than once.")


def _error_responses(*codes: Code) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI descriptions of these errors, by status."""
    responses: dict[int | str, dict[str, Any]] = {}
    for code in codes:
        status, description = REFUSALS[code]
        example = {"error": code, "detail": description, "request_id": "7c1e"}
        responses[status] = {
            "model": Problem,
            "description": description,
            "content": {"application/json": {"example": example}},
        }
    return responses


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        api_error = ApiError("invalid_parameter", f"{problem['loc'][-1]}: {problem['msg']}.")
    elif isinstance(error, HTTPException):
        api_error = ApiError("method_not_allowed" if error.status_code == 405 else "not_found")
    else:
        api_error = error if isinstance(error, ApiError) else ApiError("internal")
    response = api_error.response(request_id(request.scope))
    response.headers.update(getattr(error, "headers", None) or {})
    return response
