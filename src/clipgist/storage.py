"""Locations: absolute local paths and s3:// or gs:// addresses, behind one set of functions.

A location is never parsed as a URL, so `?`, `#` and `%` in a name are ordinary characters.
"""

import io
import os
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeVar

from clipgist.errors import UsageError, cause

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

T = TypeVar("T")

_RANGE_BYTES = 4 << 20
_REQUESTS_AT_ONCE = 32


class Entry(NamedTuple):
    """A file as a listing shows it."""

    location: str
    size: int
    modified_ns: int

    @property
    def fingerprint(self) -> str:
        return f"{self.size}-{self.modified_ns}"


def is_remote(location: str) -> bool:
    return location.startswith(("s3://", "gs://"))


def absolute(location: str) -> str:
    """The one spelling of a location. Links to folders are resolved; a link to a file keeps its name."""
    if is_remote(location):
        return location.rstrip("/")
    if "://" in location:
        hint = ". `clipgist fetch` downloads a video and its heatmap" * location.startswith("http")
        raise UsageError(f"{location}: only local paths, s3:// and gs:// are supported{hint}")
    folder, name = os.path.split(os.path.expanduser(location))
    path = os.path.join(os.path.realpath(folder), name)
    return os.path.realpath(path) if os.path.isdir(path) else path


def is_same(one: str, other: str) -> bool:
    return one == other or (os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other))


def printable(location: str) -> str:
    """A location as valid Unicode, which a local file's name need not be."""
    return os.fsencode(location).decode(errors="backslashreplace")


def resolve(location: str) -> tuple["FileSystem", str]:
    """PyArrow's file system for a location, and the path within it."""
    if not is_remote(location):
        return _file_system("", ""), location
    scheme, path = location.split("://", 1)
    return _file_system(scheme, path.partition("/")[0]), path


@cache
def _file_system(scheme: str, bucket: str) -> "FileSystem":
    from pyarrow import fs

    if not scheme:
        return fs.LocalFileSystem()
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if scheme == "s3" and endpoint:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]


def _remote_entry(scheme: str, info: "FileInfo") -> Entry:
    return Entry(scheme + info.path, info.size, info.mtime_ns)


def for_each(function: Callable[[str], T], locations: Sequence[str]) -> list[T]:
    """Map over locations, many at once where each costs a request."""
    if not any(map(is_remote, locations)):
        return list(map(function, locations))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, locations))


def stat(location: str) -> Entry | None:
    """The file at a location, or None where there is a folder or nothing."""
    if is_remote(location):
        system, path = resolve(location)
        info = system.get_file_info(path)
        return _remote_entry(location.removesuffix(path), info) if info.is_file else None
    if not os.path.isfile(location):
        return None
    status = os.stat(location)
    return Entry(location, status.st_size, status.st_mtime_ns)


def walk(folder: str) -> list[Entry]:
    """The files below a folder, in order. Hidden files and folders are left out."""
    if is_remote(folder):
        from pyarrow.fs import FileSelector

        system, path = resolve(folder)
        infos = system.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
        shown = (info for info in infos if info.is_file and "/." not in info.path.removeprefix(path))
        return sorted(_remote_entry(folder.removesuffix(path), info) for info in shown)
    entries, seen = [], set()
    folders = [folder] if os.path.isdir(folder) else []
    while folders:
        if (current := os.path.realpath(folders.pop())) in seen:
            continue
        seen.add(current)
        for item in os.scandir(current):
            if item.name.startswith(".") or item.name == "lost+found":
                continue
            if item.is_dir():
                folders.append(item.path)
            else:
                # A dead link is listed too, so that it is reported and not passed over.
                entries.append(stat(item.path) or Entry(item.path, -1, 0))
    return sorted(entries)


def open_file(location: str, *, range_bytes: int | None = None) -> BinaryIO:
    """A seekable reader. Objects are fetched in ranges as they are read."""
    if not is_remote(location):
        return open(location, "rb")
    system, path = resolve(location)
    return io.BufferedReader(system.open_input_file(path), range_bytes or _RANGE_BYTES)


def read(location: str) -> bytes:
    with open_file(location) as file:
        return file.read()


def read_given(location: str, max_bytes: int) -> bytes:
    """A file that the user named, or the reason why it cannot be had."""
    try:
        entry = stat(location)
        if entry is None:
            raise UsageError(f"{location}: no such file")
        if entry.size > max_bytes:
            raise UsageError(f"{location} is larger than {max_bytes >> 20:,} MB, the limit for such a file")
        return read(location)
    except OSError as error:
        raise UsageError(f"{location}: {cause(error)}") from error


def save(location: str, data: bytes) -> None:
    """Write a result where the user asked for it, whole or not at all."""
    try:
        put(location, data, staging=os.path.dirname(location))
    except OSError as error:
        raise UsageError(f"cannot write {location}: {cause(error)}") from error


def put(location: str, data: bytes | memoryview, *, staging: str) -> None:
    """Write a whole file or nothing. A local file is written in `staging`, then renamed into place."""
    if is_remote(location):
        # Arrow publishes whatever a stream holds when it is dropped, so Ctrl-C must not reach the upload.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_upload, location, data).result()
        return
    draft = os.path.join(staging, uuid.uuid4().hex)
    os.makedirs(staging, exist_ok=True)
    os.makedirs(os.path.dirname(location), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, location)
    except BaseException:
        delete(draft)
        raise


def _upload(location: str, data: bytes | memoryview) -> None:
    system, path = resolve(location)
    with system.open_output_stream(path, compression=None) as stream:
        stream.write(data)


def delete(location: str) -> None:
    """Remove a file, if it is there."""
    if stat(location):
        system, path = resolve(location)
        system.delete_file(path)
