"""Streams requests' videos into files, and holds them to the limits on size and rate as they arrive."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from clipgist.serving.forms import FormWriter
from clipgist.serving.refusals import NAMELESS, ApiError
from clipgist.settings.serve import ServiceSettings

MAX_ARRIVING = 128
"""How many uploads may be arriving at once. Each holds a few megabytes of memory at most."""
# A form's boundaries, headers and other fields. They are parsed in Python, so they are kept small.
_ENVELOPE_BYTES = 1 << 16
_WRITE_BYTES = 1 << 20
# When no more can arrive, an upload that is this far behind the least rate gives way to a new one.
_LAGGING_SECONDS = 1
_CROWDED = f"{MAX_ARRIVING} uploads are arriving already. Try again shortly."


class Uploads:
    """Receives one Api replica's uploads, into files that have no name."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._max_video_bytes = round(settings.max_upload_mb * 1e6)
        self._sizes: dict[IO[bytes], int] = {}
        self._deadlines: set[asyncio.Timeout] = set()

    @property
    def count(self) -> int:
        """The number of uploads that are arriving or in use."""
        return len(self._sizes)

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[tuple[IO[bytes], str]]:
        """Yield a file of the raw body or of the form's `file`, and the video's name, for display only.

        Raises:
            ApiError: If the upload is empty, too large, malformed or too slow, or there is no room for it.
        """
        with tempfile.TemporaryFile() as file:
            self._sizes[file] = 0
            try:
                yield file, await self._write_video(request, file)
            finally:
                del self._sizes[file]

    async def _write_video(self, request: Request, file: IO[bytes]) -> str:
        content_type, options = parse_options_header(request.headers.get("content-type"))
        is_form = content_type.lower() == b"multipart/form-data"
        max_body_bytes = self._max_video_bytes + _ENVELOPE_BYTES if is_form else self._max_video_bytes
        try:
            form = FormWriter(options.get(b"boundary"), file) if is_form else None
            if declared_size(request) > max_body_bytes:
                raise too_large(self._settings)
            await self._write_body(request, file, form.write if form else file.write, max_body_bytes)
        except FormParserError as error:
            raise ApiError("bad_request", f"The form is malformed: {error}") from error
        name = form.finish() if form else NAMELESS
        file.flush()
        if file.tell() > self._max_video_bytes:
            raise too_large(self._settings)
        if not file.tell():
            raise ApiError(
                "bad_request", "The upload is empty. Send a video as the body, or as the form's `file`."
            )
        return name

    async def _write_body(
        self, request: Request, file: IO[bytes], write: Callable[[bytes], object], max_bytes: int
    ) -> None:
        max_total_bytes = self._settings.max_uploads * (self._max_video_bytes + _ENVELOPE_BYTES)
        buffer = bytearray()
        async with self._keeping_up() as note_arrival:
            async for chunk in request.stream():
                self._sizes[file] += len(chunk)
                if self._sizes[file] > max_bytes:
                    raise too_large(self._settings)
                if sum(self._sizes.values()) > max_total_bytes:
                    raise ApiError(
                        "busy", "The uploads in flight have filled their space. Try again shortly."
                    )
                note_arrival(len(chunk))
                buffer += chunk
                if len(buffer) >= _WRITE_BYTES:
                    await asyncio.to_thread(write, bytes(buffer))
                    buffer.clear()
        write(bytes(buffer))

    @asynccontextmanager
    async def _keeping_up(self) -> AsyncIterator[Callable[[int], None]]:
        """End the block once it is `idle_seconds` behind the least rate. Yield what to tell of each chunk."""
        idle_seconds = self._settings.idle_seconds
        rate = self._settings.min_upload_rate
        clock = asyncio.get_running_loop().time
        if len(self._deadlines) >= MAX_ARRIVING:
            slowest = min(self._deadlines, key=_time_of)
            if _time_of(slowest) > clock() + idle_seconds - _LAGGING_SECONDS:
                raise ApiError("busy", _CROWDED)
            self._deadlines.remove(slowest)
            if not slowest.expired():
                slowest.reschedule(clock())

        def note_arrival(size: int) -> None:
            if deadline in self._deadlines and not deadline.expired():
                deadline.reschedule(min(_time_of(deadline) + size / rate / 1000, clock() + idle_seconds))

        deadline = asyncio.timeout(idle_seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                yield note_arrival
        except TimeoutError:
            if deadline not in self._deadlines:  # It gave way to another, and the delay may have been ours.
                raise ApiError("busy", _CROWDED) from None
            detail = f"The upload stopped arriving, or fell behind the least rate of {rate:g} kB a second."
            raise ApiError("upload_stalled", detail) from None
        finally:
            self._deadlines.discard(deadline)


def declared_size(request: Request) -> int:
    """Return a request's Content-Length, or 0 if it has none."""
    length = request.headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def too_large(settings: ServiceSettings) -> ApiError:
    """Return the refusal of a video that is over the limit on size."""
    return ApiError("too_large", f"The upload is over the limit of {settings.max_upload_mb:,g} MB.")


def _time_of(deadline: asyncio.Timeout) -> float:
    return deadline.when() or 0
