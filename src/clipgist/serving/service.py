"""Handles uploads: readiness, admission, the time limit, and retries when a worker is lost."""

import asyncio
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ray import serve
from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from starlette.requests import ClientDisconnect, Request

from clipgist.errors import UsageError
from clipgist.messages import strerror
from clipgist.models.model import Model
from clipgist.serving.jobs import Answer, Job, Output, Upload, UploadNotLocalError
from clipgist.serving.middleware import ServiceMetrics, log
from clipgist.serving.refusals import ApiError
from clipgist.serving.uploads import receive_video
from clipgist.settings.serve import ServiceSettings

_LOST_WORKER_ERRORS = (RayError, RayServeException)
_TRIES = 3
_POLL_SECONDS = 0.5
_STATUS_SECONDS = 2
# Requests wait for a replica that is being replaced, but only for this long.
_REPLACING_SECONDS = 15
# A grey picture of 2x2 pixels, as a YUV4MPEG stream.
_WARM_UP_VIDEO = b"YUV4MPEG2 W2 H2 F1:1 C420\nFRAME\n" + bytes([128] * 6)


class ScoringService:
    """Receives uploads, sends each to a decoder, and tracks whether the service is ready.

    Args:
        decoder: The Serve handle of the Decoder deployment.
        models: The models by name. The first is the default.
        settings: The service's limits.
    """

    def __init__(self, decoder: Any, models: Mapping[str, Model], settings: ServiceSettings) -> None:
        self.models = models
        self.default_model = next(iter(models))
        self.settings = settings
        self._decoder = decoder
        self._uploads_in_flight = 0
        self._is_stopping = False
        self._warm_up_task: asyncio.Task[None] | None = None
        self._watch_task: asyncio.Task[None] | None = None
        self._down_deployments: list[str] = []
        self.metrics = ServiceMetrics()
        self.metrics.uploads.set_function(lambda: self._uploads_in_flight)

    def start_warming(self) -> None:
        """Start the warm-up in the background, unless it is running already.

        The service is not ready until every model has scored a video, by the path that requests take.
        """
        self._watch_task = self._watch_task or asyncio.create_task(self._watch_replicas())
        if not self._warm_up_task or self._warm_up_task.done():
            self._warm_up_task = asyncio.create_task(self._score_with_each_model())

    async def warm_up(self) -> None:
        """Start the warm-up, and wait until it has succeeded."""
        self.start_warming()
        assert self._warm_up_task
        await self._warm_up_task

    async def _score_with_each_model(self) -> None:
        while True:
            try:
                with tempfile.TemporaryFile(buffering=0) as file:
                    file.write(_WARM_UP_VIDEO)
                    for model in self.models:
                        await self._run_warm_up_job(Job(Upload.of(file), "trial", model, "score"))
                return
            except Exception as error:
                log.warning("Not ready yet: %s", error)
                await asyncio.sleep(1)

    async def _run_warm_up_job(self, job: Job) -> None:
        try:
            await self._run(job)
        except ApiError as error:
            # The warm-up video has no sound, which may be all that a model uses.
            if error.code != "unusable_video":
                raise

    def check_ready(self) -> None:
        """Raise ApiError if the service is stopping, is warming up, or has a deployment with no replica."""
        if self._is_stopping:
            raise ApiError("unavailable", "The service is stopping.")
        if not (self._warm_up_task and self._warm_up_task.done()):
            raise ApiError("unavailable", "The models are still warming up.")
        if self._down_deployments:
            raise ApiError(
                "unavailable", f"No {self._down_deployments[0]} is running. The service's log says why."
            )

    async def _watch_replicas(self) -> None:
        """Keep a list of the deployments that have had no running replica for some time."""
        name = serve.get_replica_context().app_name
        last_seen: dict[str, float] = {}
        while True:
            await asyncio.sleep(_STATUS_SECONDS)
            # Replicas go on working without Serve's controller, so its silence says nothing of them.
            with suppress(*_LOST_WORKER_ERRORS, KeyError):
                deployments = (await asyncio.to_thread(serve.status)).applications[name].deployments
                now = time.monotonic()
                for deployment, status in deployments.items():
                    if status.replica_states.get("RUNNING") or deployment not in last_seen:
                        last_seen[deployment] = now
                self._down_deployments = [
                    deployment for deployment, seen in last_seen.items() if now - seen > _REPLACING_SECONDS
                ]

    async def drain(self) -> None:
        """Take no more uploads, and wait for those in flight."""
        self._is_stopping = True
        while self._uploads_in_flight:
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.sleep(_POLL_SECONDS)  # For the last answer to leave the proxy.

    async def handle(
        self,
        request: Request,
        model: str | None,
        output: Output,
        caption: Sequence[str] = (),
        query: str = "",
    ) -> Answer:
        """Receive the request's video, score it, and return the response's content.

        Args:
            request: The request, whose body has not been read.
            model: The name of a model, or None for the default.
            output: What to return.
            caption: What the video shows, for a model that reads captions.
            query: What to look for, for a model that takes a query.

        Raises:
            ApiError: If the request is refused, fails or takes too long.
        """
        model = model or self.default_model
        if model not in self.models:
            raise ApiError(
                "unknown_model", f"There is no model {model!r}; there are: {', '.join(self.models)}."
            )
        try:
            options = self.models[model].options(caption, query)
        except UsageError as error:
            raise ApiError(
                "invalid_parameter", f"{'caption' if any(caption) else 'query'}: {error}."
            ) from None
        self.check_ready()
        if self._uploads_in_flight >= self.settings.max_uploads:
            raise ApiError(
                "busy", f"{self._uploads_in_flight} uploads are in flight already. Try again shortly."
            )
        self._uploads_in_flight += 1
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                with tempfile.TemporaryFile() as file:
                    name = await receive_video(request, file, self.settings)
                    answer = await self._run(Job(Upload.of(file), name, model, output, options))
        except TimeoutError:
            limit = self.settings.timeout_seconds
            raise ApiError("timeout", f"The request took longer than the limit of {limit:g} s.") from None
        except ClientDisconnect:
            raise asyncio.CancelledError from None
        except OSError as error:
            raise ApiError("unavailable", f"The upload could not be kept: {strerror(error)}.") from error
        finally:
            self._uploads_in_flight -= 1
        self.metrics.footage.labels(model).inc(answer.footage_seconds)
        return answer

    async def _run(self, job: Job) -> Answer:
        """Send a job to a decoder, and again if a worker is lost or the decoder needs the upload's bytes."""
        needs_bytes = False
        for _ in range(_TRIES):
            try:
                if needs_bytes and job.upload.chunks is None:
                    job = replace(job, upload=await asyncio.to_thread(job.upload.with_bytes))
                outcome = await self._call_decoder(job)
            except _LOST_WORKER_ERRORS as error:
                if isinstance(error, RayTaskError) and not isinstance(error.cause, _LOST_WORKER_ERRORS):
                    raise
                continue
            if isinstance(outcome, Answer):
                return outcome
            if isinstance(outcome, ApiError):
                # Raising `outcome` itself would make a cycle that keeps this frame and its upload alive.
                raise ApiError(outcome.code, outcome.detail)
            needs_bytes = True
        self.start_warming()
        raise ApiError("unavailable", "A worker was lost, and is being replaced. Try again shortly.")

    async def _call_decoder(self, job: Job) -> Answer | ApiError | UploadNotLocalError:
        response = self._decoder.remote(job)
        try:
            outcome: Answer | ApiError | UploadNotLocalError = await response
        except asyncio.CancelledError:
            response.cancel()
            raise
        return outcome
