"""Runs a request's blocking work in a thread, which can be paused and stopped four times a second."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from clipgist.serving.turns import Turn, Turns
from clipgist.video.process import pacing

T = TypeVar("T")

# To stop a decoder is to kill its process, and starting another costs about this long.
_GRACE_SECONDS = 0.5
# A file's header may understate its cost, so a request never counts for less than this share of its time.
_SPENT_SHARE = 0.25


class Work:
    """Joins one request's coroutine to the thread that works for it."""

    def __init__(self, turns: Turns, turn: Turn) -> None:
        self.turn = turn
        self._turns = turns
        self._loop = asyncio.get_running_loop()
        self._calls: set[Future[Any]] = set()
        self._stop_at = float("inf")
        self._spent = 0.0
        self._resumed = 0.0

    async def run(self, function: Callable[..., T], *args: object) -> T:
        """Wait for our turn, and call one function in a thread. Cancelling this stops the thread."""
        await self._turns.wait(self.turn)
        self._resumed = time.monotonic()
        context = copy_context()
        context.run(pacing.set, self.checkpoint)
        pool = ThreadPoolExecutor(1)
        thread = asyncio.wrap_future(pool.submit(context.run, function, *args))
        try:
            return await asyncio.shield(thread)
        finally:
            self._stop_at = time.monotonic() + _GRACE_SECONDS
            for call in list(self._calls):
                call.cancel()
            pool.shutdown(wait=False)
            # The caller may then clear up, with no fear that the thread will write more.
            await asyncio.gather(thread, return_exceptions=True)

    def checkpoint(self) -> None:
        """Block the working thread while it is not its turn, and raise CancelledError if it is to stop."""
        now = time.monotonic()
        if now > self._stop_at:
            raise CancelledError
        self._spent += now - self._resumed
        if self._spent * _SPENT_SHARE > self.turn.cost:
            self._loop.call_soon_threadsafe(self._turns.reprice, self.turn, 2 * self.turn.cost)
        if not self.turn.granted.is_set():
            self.call(self._turns.wait(self.turn)).result()
        self._resumed = time.monotonic()

    def call(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Start a coroutine from the working thread. It is cancelled if the work is."""
        call = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        if self._stop_at < float("inf"):
            call.cancel()
        return call
