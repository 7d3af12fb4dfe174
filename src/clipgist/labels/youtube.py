"""Reads heatmaps from JSON: yt-dlp's info files, and YouTube's two raw marker forms."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.downloads import Download, download_of
from clipgist.labels.errors import LayoutError
from clipgist.labels.heatmap import Bin, Heatmap, ordered_bins
from clipgist.messages import abbreviate_list
from clipgist.tables.formats import naming_format

SIDECAR = ".info.json"
INVENTED = "clipgist_invented"
"""The key that marks an info file whose curve no viewer made."""
MAX_BYTES = 256 << 20
_YT_DLP_KEYS = {"extractor", "section_start", "section_end"}
_ID_KEYS = ("youtube_id", "video_id", "videoId", "id")


def read_json(location: str) -> list[Heatmap]:
    """Return the heatmaps of one video, a playlist or JSON Lines. A video without one gives none."""
    stem = posixpath.basename(storage.printable(location)).removesuffix(SIDECAR)
    with naming_format(location, reads_json=True):
        return heatmaps_in(documents_in(storage.read_given(location, MAX_BYTES), location), location, stem)


def read_download(location: str) -> Download | None:
    """Return what an info file says of how its video was cut, whether or not it has a heatmap."""
    documents = documents_in(storage.read_given(location, MAX_BYTES), location)
    try:
        return download_of(documents[0]) if isinstance(documents[0], dict) else None
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{location}: its section cannot be used: {error}") from error


def read_title(location: str) -> str | None:
    """Return the title in an info file."""
    info = documents_in(storage.read_given(location, MAX_BYTES), location)[0]
    return valid_text(info.get("title")) if isinstance(info, dict) else None


def documents_in(data: bytes, location: str) -> list[Any]:
    """Parse JSON into a list of documents: one for a JSON file, and one a line for JSON Lines."""
    try:
        return _documents(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{location} is not valid JSON: {error}") from error


def heatmaps_in(documents: list[Any], location: str, name: str, id_key: str | None = None) -> list[Heatmap]:
    """Return the heatmaps in a file's JSON. One without an id, under `id_key` or a usual key, gets `name`."""
    origin = storage.printable(location)
    try:
        videos = (video for document in documents for video in _videos(document))
        heatmaps = [
            (video, heatmap) for video in videos if (heatmap := heatmap_of(video, "", origin, id_key))
        ]
        nameless = [video for video, heatmap in heatmaps if not heatmap.name]
        if nameless and (id_key or len(heatmaps) > 1):
            keys = abbreviate_list(list(nameless[0]), 20)
            if id_key:
                raise UsageError(f"{location}: a heatmap has no {id_key!r} among its keys {keys}")
            raise LayoutError(
                f"{location}: a heatmap has no id among its keys {keys}", "Name it with --columns video=KEY"
            )
        return [heatmap if heatmap.name else replace(heatmap, name=name) for _, heatmap in heatmaps]
    except KeyError as error:
        raise UsageError(f"{location}: a bin of its heatmap has no {error}") from error
    except RecursionError as error:
        raise UsageError(f"{location} is not valid JSON: {error}") from error
    except TypeError as error:
        raise UsageError(f"{location}: its heatmap has something else where a number should be") from error
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{location}: its heatmap cannot be used: {error}") from error


def heatmap_of(info: Mapping[str, Any], name: str, origin: str, id_key: str | None = None) -> Heatmap | None:
    """Return one video's heatmap, if it has one. It is called `name` unless it has an id of its own."""
    if isinstance(info.get("heatmap"), list):
        bins = [(float(b["start_time"]), float(b["end_time"]), float(b["value"])) for b in info["heatmap"]]
        video_id = None
        title = info.get("title")
        views = info.get("view_count")
    else:
        bins = list(_marker_bins(info))
        video_id = _first(info, "currentVideoEndpoint", "videoId") or _first(info, "externalVideoId")
        runs = _first(info, "videoPrimaryInfoRenderer", "title", "runs") or ()
        title = "".join(run["text"] for run in runs)
        views = _first(info, "videoViewCountRenderer", "viewCount", "simpleText")
    if not bins:
        return None
    given = (valid_text(info.get(key)) for key in ([id_key] if id_key else _ID_KEYS))
    # yt-dlp's and YouTube's units are known, but anyone may have written a plain list of bins.
    in_seconds = "heatmap" not in info or info.keys() & _YT_DLP_KEYS
    return Heatmap(
        next(filter(None, given), None) or valid_text(video_id) or name,
        origin,
        *ordered_bins(bins),
        title=valid_text(title),
        views=_views(views),
        invented=info.get(INVENTED) is True,
        unit="s" if in_seconds else None,
        download=download_of(info),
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
        raise ValueError("it is neither a yt-dlp info file, YouTube's markers nor an analytics export")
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
    """Yield the values under a key at any depth, since YouTube moves them about."""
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
    """Return a JSON value as text that can be encoded, or None if it is empty."""
    # JSON can spell half of a surrogate pair, which no file can hold.
    return None if value in (None, "") else str(value).encode(errors="replace").decode()


def _views(value: Any) -> int | None:
    """Parse a number, or a page's "68,613 views" in any language. A rounded "1.2M views" gives None."""
    if isinstance(value, str):
        digits = re.fullmatch(r"\D*?(\d+(?:(?:[,.'\s]\d{2})*[,.'\s]\d{3})*)(?:\s(?![KMB]\b)\D*)?", value)
        value = int(re.sub(r"\D", "", digits[1])) if digits else None
    if value is not None and not 0 <= value < 1 << 63:
        raise ValueError(f"{value} is not a view count")
    return None if value is None else int(value)
