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
        replaced = False

        async def replacing(message: Message) -> None:
            nonlocal replaced
            if message["type"] == "http.response.start" and message["status"] >= 400:
                replaced = "json" not in Headers(raw=list(message["headers"])).get("content-type", "")
                if replaced:
                    refusal = RefusalError("timeout" if message["status"] == 408 else "unavailable")
                    await refusal.response(Headers(scope=scope).get("x-request-id", ""))(scope, receive, send)
            if not replaced:
                await send(message)

        # Serve's own probes are left as they are.
        await self._app(scope, receive, send if scope["path"].startswith("/-/") else replacing)
