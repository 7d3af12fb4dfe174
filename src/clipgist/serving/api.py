"""Defines the Serve deployment that answers HTTP requests."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI

from clipgist.models.model import Model
from clipgist.pipeline.ray_compat import serve_http_host
from clipgist.serving.access import Access
from clipgist.serving.jobs.queue import JobQueue
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.middleware import log
from clipgist.serving.routes import make_app
from clipgist.serving.service import ScoringService
from clipgist.settings.serve import ServiceSettings


class Api:
    """Is the ingress deployment. It receives uploads and passes them to a decoder."""

    def __init__(self, decoder: Any, models: Mapping[str, Model], settings: ServiceSettings) -> None:
        stay_on_loopback()
        self._access = Access(serve_http_host(), allow_anonymous=settings.allow_anonymous)
        self._service = ScoringService(decoder, models, settings)
        self._queue = JobQueue(JobStore.of(settings), decoder, self._service.readiness, settings.max_jobs)
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False

    async def drain(self) -> None:
        """Refuse new uploads, and answer those in flight. Unfinished jobs stay in the store."""
        self._queue.stop()
        await self._service.drain()

    def __serve_build_asgi_app__(self) -> FastAPI:
        """Build the FastAPI app. `serve.ingress()` calls this in the replica, after the constructor."""
        return make_app(self._service, self._queue, self._access)
