"""Defines the kinds of output file, each with a way to recognise an earlier one by its content."""

import codecs
import io
import json
import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clipgist import storage
from clipgist.store.outputs import OutputKind, Recogniser
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.video.flags import Flags

_PEEK_BYTES = 1 << 16
_MAX_JSON_BYTES = 1 << 29
_SIGNATURES = {"png": rb"\x89PNG", "svg": rb"<\?xml", "pdf": rb"%PDF", "mp4": rb"....ftyp"}
# Pictures of versions up to 0.3.0 have no mark. These patterns match their makers and exact sizes: a PNG's
# width and height follow IHDR, and its pixels a metre follow pHYs. Their PDFs and videos cannot be told.
_UNMARKED_CHART = rb"\x89PNG.{8}IHDR\0\0\x04\x92%b.{17}Software\0Matplotlib.{,80}pHYs\0\0\x13\xfe"
_UNMARKED_SVG = rb'<\?xml.{,300} width="648pt".{,700}Matplotlib.*>%b'
_UNMARKED_CONTACT_SHEET = rb"\x89PNG.{8}IHDR\0\0\x04\x98\0\0\x02\xbc\x08\x02.{11}IDAT"


def read_json(location: str) -> Any:
    """Return a JSON file's value, or None if it is missing, too large or not valid JSON."""
    entry = storage.stat(location)
    if not entry or entry.size > _MAX_JSON_BYTES:
        return None
    try:
        return json.loads(storage.read(location))
    except (ValueError, RecursionError):
        return None


def has_keys(value: Any, *keys: str) -> bool:
    """Return whether a value is a dict with all of these keys."""
    return isinstance(value, dict) and value.keys() >= set(keys)


def starts_with(pattern: bytes) -> Recogniser:
    """Return a recogniser that matches a regular expression against a file's first bytes."""
    return lambda location: bool(re.match(pattern, _head(location), re.DOTALL))


def _head(location: str) -> bytes:
    with storage.open_file(location, range_bytes=_PEEK_BYTES) as file:
        return file.read(_PEEK_BYTES)


def _tail(location: str) -> bytes:
    with storage.open_file(location, range_bytes=_PEEK_BYTES) as file:
        file.seek(max(file.seek(0, io.SEEK_END) - _PEEK_BYTES, 0))
        return file.read()


def _marked(
    description: str, mark: str, unmarked: dict[str, bytes | None], **others: Recogniser
) -> OutputKind:
    """Make a kind of image or video that is recognised by a mark in its metadata.

    Args:
        description: What messages call it.
        mark: The text in its metadata.
        unmarked: Its suffixes, each with a pattern for files from before there were marks, or None.
        others: Recognisers for its other suffixes.
    """

    def recogniser(suffix: str) -> Recogniser:
        def is_ours(location: str) -> bool:
            if not starts_with(_SIGNATURES[suffix])(location):
                return False
            if mark.encode() in (_tail if suffix in ("pdf", "mp4") else _head)(location):
                return True
            pattern = unmarked[suffix]
            return pattern is not None and starts_with(pattern)(location)

        return is_ours

    return OutputKind(description, others | {suffix: recogniser(suffix) for suffix in unmarked}, mark)


def _chart_png(*heights: int) -> bytes:
    """Return the pattern of an unmarked chart of one of these heights in pixels, or else of any."""
    if not heights:
        return _UNMARKED_CHART % b"...."
    alternatives = b"|".join(re.escape(height.to_bytes(4)) for height in heights)
    return _UNMARKED_CHART % (b"(?:%b)" % alternatives)


def _table(
    description: str, required: Collection[str], optional: Collection[str], *suffixes: str
) -> OutputKind:
    """Make a kind of table that is recognised by its columns. One with an extra column is the user's."""

    def fits(columns: Collection[str]) -> bool:
        return set(required) <= set(columns) <= {*required, *optional}

    def is_csv(location: str) -> bool:
        header = _head(location).partition(b"\r\n")[0]
        return header.startswith(codecs.BOM_UTF8) and fits(header.decode("utf-8-sig", "replace").split(","))

    def is_parquet(location: str) -> bool:
        with storage.open_file(location, range_bytes=_PEEK_BYTES) as file:
            try:
                return fits(pq.read_schema(file).names)
            except pa.ArrowInvalid:
                return False

    recognisers = {"csv": is_csv, "parquet": is_parquet}
    return OutputKind(description, {suffix: recognisers[suffix] for suffix in suffixes})


def _lists(value: Any, *keys: str) -> bool:
    """Say whether a value is a list of objects, the first of which has these keys."""
    return isinstance(value, list) and bool(value) and has_keys(value[0], *keys)


def _is_attention(location: str) -> bool:
    fields = read_json(location)
    return has_keys(fields, "model", "usual_score", "clips") and _lists(fields["clips"], "spatial")


ATTENTION = _marked(
    "attention", "clipgist attention output", {"png": _chart_png(), "mp4": None}, json=_is_attention
)
TIMELINE = _marked(
    "a timeline",
    "clipgist timeline output",
    {"png": _chart_png(*range(390, 600, 39)), "svg": _UNMARKED_SVG % b"Predicted ", "pdf": None},
)
MOMENT_CURVE = _marked(
    "a curve of moments",
    "clipgist moments output",
    {"png": _chart_png(390, 598), "svg": _UNMARKED_SVG % b"Points of a frame<", "pdf": None},
)
CONTACT_SHEET = _marked("a contact sheet", "clipgist contact sheet output", {"png": _UNMARKED_CONTACT_SHEET})
SEARCH_SHEET = _marked(
    "a search's contact sheet", "clipgist search output", {"png": None, "svg": None, "pdf": None}
)
HEATMAP = OutputKind(
    "a heatmap", {"json": lambda location: has_keys(read_json(location), "clipgist_model", "heatmap")}
)
CLIP_SCORES = _table(
    "a table of scores",
    ("video", "start_s", "end_s", "score", "warnings"),
    (*Flags._fields, "closing", "video_score", "source", "model_id"),
    "csv",
)
PREDICTIONS = _table(
    "a table of predictions",
    (*CLIP_COLUMNS, "score", "label", "trained_on"),
    (*Flags._fields, "video_score", "warnings", "model_id"),
    "parquet",
    "csv",
)
VIDEO_PREDICTIONS = _table(
    "a table of videos' predictions",
    ("video_id", "score", "clips", "trained_on", "top_moments", "model_id"),
    ("warnings",),
    "parquet",
    "csv",
)
_GRID_COLUMNS = ("table", "value", "seeds", "spearman", "ridge_spearman", "reported_on", "model", "error")
_OTHER_GRID_COLUMNS = (
    *(f"{metric}_{detail}" for metric in ("spearman", "r2", "kendall") for detail in ("low", "high", "sd")),
    *("signal_metric", "r2", "ridge_r2", "kendall", "ridge_kendall", "mse", "grouped", "model_id"),
)
GRID_CSV = _table("a grid's table", _GRID_COLUMNS, _OTHER_GRID_COLUMNS, "csv")
GRID_JSON = OutputKind(
    "a grid's table", {"json": lambda location: _lists(read_json(location), *_GRID_COLUMNS)}
)
