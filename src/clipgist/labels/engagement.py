"""Reads the JSON of analytics services: the YouTube Analytics API, Wistia and Mux."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.in_memory import MemoryFile, as_file
from clipgist.labels.errors import LayoutError
from clipgist.labels.heatmap import Heatmap, even_bins
from clipgist.labels.youtube import valid_text
from clipgist.tables.reading import cell_text

# Wistia gives a count for each second, but never more than this many for a video.
_WISTIA_MOST_COUNTS = 1000
_ID_KEYS = ("video_id", "asset_id", "playback_id", "hashed_id", "media_id", "id")
_MUX_KEYS = {"total_views", "asset_id", "playback_id"}


def is_analytics_report(document: Any) -> bool:
    """Tell whether JSON is an answer of the YouTube Analytics API."""
    return isinstance(document, dict) and "columnHeaders" in document


def report_as_table(reports: Sequence[Mapping[str, Any]], location: str) -> MemoryFile:
    """Return the rows of the YouTube Analytics API's answers as a table that has the file's name."""
    try:
        rows = [
            {
                header["name"]: cell_text(cell)
                for header, cell in zip(report["columnHeaders"], row, strict=True)
            }
            for report in reports
            for row in report.get("rows") or ()
        ]
        table = pa.Table.from_pylist(rows)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{location}: its rows do not each have a value for each of its columnHeaders"
        ) from error
    if not rows:
        raise UsageError(f"{location} has no rows: YouTube had no data for that video and those dates")
    return MemoryFile(location, as_file(table, "labels").data)


def is_engagement(document: Any) -> bool:
    """Tell whether JSON is the engagement of one video, from Wistia or Mux."""
    return isinstance(document, dict) and ("engagement_data" in document or _mux_data(document) is not None)


def engagement_heatmaps(
    documents: Sequence[Mapping[str, Any]], location: str, name: str, id_key: str | None
) -> list[Heatmap]:
    """Return the curve in each answer of Wistia or Mux.

    A file with one answer may be of the video `name`, if the ids in it match no other.
    """
    heatmaps = []
    for document in documents:
        data = _mux_data(document) or document
        found = (
            valid_text(one.get(key)) for key in ([id_key] if id_key else _ID_KEYS) for one in (document, data)
        )
        ids = list(filter(None, found))
        if id_key and not ids:
            raise UsageError(f"{location}: a curve has no {id_key!r} among its keys")
        if len(documents) == 1:
            ids.append(name)
        if not ids:
            raise LayoutError(
                f"{location}: a curve has no id among its keys", "Name it with --columns video=KEY"
            )
        heatmaps.append(replace(_heatmap(data, location), name=ids[0], other_names=tuple(ids[1:])))
    return heatmaps


def _mux_data(document: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return the object that holds Mux's numbers, whether or not it is still under `data`."""
    data = document.get("data")
    if not isinstance(data, dict):
        data = dict(document) if document.keys() & _MUX_KEYS else {}
    values = data.get("heatmap", data.get("value", data.get("hotspots")))
    is_of_yt_dlp = (
        isinstance(values, list) and values and isinstance(values[0], dict) and "start_time" in values[0]
    )
    return data if isinstance(values, list) and not is_of_yt_dlp else None


def _heatmap(data: Mapping[str, Any], location: str) -> Heatmap:
    key = next((key for key in ("engagement_data", "heatmap", "value") if key in data), None)
    if key is None:
        raise UsageError(
            f"{location} holds Mux's hotspots, which are only a few moments; save its /heatmap instead"
        )
    values = data[key]
    if not values:
        raise UsageError(f"{location}: its {key} is empty, as it is for a video that nobody has watched")
    if not (isinstance(values, list) and all(isinstance(value, int | float | None) for value in values)):
        raise UsageError(f"{location}: its {key} is not a list of numbers")
    is_per_second = key == "engagement_data" and len(values) < _WISTIA_MOST_COUNTS
    try:
        bins = even_bins(values, len(values) if is_per_second else 1)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{location}: its {key} cannot be used: {error}") from error
    views = data.get("total_views")
    return Heatmap(
        "",
        storage.printable(location),
        *bins,
        views=views if isinstance(views, int) and 0 <= views < 1 << 63 else None,
        curve_type="retention",
        unit="s" if is_per_second else "fraction",
    )
