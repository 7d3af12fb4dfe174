"""Giving back the memory that uploads passed through."""

import asyncio
import ctypes
import gc

from starlette.types import ASGIApp, Receive, Scope, Send

_DELAY_SECONDS = 3


class ReleasingMemory:
    """Serve leaves an unread body in a reference cycle, and glibc keeps what is freed in small pieces."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._is_due = app, False
        gc.freeze()  # What is loaded by now stays, so a collection has little to look through.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        finally:
            if scope.get("method", "GET") != "GET" and not self._is_due:
                self._is_due = True
                asyncio.get_running_loop().call_later(_DELAY_SECONDS, self._release)

    def _release(self) -> None:
        self._is_due = False
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
