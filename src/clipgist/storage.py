"""Reads and writes locations, which are absolute local paths and s3:// or gs:// addresses.

A location is never parsed as a URL, so `?`, `#` and `%` in a name are ordinary characters. A `MemoryFile`
is a location too, which can only be read.
"""

import errno
import io
import mmap
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar, cast

from clipgist.errors import UsageError
from clipgist.in_memory import MemoryFile
from clipgist.messages import strerror

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

T = TypeVar("T")

_RANGE_BYTES = 4 << 20
_FLUSH_BYTES = 8 << 20
_REQUESTS_AT_ONCE = 32
_GCS_RETRY_SECONDS = 30
_GCS_STATUS = re.compile(
    r"google::cloud::Status\((?P<code>\w+): (?:.*?last message of )?(?P<detail>.*?)"
    r"(?: error_info=.*|\)[^)]*)",
    re.DOTALL,
)


class Entry(NamedTuple):
    """Describes a file as a listing shows it."""

    location: str
    size: int
    modified_ns: int

    @property
    def fingerprint(self) -> str:
        """Return the size and modification time as text, which changes when the file does."""
        return f"{self.size}-{self.modified_ns}"


def is_remote(location: str) -> bool:
    """Tell whether a location is in S3 or Google Cloud Storage."""
    return location.startswith(("s3://", "gs://"))


def absolute(location: str) -> str:
    """Return the one spelling of a location.

    Links to folders are resolved; a link to a file keeps its name.
    """
    if isinstance(location, MemoryFile):
        return location
    if is_remote(location):
        if not location.partition("://")[2].partition("/")[0]:
            raise UsageError(f"{location} names no bucket; write it as {location[:5]}BUCKET/PATH")
        return location.rstrip("/")
    if "://" in location:
        hint = ". `clipgist fetch` downloads a video and its heatmap" if location.startswith("http") else ""
        raise UsageError(f"{location}: only local paths, s3:// and gs:// are supported{hint}")
    folder, name = os.path.split(os.path.expanduser(location))
    path = os.path.join(os.path.realpath(folder), name)
    return os.path.realpath(path) if os.path.isdir(path) else path


def is_same(one: str, other: str) -> bool:
    """Tell whether two locations are one file, even by way of a link."""
    return one == other or (os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other))


def printable(location: str) -> str:
    """Return a location as valid Unicode, which a local file's name need not be."""
    return os.fsencode(location).decode(errors="backslashreplace")


def resolve(location: str) -> tuple["FileSystem", str]:
    """Return PyArrow's file system for a location, and the path within it."""
    if not is_remote(location):
        return _file_system("", ""), location
    scheme, path = location.split("://", 1)
    return _file_system(scheme, path.partition("/")[0]), path


@cache
def _file_system(scheme: str, bucket: str) -> "FileSystem":
    from pyarrow import fs

    if not scheme:
        return fs.LocalFileSystem()
    if scheme == "gs":
        return fs.GcsFileSystem(**_gcs_options())
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]


def _gcs_options() -> dict[str, Any]:
    """Limit the client's retries, and send it without credentials to an emulator if one is named."""
    options: dict[str, Any] = {"retry_time_limit": timedelta(seconds=_GCS_RETRY_SECONDS)}
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        scheme, _, host = emulator.rstrip("/").rpartition("://")
        options |= {"anonymous": True, "scheme": scheme or "http", "endpoint_override": host}
    return options


@contextmanager
def _remote(location: str) -> Iterator[tuple["FileSystem", str]]:
    with _as_os_errors(location):
        yield resolve(location)


@contextmanager
def _as_os_errors(location: str) -> Iterator[None]:
    """Turn whatever Arrow raises about a location into an OSError that names it and gives the cause."""
    from pyarrow import ArrowException

    try:
        yield
    except (OSError, ArrowException, ValueError) as error:
        number = getattr(error, "errno", None) or errno.EIO
        raise OSError(number, plain_cause(error), location) from error


def plain_cause(error: Exception) -> str:
    """Return the cause of one of Arrow's errors, without the internals of Google's client."""
    text = strerror(error) if isinstance(error, OSError) else str(error)
    if text == "I/O operation on closed file":  # Arrow says only this when a download cannot start.
        return "its download could not start: it has just been replaced or deleted, or access was refused"
    if not (status := _GCS_STATUS.fullmatch(text)):
        return text
    message = re.search(r'"message": "(.+?)(?<!\\)"', status["detail"])
    detail = (message[1] if message else status["detail"].removeprefix("PerformWork() - ")).rstrip(".")
    if status["code"] == "UNAUTHENTICATED" or "OAuth2 access token" in detail:
        return (
            "Google Cloud Storage needs valid credentials; set GOOGLE_APPLICATION_CREDENTIALS, "
            f"or run `gcloud auth application-default login` ({detail})"
        )
    if "Retry policy exhausted" in text:
        return (
            f"Google Cloud Storage was still unavailable after {_GCS_RETRY_SECONDS} s of retries ({detail})"
        )
    return f"Google Cloud Storage answered {status['code']} ({detail})"


def _remote_entry(scheme: str, info: "FileInfo") -> Entry:
    return Entry(scheme + info.path, info.size, info.mtime_ns)


def for_each(function: Callable[[str], T], locations: Sequence[str]) -> list[T]:
    """Map over locations, many at once where each costs a request."""
    if not any(map(is_remote, locations)):
        return list(map(function, locations))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, locations))


def stat(location: str) -> Entry | None:
    """Return the file at a location, or None where there is a folder or nothing."""
    if isinstance(location, MemoryFile):
        return Entry(location, len(location.data), 0)
    if is_remote(location):
        with _remote(location) as (system, path):
            info = system.get_file_info(path)
        return _remote_entry(location.removesuffix(path), info) if info.is_file else None
    with suppress(FileNotFoundError):  # Another process has just deleted it.
        if os.path.isfile(location):
            status = os.stat(location)
            return Entry(location, status.st_size, status.st_mtime_ns)
    return None


def walk(folder: str) -> list[Entry]:
    """List the files below a folder, in order. Hidden files and folders are left out."""
    if is_remote(folder):
        from pyarrow.fs import FileSelector

        with _remote(folder) as (system, path):
            infos = system.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
        shown = (info for info in infos if info.is_file and "/." not in info.path.removeprefix(path))
        return sorted(_remote_entry(folder.removesuffix(path), info) for info in shown)
    entries = []
    seen = set()
    folders = [folder] if os.path.isdir(folder) else []
    while folders:
        if (current := os.path.realpath(folders.pop())) in seen:
            continue
        seen.add(current)
        try:
            items = os.scandir(current)
        except FileNotFoundError:  # Another process has just deleted it.
            continue
        for item in items:
            if item.name.startswith(".") or item.name == "lost+found":
                continue
            if item.is_dir():
                folders.append(item.path)
            else:
                # A dead link is listed too, so that it is reported and not passed over.
                entries.append(stat(item.path) or Entry(item.path, -1, 0))
    return sorted(entries)


def list_folder(folder: str) -> list[str]:
    """Return the locations of what lies directly in a folder, in order."""
    if not is_remote(folder):
        return sorted(os.path.join(folder, name) for name in os.listdir(folder))
    from pyarrow.fs import FileSelector

    with _remote(folder) as (system, path):
        infos = system.get_file_info(FileSelector(path, allow_not_found=True))
    return sorted(f"{folder}/{info.base_name}" for info in infos)


def open_file(location: str, *, range_bytes: int | None = None) -> BinaryIO:
    """Open a file for seekable reading. An object in a bucket is fetched in ranges as it is read."""
    if isinstance(location, MemoryFile):
        return io.BytesIO(location.data)
    if not is_remote(location):
        return open(location, "rb")
    return io.BufferedReader(_ObjectReader(location), range_bytes or _RANGE_BYTES)


class _ObjectReader(io.RawIOBase):
    """Reads an object, and keeps the position itself so that a seek costs no request.

    Arrow starts a download at each seek, and Google refuses a download that starts at an object's end.
    """

    _file: Any = None

    def __init__(self, location: str) -> None:
        self._location = location
        self._position = self._download_position = 0
        with _remote(location) as (system, path):
            self._file = system.open_input_file(path)
            self._size: int = self._file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self._location)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with _as_os_errors(self._location):
            if self._position != self._download_position:
                self._file.seek(self._position)
            count: int = self._file.readinto(buffer)
        self._position = self._download_position = self._position + count
        return count

    def readall(self) -> bytes:
        """Reads the rest in one request, where the inherited method would make one for each 8 KB."""
        return self.read(max(self._size - self._position, 0))

    def close(self) -> None:
        self._file = None  # Arrow ends the download when its file is dropped.
        super().close()


def read(location: str) -> bytes:
    """Read a whole file. Google sends it in one request, so it may be replaced at any moment."""
    if isinstance(location, MemoryFile):
        return location.data
    if not is_remote(location):
        with open(location, "rb") as file:
            return file.read()
    with _remote(location) as (system, path), system.open_input_stream(path, compression=None) as stream:
        data: bytes = stream.read()
    return data


def read_given(location: str, max_bytes: int) -> bytes:
    """Read a file that the user named, or raise UsageError with the reason why that cannot be done."""
    try:
        entry = stat(location)
        if entry is None:
            raise UsageError(f"{location}: no such file")
        if entry.size > max_bytes:
            raise UsageError(f"{location} is larger than {max_bytes >> 20:,} MB, the limit for such a file")
        return read(location)
    except OSError as error:
        raise UsageError(f"{location}: {strerror(error)}") from error


def save(location: str, data: bytes | memoryview) -> None:
    """Write a result where the user asked for it, whole or not at all."""
    try:
        put(location, data, staging=os.path.dirname(location))
    except OSError as error:
        raise UsageError(f"cannot write {location}: {strerror(error)}") from error


def put(location: str, data: bytes | memoryview | IO[bytes], *, staging: str) -> None:
    """Write a whole file or nothing, from bytes or from all of an open file.

    A local file is written in `staging`, then renamed into place.
    """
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
            _write(data, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, location)
    except BaseException:
        delete(draft)
        raise


def _upload(location: str, data: bytes | memoryview | IO[bytes]) -> None:
    with _remote(location) as (system, path), system.open_output_stream(path, compression=None) as stream:
        _write(data, stream)


def _write(data: bytes | memoryview | IO[bytes], target: Any) -> None:
    if isinstance(data, bytes | memoryview):
        target.write(data)
        return
    data.seek(0)
    while piece := data.read(_FLUSH_BYTES):
        target.write(piece)
        target.flush()  # Arrow would otherwise queue the parts of an upload in memory.


def copy(source: str, location: str) -> None:
    """Copy a file within one disk or one store. A store does that without sending the bytes here."""
    if not is_remote(source):
        shutil.copyfile(source, location)
        return
    with _remote(source) as (system, path):
        system.copy_file(path, resolve(location)[1])


def delete_folder(folder: str) -> None:
    """Remove a folder and all that is in it, if it is there."""
    for entry in walk(folder):
        delete(entry.location)
    # Only empty folders are left, which on object storage may or may not exist as objects.
    with suppress(OSError):
        if is_remote(folder):
            with _remote(folder) as (system, path):
                system.delete_dir(path)
        else:
            shutil.rmtree(folder)


def open_draft(staging: str) -> IO[bytes]:
    """Open a new file for `put_draft`: in the folder `staging`, or a temporary one if that is in a bucket."""
    if is_remote(staging):
        return tempfile.TemporaryFile()
    os.makedirs(staging, exist_ok=True)
    return open(os.path.join(staging, uuid.uuid4().hex), "wb")


def put_draft(location: str, draft: IO[bytes]) -> None:
    """Do as `put` with a file from `open_draft`, which is not empty and may be too large for memory."""
    draft.flush()
    if is_remote(location):
        with _MappedFile(draft.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            put(location, cast(IO[bytes], mapped), staging="")
        return
    os.fsync(draft.fileno())
    os.makedirs(os.path.dirname(location), exist_ok=True)
    os.replace(draft.name, location)


def discard_draft(draft: IO[bytes]) -> None:
    """Close a file from `open_draft`, and delete it unless it has been put in place."""
    with suppress(OSError):  # Closing writes what is buffered, which a full disk refuses.
        draft.close()
    if isinstance(draft.name, str):
        delete(draft.name)


class _MappedFile(mmap.mmap):
    """Reads a file with no chance of an exception, on which Arrow would publish the start of an upload."""

    def read(self, n: int | None = None) -> bytes:
        data = super().read(n)
        self.madvise(mmap.MADV_DONTNEED)  # What has been read would otherwise count as this process's memory.
        return data


def delete(location: str) -> None:
    """Remove a file, if it is there."""
    if not stat(location):
        return
    with suppress(FileNotFoundError):
        if is_remote(location):
            with _remote(location) as (system, path):
                system.delete_file(path)
        else:
            os.remove(location)  # Arrow cannot name a file whose name is not valid Unicode.
