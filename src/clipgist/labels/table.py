"""Heatmaps in a table of video_id, start, end, value."""

from collections import defaultdict
from collections.abc import Iterable

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.heatmap import Bin, Heatmap, ordered_bins
from clipgist.tables.cells import Row
from clipgist.tables.reading import END, START

LAYOUT = {"video_id": ("video", "id"), "start_s": START, "end_s": END, "value": ("heat",)}
OPTIONAL = {"views": ("view_count",), "title": ()}


def table_heatmaps(rows: Iterable[Row], location: str) -> list[Heatmap]:
    """A row without a value is a gap in the curve, never a zero."""
    bins: defaultdict[str, list[Bin]] = defaultdict(list)
    views: dict[str, int] = {}
    titles: dict[str, str] = {}
    for row in rows:
        name, start, end = row.text("video_id"), row.seconds("start_s"), row.seconds("end_s")
        if (value := row.number("value")) is None:
            continue
        if start is None or end is None or end <= start:
            raise row.error("a value needs a start, and an end that comes after it")
        bins[name].append((start, end, value))
        if (count := row.count("views")) is not None and views.setdefault(name, count) != count:
            raise row.error(f"video {name!r} has both {views[name]} and {count} views")
        if title := row.cells.get("title"):
            titles[name] = title
    if not bins:
        raise UsageError(f"{location} has no row with a value")
    heatmaps, origin = [], storage.printable(location)
    for name, own in bins.items():
        try:
            curve = ordered_bins(own)
        except ValueError as error:
            raise UsageError(f"{location}, video {name!r}: {error}") from error
        heatmaps.append(Heatmap(name, origin, *curve, titles.get(name), views.get(name), whole=False))
    return heatmaps
