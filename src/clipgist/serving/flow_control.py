"""Adds back-pressure between Serve's proxy and the API, so that memory does not grow with a body's size.

Left alone, Serve queues all that the client or the replica sends, however slowly the other end takes it.
The two middlewares here exchange receipts as ASGI messages of their own, which Serve passes on as they are.
"""

import asyncio

from ray.exceptions import RayError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_EXTENSION = "clipgist.flow_control"
# The API has read so many more bytes of the request.
_READ = "clipgist.read"
# The proxy sends this back once all that came before it has gone to the client.
_ECHO = "clipgist.echo"
_WINDOW_BYTES = 2 << 20
_RECEIPT_BYTES = _WINDOW_BYTES // 4
_PIECES_AHEAD = 2


class ProxyFlowControl:
    """Reads a request's body no faster than the API does, and tells it how far a response has been sent."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        has_room = asyncio.Event()
        unread = 0

        async def fill_inbox() -> None:
            nonlocal unread
            while (message := await receive())["type"] != "http.disconnect":
                inbox.put_nowait(message)
                unread += len(message.get("body", b""))
                while unread > _WINDOW_BYTES and message.get("more_body"):
                    has_room.clear()
                    await has_room.wait()
            inbox.put_nowait(message)

        async def send_or_note(message: Message) -> None:
            nonlocal unread
            if message["type"] == _READ:
                unread -= message["bytes"]
                has_room.set()
            elif message["type"] == _ECHO:
                inbox.put_nowait(message)
            else:
                await send(message)

        scope.setdefault("extensions", {})[_EXTENSION] = {}
        filling = asyncio.create_task(fill_inbox())
        try:
            await self._app(scope, inbox.get, send_or_note)
        finally:
            filling.cancel()


class ApiFlowControl:
    """Is the other end of `ProxyFlowControl`, and does nothing behind a proxy that lacks it.

    A streamed response must not call `receive` itself. It is given up if its client reads nothing for
    `idle_seconds`.
    """

    def __init__(self, app: ASGIApp, idle_seconds: float) -> None:
        self._app = app
        self._idle_seconds = idle_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _EXTENSION not in scope.get("extensions", ()):
            await self._app(scope, receive, send)
            return
        unreported = 0
        pieces_ahead = 0

        async def receive_and_report() -> Message:
            nonlocal unreported
            if unreported >= _RECEIPT_BYTES:
                await send({"type": _READ, "bytes": unreported})
                unreported = 0
            message = await _next_message(receive)
            unreported += len(message.get("body", b""))
            return message

        async def send_and_wait(message: Message) -> None:
            nonlocal pieces_ahead
            await send(message)
            if message.get("more_body"):
                await send({"type": _ECHO})
                pieces_ahead += 1
            while pieces_ahead > _PIECES_AHEAD:
                try:
                    reply = await asyncio.wait_for(_next_message(receive), self._idle_seconds)
                except TimeoutError:
                    raise asyncio.CancelledError from None
                if reply["type"] == "http.disconnect":
                    raise asyncio.CancelledError
                if reply["type"] == _ECHO:
                    pieces_ahead -= 1

        await self._app(scope, receive_and_report, send_and_wait)


async def _next_message(receive: Receive) -> Message:
    """Return the proxy's next message. Asking fails only if the request was cancelled or the proxy died."""
    try:
        return await receive()
    except RayError:
        return {"type": "http.disconnect"}
