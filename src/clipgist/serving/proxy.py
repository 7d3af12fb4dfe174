"""Runs in Serve's proxy, whose own errors are plain text, and a 500 where a replica has died."""

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clipgist.serving.refusals import RefusalError

ENVIRONMENT = {"RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": f"{__name__}.middleware"}


def middleware() -> list[Middleware]:
    return [Middleware(_ErrorsAsJson)]


class _ErrorsAsJson:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/-/"):  # Serve's own probes.
            return await self._app(scope, receive, send)
        status, passing = None, False

        async def filtering(message: Message) -> None:
            nonlocal status, passing
            if message["type"] == "http.response.start":
                kind = Headers(raw=list(message["headers"])).get("content-type", "")
                status, passing = message["status"], message["status"] < 400 or "json" in kind
            if passing:
                await send(message)

        await self._app(scope, receive, filtering)
        if not passing:
            refusal = RefusalError("timeout" if status == 408 else "unavailable")
            await refusal.response(Headers(scope=scope).get("x-request-id", ""))(scope, receive, send)
