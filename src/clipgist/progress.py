"""Shows progress on standard error: a bar in a terminal, and a line now and then in a log."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import ClassVar, Self

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Bar

from clipgist.messages import escape_control_chars, plural

_LOG_SECONDS = 15
# The time left follows the recent rate, since a cluster grows and shrinks.
_RATE_SECONDS = 120


def format_rate(rate: float) -> str:
    """Format a rate with one decimal, or with two significant digits if it is under 1."""
    return f"{rate:.1f}" if rate >= 1 or rate <= 0 else f"{rate:.{1 - math.floor(math.log10(rate))}f}"


class Progress:
    """Displays a command's progress, as a context manager. It shows nothing unless `shown`."""

    _open: ClassVar[list["Progress"]] = []

    def __init__(self, *, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True)
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Bar(
            SpinnerColumn(),
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self._live,
        )
        self._task = self._bar.add_task("", total=None)
        self._history: deque[tuple[float, int]] = deque(maxlen=_RATE_SECONDS)
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        if self._live:
            self._open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._open.remove(self)
            self._bar.stop()

    @classmethod
    @contextmanager
    def active(cls) -> Iterator["Progress"]:
        """Give the display that is on the screen, or else a new one. Two would overwrite each other."""
        if not (shown := cls._open[-1:]):
            with cls() as display:
                yield display
            return
        try:
            yield shown[0]
        finally:
            shown[0]._bar.reset(shown[0]._task, description="")

    def note(self, message: str) -> None:
        """Print a line that stays, above the bar."""
        self._console.print(escape_control_chars(message))

    def stage(self, description: str) -> None:
        """Say what is being waited for."""
        self._bar.update(self._task, description=escape_control_chars(description))
        self._log(description)

    def part(self, description: str, share: float) -> None:
        """Show that a share of the work, from 0 to 1, is done."""
        # A full bar would stop its spinner.
        self._bar.update(self._task, completed=min(share, 0.999), total=1)
        self.stage(description)

    def clips(self, done: int, total: int) -> None:
        """Show how many clips are done, with the recent rate and the time left."""
        now = time.monotonic()
        total = max(total, done)
        if not self._history or now - self._history[-1][0] >= 1:
            self._history.append((now, done))
        began, before = self._history[0]
        text = f"{done:,} of {plural(total, 'clip')}"
        if now - began > 2 and done > before:
            rate = (done - before) / (now - began)
            text += f", {format_rate(rate)} a second, {timedelta(seconds=round((total - done) / rate))} left"
        bar_total = total + 1 if done == total else total  # A full bar would stop its spinner.
        self._bar.update(self._task, completed=done, total=bar_total, description=text)
        self._log(text)

    def _log(self, text: str) -> None:
        if not self._live and (now := time.monotonic()) - self._logged > _LOG_SECONDS:
            self._logged = now
            self.note(text)
