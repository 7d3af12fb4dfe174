"""Heatmaps in JSON: yt-dlp's info files, and YouTube's two raw marker forms."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.heatmap import Bin, Heatmap, ordered_bins

SIDECAR = ".info.json"
INVENTED = "clipgist_invented"
"""The key that marks an info file whose curve no viewer made."""
MAX_BYTES = 256 << 20


def read_json(location: str) -> list[Heatmap]:
    """The heatmaps of one video, a playlist or JSON Lines. A video without one gives none."""
    return heatmaps_in(read_documents(location), location)


def read_documents(location: str) -> list[Any]:
    """One for a JSON file, and one a line for JSON Lines."""
    try:
        return _documents(storage.read_given(location, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{location} is not valid JSON: {error}") from error


def heatmaps_in(documents: list[Any], location: str) -> list[Heatmap]:
    origin = storage.printable(location)
    try:
        stem = posixpath.basename(origin).removesuffix(SIDECAR).removesuffix(".json")
        found = (heatmap_of(video, stem, origin) for document in documents for video in _videos(document))
        return [heatmap for heatmap in found if heatmap]
    except KeyError as error:
        raise UsageError(f"{location}: a bin of its heatmap has no {error}") from error
    except RecursionError as error:
        raise UsageError(f"{location} is not valid JSON: {error}") from error
    except TypeError as error:
        raise UsageError(f"{location}: its heatmap has something else where a number should be") from error
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{location}: its heatmap cannot be used: {error}") from error


def heatmap_of(info: Mapping[str, Any], name: str, origin: str) -> Heatmap | None:
    """One video's heatmap. It is called `name` unless it has an id of its own."""
    if isinstance(info.get("heatmap"), list):
        bins = [(float(b["start_time"]), float(b["end_time"]), float(b["value"])) for b in info["heatmap"]]
        own, title, views = info.get("id"), info.get("title"), info.get("view_count")
    else:
        bins = list(_marker_bins(info))
        own = _first(info, "currentVideoEndpoint", "videoId") or _first(info, "externalVideoId")
        runs = _first(info, "videoPrimaryInfoRenderer", "title", "runs") or ()
        title = "".join(run["text"] for run in runs)
        views = _first(info, "videoViewCountRenderer", "viewCount", "simpleText")
    if not bins:
        return None
    return Heatmap(
        valid_text(own) or name,
        origin,
        *ordered_bins(bins),
        title=valid_text(title),
        views=_views(views),
        invented=info.get(INVENTED) is True,
    )


def _documents(data: bytes) -> list[Any]:
    try:
        return [json.loads(data)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return [json.loads(line) for line in error.doc.split("\n") if line.strip()]


def _videos(document: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(document, dict):
        if isinstance(entries := document.get("entries"), list):
            yield from _videos([entry for entry in entries if entry])
        else:
            yield document
    elif not isinstance(document, list):
        raise ValueError("it is neither a yt-dlp info file nor YouTube's markers")
    elif document and isinstance(document[0], dict) and "start_time" in document[0]:
        yield {"heatmap": document}
    elif document and isinstance(document[0], dict) and "heatMarkerRenderer" in document[0]:
        yield {"heatMarkers": document}
    else:
        for item in document:
            yield from _videos(item)


def _marker_bins(page: Mapping[str, Any]) -> Iterator[Bin]:
    newer = [
        (marker["startMillis"], marker["durationMillis"], marker["intensityScoreNormalized"])
        for markers in (page, *_all(page, "markersList"))
        if isinstance(markers, dict) and markers.get("markerType") == "MARKER_TYPE_HEATMAP"
        for marker in markers["markers"]
    ]
    older = (
        (m["timeRangeStartMillis"], m["markerDurationMillis"], m["heatMarkerIntensityScoreNormalized"])
        for m in _all(page, "heatMarkerRenderer")
    )
    for start, length, value in newer or older:
        yield float(start) / 1000, (float(start) + float(length)) / 1000, float(value)


def _all(node: Any, key: str) -> Iterator[Any]:
    """The values under a key at any depth, since YouTube moves them about."""
    if isinstance(node, dict) and key in node:
        yield node[key]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _all(child, key)


def _first(node: Any, *keys: str) -> Any:
    for key in keys:
        node = next(_all(node, key), None)
    return node


def valid_text(value: Any) -> str | None:
    # JSON can spell half of a surrogate pair, which no file can hold.
    return None if value in (None, "") else str(value).encode(errors="replace").decode()


def _views(value: Any) -> int | None:
    """A number, or a page's "68,613 views" in any language. A rounded "1.2M views" gives none."""
    if isinstance(value, str):
        digits = re.fullmatch(r"\D*?(\d+(?:(?:[,.'\s]\d{2})*[,.'\s]\d{3})*)(?:\s(?![KMB]\b)\D*)?", value)
        value = int(re.sub(r"\D", "", digits[1])) if digits else None
    if value is not None and not 0 <= value < 1 << 63:
        raise ValueError(f"{value} is not a view count")
    return None if value is None else int(value)
