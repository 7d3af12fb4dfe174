"""Holds the middleware of Serve's HTTP proxy, in front of the API. Serve configs name this module."""

import re
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clipgist.pipeline.ray_compat import PROXY_MIDDLEWARE_VARIABLE
from clipgist.serving.flow_control import ProxyFlowControl
from clipgist.serving.middleware import ReleaseMemoryMiddleware, request_id
from clipgist.serving.refusals import ApiError

ENVIRONMENT = {PROXY_MIDDLEWARE_VARIABLE: f"{__name__}.middleware"}
# With these, a caller could steer Serve itself, and for one thing have its work go on after it has left.
_SERVE_HEADER = re.compile(rb"x[-_](request|session|serve)[-_]|serve[-_]", re.IGNORECASE)


def middleware() -> list[Middleware]:
    """Return the proxy's middleware, innermost first. Serve calls this when the proxy starts."""
    return [
        Middleware(ProxyFlowControl),
        Middleware(_JsonErrorsMiddleware),
        Middleware(ReleaseMemoryMiddleware),
    ]


class _JsonErrorsMiddleware:
    """Replaces the proxy's plain-text errors, such as its 500 for a dead replica, with the API's JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/-/"):  # Serve's health probes.
            await self._app(scope, receive, send)
            return
        status = None
        is_forwarded = False
        # Serve fails on an id that is not UTF-8.
        safe_id = request_id(scope) or str(uuid.uuid4())
        scope["headers"] = [header for header in scope["headers"] if not _SERVE_HEADER.match(header[0])]
        MutableHeaders(scope=scope)["x-request-id"] = safe_id

        async def send_unless_plain_error(message: Message) -> None:
            nonlocal status, is_forwarded
            if message["type"] == "http.response.start":
                content_type = Headers(raw=list(message["headers"])).get("content-type", "")
                status = message["status"]
                is_forwarded = status < 400 or "json" in content_type
            if is_forwarded:
                await send(message)

        await self._app(scope, receive, send_unless_plain_error)
        if not is_forwarded:
            response = ApiError("timeout" if status == 408 else "unavailable").response(safe_id)
            response.headers["x-request-id"] = safe_id
            await response(scope, receive, send)
