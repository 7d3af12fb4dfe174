"""What earlier runs learnt of each link, so that a rerun asks the site only about the rest."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TextIO

from clipgist.errors import ClipgistError

_FILE = ".fetched.jsonl"


class Known(NamedTuple):
    name: str
    """The stem of its files."""
    title: str
    seconds: float
    heat_sum: float | None
    """None where it has no heatmap."""


class Memory:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._known: dict[str, Known] = {}
        file.seek(0)
        for line in file:
            with suppress(ValueError, TypeError):  # A line that a kill cut short is learnt again.
                link, *fields = json.loads(line)
                self._known[link] = Known(*fields)

    def recall(self, link: str) -> Known | None:
        return self._known.get(link)

    def remember(self, link: str, known: Known) -> None:
        self._known[link] = known
        self._file.write("\n" + json.dumps([link, *known]))
        self._file.flush()


@contextmanager
def open_memory(folder: Path) -> Iterator[Memory]:
    """As the folder's only writer."""
    with open(folder / _FILE, "a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClipgistError(f"another run is fetching into {folder}; wait for it to end") from None
        yield Memory(file)
