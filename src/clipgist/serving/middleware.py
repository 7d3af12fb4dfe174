"""Holds the API's ASGI middleware, which counts and logs requests and frees the memory of uploads."""

import asyncio
import gc
import logging
import re
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clipgist.serving.refusals import ApiError
from clipgist.video.process import release_memory

# nginx's status for a request whose client left before the answer.
_CLIENT_CLOSED_REQUEST = 499
_LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_RELEASE_DELAY_SECONDS = 3

log = logging.getLogger("clipgist.requests")


def request_id(scope: Scope) -> str:
    """Return the request's X-Request-ID, made safe to log. Serve makes one up if the caller sent none."""
    return re.sub(r"[^\w.:-]", "_", Headers(scope=scope).get("x-request-id", ""), flags=re.ASCII)[:80]


class ServiceMetrics:
    """Holds the Prometheus metrics of one Api replica."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        common: dict[str, Any] = {"namespace": "clipgist", "registry": self.registry}
        self.requests = Counter("requests", "Finished requests.", ["route", "status"], **common)
        self.seconds = Histogram(
            "request_seconds", "Time to answer.", ["route"], buckets=_LATENCY_BUCKETS, **common
        )
        self.uploads = Gauge("uploads_in_flight", "Being received, queued or scored.", **common)
        self.jobs = Gauge("unfinished_jobs", "Queued or running.", **common)
        self.footage = Counter("footage_seconds", "Video that has been scored.", ["model"], **common)


class MetricsMiddleware:
    """Counts, times and logs each request, and answers 500 for an error that nothing else has caught."""

    def __init__(self, app: ASGIApp, metrics: ServiceMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.monotonic()
        status = _CLIENT_CLOSED_REQUEST

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record_status)
        except Exception:
            log.exception("request_id=%s failed", request_id(scope))
            response = ApiError("internal").response(request_id(scope))
            await response(scope, receive, send_and_record_status)
        finally:
            seconds = time.monotonic() - started
            # The label is the route's pattern, never the path that the caller sent.
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(seconds)
            if route.startswith("/v1/"):
                log.info(
                    "request_id=%s route=%s status=%d ms=%.0f",
                    request_id(scope),
                    route,
                    status,
                    1000 * seconds,
                )


class ReleaseMemoryMiddleware:
    """Collects garbage and returns free memory to the system a few seconds after an upload.

    Serve leaves an unread body in a reference cycle.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._is_scheduled = False
        gc.freeze()  # What is loaded by now stays, so a collection has little to look through.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        finally:
            if scope.get("method", "GET") != "GET" and not self._is_scheduled:
                self._is_scheduled = True
                asyncio.get_running_loop().call_later(_RELEASE_DELAY_SECONDS, self._release)

    def _release(self) -> None:
        self._is_scheduled = False
        release_memory()
