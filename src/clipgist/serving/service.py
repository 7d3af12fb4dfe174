"""Admits requests, holds them to the time limit, and sends a waiting caller's video to a decoder."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from starlette.requests import ClientDisconnect, Request

from clipgist.errors import UsageError
from clipgist.messages import strerror
from clipgist.models.model import Model
from clipgist.serving.calls import WorkerLostError, call
from clipgist.serving.messages import Answer, Output, ScoreRequest, Upload, UploadNotLocalError
from clipgist.serving.middleware import ServiceMetrics
from clipgist.serving.readiness import Readiness
from clipgist.serving.refusals import NAMELESS, ApiError
from clipgist.serving.uploads import Uploads
from clipgist.settings.serve import ServiceSettings

_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


class ScoringService:
    """Holds what all the routes of one Api replica share.

    Args:
        decoder: The Serve handle of the Decoder deployment.
        models: The models by name. The first is the default.
        settings: The service's limits.
    """

    def __init__(self, decoder: Any, models: Mapping[str, Model], settings: ServiceSettings) -> None:
        self.decoder = decoder
        self.models = models
        self.default_model = next(iter(models))
        self.settings = settings
        self.readiness = Readiness(list(models), self._score)
        self.uploads = Uploads(settings)
        self.metrics = ServiceMetrics()
        self.metrics.uploads.set_function(lambda: self.uploads.count)
        self._places_taken = 0

    async def drain(self) -> None:
        """Take no more uploads, and wait for the requests in flight."""
        self.readiness.is_stopping = True
        while self.uploads.count or self._places_taken:
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.sleep(_POLL_SECONDS)  # For the last answer to leave the proxy.

    def request_for(
        self, model: str | None, output: Output, caption: Sequence[str], query: str
    ) -> ScoreRequest:
        """Check a request's parameters, and return them for a video that has no name yet.

        Raises:
            ApiError: If there is no such model, or it has no use for the caption or the query.
        """
        model = model or self.default_model
        if model not in self.models:
            raise ApiError(
                "unknown_model", f"There is no model {model!r}; there are: {', '.join(self.models)}."
            )
        try:
            return ScoreRequest(NAMELESS, model, output, self.models[model].options(caption, query))
        except UsageError as error:
            raise ApiError(
                "invalid_parameter", f"{'caption' if any(caption) else 'query'}: {error}."
            ) from None

    async def answer(self, request: Request, asked: ScoreRequest) -> Answer:
        """Receive a request's video, score it, and return the response's content. Nothing is kept.

        Raises:
            ApiError: If the request is refused, fails or takes too long.
        """
        self._check_place()
        async with self.time_limit(), self.uploads.receive(request) as (file, name):
            with self.place():
                answer = await self._score(Upload.of(file), asked._replace(name=name))
        self.metrics.footage.labels(asked.model).inc(answer.footage_seconds)
        return answer

    @contextmanager
    def place(self) -> Iterator[None]:
        """Take one of the places for requests that wait on a decoder. An arriving upload has none."""
        self._check_place()
        self._places_taken += 1
        try:
            yield
        finally:
            self._places_taken -= 1

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """Refuse a request if we are not ready, and end it if it takes too long or its client leaves."""
        self.readiness.check()
        limit = self.settings.timeout_seconds
        try:
            async with asyncio.timeout(limit), self.readiness.unless_down_for(_OUTAGE_SECONDS):
                yield
        except TimeoutError:
            raise ApiError("timeout", f"The request took longer than the limit of {limit:g} s.") from None
        except ClientDisconnect:
            raise asyncio.CancelledError from None
        except WorkerLostError:
            self.readiness.start_warming()
            raise
        except OSError as error:
            raise ApiError("unavailable", f"The upload could not be kept: {strerror(error)}.") from error

    def _check_place(self) -> None:
        if self._places_taken >= self.settings.max_uploads:
            raise ApiError("busy", f"{self._places_taken} requests are in flight already. Try again shortly.")

    async def _score(self, upload: Upload, request: ScoreRequest) -> Answer:
        outcome: Answer | UploadNotLocalError = await call(self.decoder.score, upload, request)
        if isinstance(outcome, Answer):
            return outcome
        return await self._score(await asyncio.to_thread(upload.with_bytes), request)
