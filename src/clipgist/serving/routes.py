"""Defines the service's HTTP routes, and their OpenAPI description."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from clipgist.serving import schemas
from clipgist.serving.access import Access
from clipgist.serving.flow_control import ApiFlowControl
from clipgist.serving.jobs.queue import JobQueue
from clipgist.serving.jobs.routes import job_routes
from clipgist.serving.messages import Output
from clipgist.serving.middleware import MetricsMiddleware, ReleaseMemoryMiddleware, request_id
from clipgist.serving.pages import add_pages
from clipgist.serving.parameters import (
    ACCESS_ERRORS,
    BINARY,
    SCORING_ERRORS,
    Captions,
    ModelName,
    Pictures,
    TextQuery,
    check_parameters,
    error_responses,
    video_body,
)
from clipgist.serving.refusals import ApiError
from clipgist.serving.service import ScoringService
from clipgist.serving.uploads import MAX_ARRIVING
from clipgist.video.container import MAX_PIXELS


def make_app(service: ScoringService, queue: JobQueue, access: Access) -> FastAPI:
    """Return the FastAPI app, whose `/v1/` routes are guarded by `access` and answered by `service`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Serve's five threads could all be copying large uploads, with every other request behind them.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * MAX_ARRIVING))
        # Serve counts a replica as running once this yields, and KubeRay then moves the traffic to it.
        await service.readiness.start_warming()
        queue.start()
        yield

    async def admit(request: Request, _: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> None:
        access.check(request.headers)
        check_parameters(request)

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
    app.add_middleware(ApiFlowControl, idle_seconds=service.settings.idle_seconds)
    service.metrics.jobs.set_function(lambda: len(queue))
    guarded: dict[str, Any] = {"dependencies": [Depends(admit)]}

    async def respond(
        request: Request, model: str | None, output: Output, caption: list[str], query: str
    ) -> Response:
        answer = await service.answer(request, service.request_for(model, output, caption, query))
        return Response(answer.body, media_type=answer.media_type)

    @app.post(
        "/v1/score",
        response_model=schemas.Score,
        responses=error_responses(*SCORING_ERRORS),
        openapi_extra=video_body(),
        **guarded,
    )
    async def score(
        request: Request, caption: Captions, model: ModelName = None, query: TextQuery = ""
    ) -> Response:
        """Score every clip of a video, to its end."""
        return await respond(request, model, "score", caption, query)

    attention_responses = error_responses(*SCORING_ERRORS) | {
        200: {"content": {"image/png": BINARY, "video/mp4": BINARY}}
    }

    @app.post(
        "/v1/attention",
        response_model=schemas.Attention,
        responses=attention_responses,
        openapi_extra=video_body(),
        **guarded,
    )
    async def attention(
        request: Request,
        caption: Captions,
        model: ModelName = None,
        query: TextQuery = "",
        format: Literal["json", "png", "mp4"] = "json",
        pictures: Pictures = False,
    ) -> Response:
        """Return the scores with where the model looked: as numbers, a sheet, or an overlay video."""
        if format != "json":
            return await respond(request, model, format, caption, query)
        return await respond(request, model, "pictures" if pictures else "attention", caption, query)

    app.include_router(job_routes(service, queue, access), **guarded)

    @app.get("/v1/models", responses=error_responses(*ACCESS_ERRORS, "invalid_parameter"), **guarded)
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

    @app.get("/readyz", responses=error_responses("unavailable"))
    async def readyz() -> schemas.Health:
        """Tell whether every model is warm."""
        service.readiness.check()
        return schemas.Health(status="ready")

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_pages(app)
    return app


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
