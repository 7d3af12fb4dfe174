"""Parses a multipart form as it arrives, and passes its one file on."""

import re
from typing import IO, Any

from python_multipart.multipart import MultipartParser, parse_options_header

from clipgist.serving.refusals import NAMELESS, ApiError

_FILE_FIELD = b"file"
_QUERY_PARAMETERS = (b"model", b"format", b"caption", b"query", b"pictures", b"source", b"video_of")
_MAX_PARTS = 16


class FormWriter:
    """Parses a multipart form as it is written, and passes its `file` field on to a file.

    Starlette's parser would keep a second copy of the file, and every other part as well.
    """

    def __init__(self, boundary: bytes | None, file: IO[bytes]) -> None:
        if not boundary:
            raise ApiError("bad_request", "The form's Content-Type has no boundary.")
        self._file = file
        self._header = b""
        self._name: str | None = None
        self._unknown: list[str] = []
        self._parts = 0
        self._in_file = False
        self._ended = False
        callbacks: Any = {
            "on_part_begin": self._begin_part,
            "on_header_field": self._add_to_header,
            "on_header_value": self._add_to_header,
            "on_header_end": self._end_header,
            "on_part_data": self._add_to_part,
            "on_end": self._end,
        }
        self.write = MultipartParser(boundary, callbacks).write

    def finish(self) -> str:
        """Check that the form was complete and held only `file`, and return that file's name."""
        if not self._ended:
            raise ApiError("bad_request", "The form is cut short.")
        unknown = ", ".join(self._unknown)
        if self._name is None:
            instead = f", only {unknown}" if unknown else ""
            raise ApiError(
                "bad_request", f"The form has no field `file`{instead}. With curl, use -F file=@clip.mp4."
            )
        if unknown:
            raise ApiError("bad_request", f"The form takes only `file`, and not {unknown}.")
        return self._name

    def _begin_part(self) -> None:
        self._parts += 1
        self._in_file = False
        if self._parts > _MAX_PARTS:
            raise ApiError(
                "bad_request", f"The form has more than {_MAX_PARTS} fields; it needs only `file`."
            )

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        header = self._header
        self._header = b""
        options = parse_options_header(header)[1] if header.lower().startswith(b"content-disposition") else {}
        field = options.get(b"name")
        if field in _QUERY_PARAMETERS:
            # Ignoring it could answer with another model than the one that was meant.
            raise ApiError(
                "bad_request", f"Give {field.decode()} in the address, as ?{field.decode()}=VALUE."
            )
        if field == _FILE_FIELD:
            if self._name is not None:
                raise ApiError("bad_request", "The form has more than one `file`; send one video a request.")
            filename = options.get(b"filename", b"").decode(errors="replace")
            self._name = re.split(r"[/\\]", filename)[-1][:255] or NAMELESS
            self._in_file = True
        elif field is not None:
            self._unknown.append(repr(field.decode(errors="replace")))

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._ended = True
