"""Decides what a command's output may overwrite.

An output replaces what clipgist wrote as the same kind of output, and anything else only with `force`.
It never lands on a store's own files or on the command's input. A command checks before it does its work.
"""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.extraction.spec import IMAGES
from clipgist.features.registry import FEATURES, kind_of
from clipgist.messages import strerror
from clipgist.settings.base import PathLike
from clipgist.store.blacklist import BLACKLIST
from clipgist.store.card import CARD
from clipgist.store.digests import DIGESTS
from clipgist.store.reader import INPUTS
from clipgist.store.schemas import SCHEMAS

Recogniser = Callable[[str], bool]
"""Says whether clipgist wrote the file at a location as some kind of output."""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output: the formats that it comes in, and how an earlier file of each is recognised."""

    description: str
    recognisers: Mapping[str, Recogniser]
    """The recogniser for each suffix, which has no dot."""
    mark: str = ""
    """The text that its images and videos carry in their metadata."""


@dataclass(frozen=True)
class OutputFile:
    """A location that has passed the checks of `claim_file`, and can be written to."""

    location: str
    kind: OutputKind
    force: bool

    @property
    def format(self) -> str:
        """The file's suffix, in lower case and without the dot."""
        return format_of(self.location)

    def check(self) -> None:
        """Raise UsageError if writing would overwrite a file that is not an earlier output of this kind."""
        entry = storage.stat(self.location)
        if not entry and not storage.is_remote(self.location) and os.path.exists(self.location):
            raise UsageError(f"{self.location} is a folder or a device; name a file")
        if self.force or not entry or not entry.size:
            return
        try:
            is_ours = self.kind.recognisers[self.format](self.location)
        except OSError as error:
            raise UsageError(f"{self.location}: {strerror(error)}") from error
        if not is_ours:
            raise would_be_lost(self.location, f"{self.kind.description} that clipgist wrote")

    def write(self, data: bytes | memoryview) -> None:
        """Write the whole file, unless another has appeared there while the work was done."""
        self.check()
        storage.save(self.location, data)


def claim_file(
    path: PathLike,
    kind: OutputKind,
    *,
    option: str = "--out",
    inputs: Iterable[str | None] = (),
    force: bool = False,
) -> OutputFile:
    """Check that an output may be written at `path`, before the work of making it is done.

    Args:
        path: A local path or a URL.
        kind: What is to be written.
        option: The option that named the path, for messages.
        inputs: The files that the command reads, which are never overwritten.
        force: Whether to overwrite a file that is not an earlier output of this kind.

    Raises:
        UsageError: It may not be written there.
    """
    location = storage.absolute(os.fspath(path))
    if format_of(location) not in kind.recognisers:
        *others, last = (f".{suffix}" for suffix in kind.recognisers)
        raise UsageError(f"{option} {path} must end in {', '.join(others) + ' or ' if others else ''}{last}")
    check_not_an_input(location, inputs)
    _check_outside_stores(location)
    _check_writable(posixpath.dirname(location))
    file = OutputFile(location, kind, force)
    file.check()
    return file


def claim_folder(path: PathLike) -> str:
    """Return the location of a folder that outputs are to go into, or raise UsageError."""
    location = storage.absolute(os.fspath(path))
    if storage.stat(location):
        raise UsageError(f"--out {location} is a file; name a folder")
    _check_outside_stores(location)
    _check_writable(location)
    return location


def check_not_an_input(location: str, inputs: Iterable[str | None]) -> None:
    """Refuse an output that is, or links to, one of the files that the command reads."""
    if any(storage.is_same(location, storage.absolute(given)) for given in inputs if given):
        raise UsageError(f"{location} is an input of this command; name another file for the output")


def would_be_lost(location: str, expected: str) -> UsageError:
    """Return the error for a file or folder that is not `expected`, and so needs `--force` to be replaced."""
    return UsageError(
        f"{location} is not {expected}, and would be lost. Name another place, or replace it with --force"
    )


def format_of(location: str) -> str:
    """Return a location's suffix, in lower case and without the dot."""
    return posixpath.basename(location).rpartition(".")[2].lower()


def _check_outside_stores(location: str) -> None:
    """Refuse a store's files, and its folders too, since any file in one would be read as rows."""
    folder, name = posixpath.split(location)
    while name and not folder.endswith(":"):
        if _is_a_stores_name(name) and storage.stat(f"{folder}/{CARD}"):
            raise UsageError(f"{location} is among the files of the store {folder}; name another place")
        folder, name = posixpath.split(folder)


def _is_a_stores_name(name: str) -> bool:
    return (
        name in (CARD, INPUTS, BLACKLIST, DIGESTS, IMAGES, *SCHEMAS)
        or kind_of(name) in FEATURES.names()
        or name.startswith("_")
    )


def _check_writable(folder: str) -> None:
    if storage.is_remote(folder):
        return
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write below {folder}, which is not a folder")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write to {folder}: it is read-only for you")
