"""Streams a stored file as a response, whole or by range, from a disk or a bucket."""

import asyncio
import re
from collections.abc import Mapping
from typing import BinaryIO
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from clipgist.serving.refusals import ApiError
from clipgist.video.structure import size_of

_PIECE_BYTES = 1 << 20
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class FileStream(Response):
    """Sends some bytes of an open file, with others `around` them, and then closes the file."""

    def __init__(
        self,
        file: BinaryIO,
        span: range,
        media_type: str,
        *,
        around: tuple[bytes, bytes] = (b"", b""),
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        length = {"Content-Length": str(len(span) + sum(map(len, around)))}
        super().__init__(None, status, {**PRIVATE, **length, **(headers or {})}, media_type)
        self._file = file
        self._span = span
        self._around = around

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        before, after = self._around
        with self._file:
            self._file.seek(self._span.start)
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            for start in self._span[::_PIECE_BYTES]:
                piece = await asyncio.to_thread(self._file.read, min(_PIECE_BYTES, self._span.stop - start))
                await send({"type": "http.response.body", "body": before + piece, "more_body": True})
                before = b""
            await send({"type": "http.response.body", "body": before + after})


def download(file: BinaryIO, media_type: str, name: str, request_headers: Headers) -> FileStream:
    """Return a file for a browser to play or to save as `name`: all of it, or the range that is asked for.

    Raises:
        ApiError: The range starts past the end of the file.
    """
    size = size_of(file)
    headers = attachment(name) | {"Accept-Ranges": "bytes"}
    asked = re.fullmatch(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))", request_headers.get("range", ""))
    if not asked or "if-range" in request_headers:
        return FileStream(file, range(size), media_type, headers=headers)
    first, last, tail = asked.groups()
    span = range(max(size - int(tail), 0), size) if tail else range(size)[int(first) : int(last or size) + 1]
    if not span:
        file.close()
        raise ApiError("bad_range", f"The file has {size:,} bytes, and the range holds none of them.")
    headers["Content-Range"] = f"bytes {span.start}-{span[-1]}/{size}"
    return FileStream(file, span, media_type, status=206, headers=headers)


def attachment(name: str) -> dict[str, str]:
    """Return the header that has a browser save a response under a name, which may be any text."""
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
