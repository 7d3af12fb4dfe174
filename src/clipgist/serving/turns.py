"""Shares a replica's cores among its requests, cheapest first, so that no long video holds up a short one.

Serve decides which replica gets a request. It cannot pause one for another, which is all that this adds.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

# Work that has started holds a process, so it is paused only for work of under half its cost. That also
# bounds the number of paused processes, by the logarithm of the range of costs.
_STARTED_SHARE = 0.5
_STARVED_SECONDS = 2


@dataclass(eq=False)
class Turn:
    """Holds one request's place in line."""

    cost: float
    """An estimate of the whole request's seconds of CPU."""
    since: float
    """When it was asked for, in seconds since the epoch."""
    has_started: bool = False
    granted: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def rank(self) -> tuple[float, float]:
        """What the line is sorted by."""
        return self.cost * _STARTED_SHARE if self.has_started else self.cost, self.since


class Turns:
    """Grants turns to the cheapest requests. A request works for a moment at a time, and then asks again.

    Use it from one event loop.

    Args:
        slots: How many requests may work at once.
        spread: A request also waits while another costs this many times less.
    """

    def __init__(self, slots: int, spread: float = math.inf) -> None:
        self._slots = slots
        self._spread = spread
        self._line: list[Turn] = []

    def __len__(self) -> int:
        return len(self._line)

    @property
    def working(self) -> int:
        """The number of requests whose turn it is."""
        return sum(turn.granted.is_set() for turn in self._line)

    @contextmanager
    def join(self, cost: float, since: float | None = None) -> Iterator[Turn]:
        """Stand in line for the length of the block."""
        turn = Turn(cost, since or time.time())
        self._line.append(turn)
        self._deal()
        try:
            yield turn
        finally:
            self._line.remove(turn)
            self._deal()

    @asynccontextmanager
    async def take(self, cost: float) -> AsyncIterator[None]:
        """Wait for a turn in which to do the block, which is one moment's work."""
        with self.join(cost) as turn:
            await self.wait(turn)
            yield

    def reprice(self, turn: Turn, cost: float) -> None:
        """Change a request's cost, which may give its turn to another."""
        turn.cost = cost
        self._deal()

    async def wait(self, turn: Turn) -> None:
        """Wait for a turn. The oldest request gets one every few seconds regardless, so that none starves."""
        while not turn.granted.is_set():
            try:
                async with asyncio.timeout(_STARVED_SECONDS):
                    await turn.granted.wait()
            except TimeoutError:
                if turn is min(self._line, key=lambda other: other.since):
                    break
        turn.has_started = True

    def _deal(self) -> None:
        self._line.sort(key=lambda turn: turn.rank)
        for place, turn in enumerate(self._line):
            is_outclassed = place and turn.rank[0] > self._spread * self._line[0].rank[0]
            if place < self._slots and not is_outclassed:
                turn.granted.set()
            else:
                turn.granted.clear()
