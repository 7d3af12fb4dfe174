"""Runs decoders in reusable subprocesses with a stall timeout, so that a crash or hang costs one file."""

import atexit
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from clipgist.errors import ClipgistError
from clipgist.messages import strerror

T = TypeVar("T")

_TICK_SECONDS = 0.25
_START_SECONDS = 120
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
# A decoder process that was started with other values of these is not used again.
_CREDENTIALS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST")
# glibc otherwise hands large buffers back to the system, and each reuse pays for fresh pages.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
# glibc otherwise gives threads heaps of their own, whose free tops `release_memory` cannot return.
ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}

pacing: ContextVar[Callable[[], None] | None] = ContextVar("pacing", default=None)
"""A function that is called four times a second while a decoder works for this context. The decoder is
paused for as long as the function blocks, and killed if it raises."""


class DecoderLostError(ClipgistError):
    """The decoder process crashed or stalled. The next call starts a new one."""


class DecoderKilledError(DecoderLostError):
    """The decoder process got SIGKILL, as it does from the system when memory runs out."""


class DecoderProcess:
    """Runs generator functions in another process, one at a time."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._credentials: dict[str, str] = {}

    @property
    def is_running(self) -> bool:
        """Whether its process has been started and is still alive."""
        running = self._running
        return running is not None and running[0].poll() is None

    def stream(
        self, function: Callable[..., Iterator[T]], *args: object, stall_seconds: float
    ) -> Iterator[T]:
        """Run the generator `function(*args, tick)` in the subprocess, and yield its items.

        Args:
            function: A picklable generator function. It calls `tick()` to show progress between items.
            args: Its picklable arguments.
            stall_seconds: How long it may go without yielding or ticking.

        Raises:
            DecoderLostError: The process crashed or stalled, or `function` raised an unexpected error. A
                ClipgistError or OSError of its own is raised as it is.
        """
        process, connection = self._start()
        finished = False
        timeout = _START_SECONDS + stall_seconds
        pace = pacing.get()
        try:
            connection.send((function, args, pace is not None))
            while not finished:
                if not _has_message(connection, timeout, pace):
                    raise DecoderLostError(f"the decoder made no progress for {stall_seconds:g} s")
                kind, value = connection.recv()
                finished = kind in ("done", "error")
                timeout = stall_seconds
                if kind == "error":
                    raise value
                if pace and not finished:
                    pace()
                if pace and kind == "tick":
                    connection.send("go on")
                if kind == "item":
                    yield value
        except (EOFError, OSError) as error:
            if finished:
                raise
            code = process.wait()
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            error_type = DecoderKilledError if code == -signal.SIGKILL else DecoderLostError
            raise error_type(f"the decoder crashed ({cause})") from error
        finally:
            if not finished:
                self.close()

    def warm_up(self, function: Callable[..., object]) -> None:
        """Start the process, and have it import what `function` needs."""
        list(self.stream(_nothing, function, stall_seconds=_START_SECONDS))

    def close(self) -> None:
        """Kill the subprocess, if it is running. The next call to `stream` starts another."""
        if self._running:
            process, connection = self._running
            self._running = None
            process.kill()
            process.communicate()
            connection.close()

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        credentials = {name: value for name, value in os.environ.items() if name.startswith(_CREDENTIALS)}
        if not self.is_running or credentials != self._credentials:
            self.close()
        self._credentials = credentials
        if not self._running:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    env=KEEP_FREED_MEMORY
                    | os.environ
                    | ONE_THREAD
                    | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
            self._running = process, ours
        return self._running


class DecoderPool:
    """Keeps idle decoder processes for reuse. It grows to the number of concurrent callers."""

    def __init__(self) -> None:
        self._idle: deque[DecoderProcess] = deque()

    @contextmanager
    def borrow(self) -> Iterator[DecoderProcess]:
        """Lend a decoder process for a `with` block. If the block raises, the process is killed."""
        try:
            process = self._idle.pop()
        except IndexError:
            process = DecoderProcess()
        try:
            yield process
        except BaseException:
            process.close()  # It may be in the middle of a stream.
            raise
        self._idle.append(process)

    def stock(self, function: Callable[..., object], least: int, most: int | None = None) -> None:
        """Have from `least` to `most` idle processes. New ones import what `function` needs."""
        self._close_all_but(most or least)
        for child in list(self._idle):
            if not child.is_running:
                with suppress(ValueError):  # Another thread has borrowed it.
                    self._idle.remove(child)
                    child.close()
        for _ in range(least - len(self._idle)):
            child = DecoderProcess()
            child.warm_up(function)
            self._idle.append(child)

    def release_memory(self) -> None:
        """Have each idle process return its free memory to the system."""
        with suppress(IndexError, DecoderLostError):  # The rest were borrowed, or this one has died.
            for _ in range(len(self._idle)):
                child = self._idle.popleft()
                list(child.stream(_release_memory, stall_seconds=_START_SECONDS))
                self._idle.append(child)

    def close(self) -> None:
        """Kill the idle processes."""
        self._close_all_but(0)

    def _close_all_but(self, count: int) -> None:
        with suppress(IndexError):  # Another thread has borrowed the last.
            while len(self._idle) > count:
                self._idle.popleft().close()


decoder_pool = DecoderPool()
"""The decoder processes that every caller in this process shares."""
atexit.register(decoder_pool.close)


def describe_failure(error: Exception) -> str:
    """Say why a decoder could not read a file, in words for the user."""
    return f"the file could not be read: {strerror(error)}" if isinstance(error, OSError) else str(error)


def keep_pace() -> None:
    """Call this context's `pacing`, if it has any, from long work that runs in this process."""
    if pace := pacing.get():
        pace()


def release_memory() -> None:
    """Collect garbage, and return free memory to the system. glibc keeps what is freed in small pieces."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def _release_memory(*_: object) -> Iterator[None]:
    release_memory()
    return iter(())


def _has_message(connection: Connection, timeout: float, pace: Callable[[], None] | None) -> bool:
    """Wait for a message, and call `pace` meanwhile. Time for which that blocks does not count."""
    while pace and timeout > _TICK_SECONDS and not connection.poll(_TICK_SECONDS):
        timeout -= _TICK_SECONDS
        pace()
    return connection.poll(timeout)


def _nothing(*_: object) -> Iterator[None]:
    return iter(())


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written: this returns when the parent is gone.
    os._exit(1)


def _serve(connection: Connection) -> None:
    last_tick = 0.0

    def tick() -> None:
        nonlocal last_tick
        if time.monotonic() - last_tick > _TICK_SECONDS:
            connection.send(("tick", None))
            if is_paced:
                connection.recv()
            last_tick = time.monotonic()

    while True:
        function, args, is_paced = connection.recv()
        connection.send(("started", None))
        last_tick = time.monotonic()
        outcome: tuple[str, Any] = ("done", None)
        try:
            for item in function(*args, tick):
                connection.send(("item", item))
        except (ClipgistError, OSError) as error:
            outcome = ("error", error)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            outcome = ("error", DecoderLostError(f"the decoder failed at {where} with {error!r}"))
        connection.send(outcome)


if __name__ == "__main__":
    from clipgist.video import process  # Errors must pickle under this module's name, not __main__.

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        process._serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)
