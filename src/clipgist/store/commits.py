"""Gathers a run's rows into commits, and decides when one is due. A commit adds one part to each table."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from clipgist.store.drafts import Draft, Rows
from clipgist.store.reader import Store

# Commits come often at first, so that a short run loses little, and then seldom, so that parts are few.
_FIRST_COMMIT_SECONDS = 2
_COMMIT_SHARE = 0.25
_LONGEST_COMMIT_SECONDS = 120
_BYTES_A_COMMIT = 1 << 30
# The writer and the readers hold a row group at a time, so these limits bound their memory.
_ROWS_A_GROUP = 2048
_BYTES_A_GROUP = 32 << 20


class CommitSchedule:
    """Says when a run should commit."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._began = clock()
        self._committed = self._began

    def take_turn(self, uncommitted_bytes: int) -> bool:
        """Say whether a commit is due. If so, the next one is timed from now."""
        now = self._clock()
        interval = min(
            max((now - self._began) * _COMMIT_SHARE, _FIRST_COMMIT_SECONDS), _LONGEST_COMMIT_SECONDS
        )
        is_due = now - self._committed >= interval or uncommitted_bytes >= _BYTES_A_COMMIT
        if is_due:
            self._committed = now
        return is_due


class Commit:
    """Writes rows to drafts as they come, and publishes the drafts together.

    A thread of its own does the writing, so the caller goes on meanwhile and Ctrl-C cannot tear a draft.
    Once a write has failed, every later call raises its error, and nothing more is published.
    """

    def __init__(self, store: Store, check_lock: Callable[[], None]) -> None:
        self._store = store
        self._check_lock = check_lock
        self._waiting: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
        self._waiting_bytes: Counter[str] = Counter()
        self._drafts: dict[str, Draft] = {}
        self._thread = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        self.size = 0
        """The bytes in its drafts."""

    def add(self, name: str, rows: Rows) -> None:
        """Take some rows of a table. They stay together in one row group."""
        self._waiting[name] += rows
        self._waiting_bytes[name] += sum(getattr(row.get("features"), "nbytes", 0) for row in rows)
        if len(self._waiting[name]) >= _ROWS_A_GROUP or self._waiting_bytes[name] >= _BYTES_A_GROUP:
            self.wait()
            self._waiting_bytes[name] = 0
            self._job = self._thread.submit(self._write, name, self._waiting.pop(name))

    def start_publishing(self) -> None:
        """Publish the parts in the background. `videos` follows the tables that it vouches for."""
        self._job = self._thread.submit(self._publish, self._job)

    def wait(self) -> None:
        """Wait for what has been started, and raise its error if it had one."""
        if self._job:
            self._job.result()

    def close(self) -> None:
        """Wait for what has been started, and delete whatever is not published."""
        self._thread.shutdown()
        while self._drafts:
            self._drafts.popitem()[1].close()

    def _write(self, name: str, rows: Rows) -> None:
        if name not in self._drafts:
            self._drafts[name] = Draft(self._store, self._store.schemas[name], self._store.variants.get(name))
        self._drafts[name].write_rows(rows)
        self.size = sum(draft.size for draft in self._drafts.values())

    def _publish(self, last_write: Future[None] | None) -> None:
        if last_write:
            last_write.result()
        for name in self._store.schemas:
            if rows := self._waiting.pop(name, None):
                self._write(name, rows)
            if draft := self._drafts.get(name):
                draft.finish()
                self._check_lock()
                part = f"part-{time.time_ns():x}-{uuid.uuid4().hex[:8]}.parquet"
                draft.publish(f"{self._store.location}/{name}/{part}")
