"""Finds label files, and passes each to the reader of its format."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels import engagement, lnsim, raters, score_table, table
from clipgist.labels.annotation import Annotation
from clipgist.labels.columns import has_columns, label_rows
from clipgist.labels.exports import archive_members, is_archive, named_after
from clipgist.labels.heatmap import CurveType, Heatmap
from clipgist.labels.lists import read_list
from clipgist.labels.memento import is_memento, memento_annotations
from clipgist.labels.split_lists import split_annotations
from clipgist.labels.youtube import MAX_BYTES, documents_in, heatmaps_in
from clipgist.settings.base import PathLike
from clipgist.tables.formats import is_json, naming_format

Labels = Sequence[Heatmap | Annotation]

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".xlsx")


def find_label_files(names: Sequence[PathLike], headings: Mapping[str, str]) -> list[str]:
    """Return the locations of the named label files.

    A folder or a zip archive stands for the JSON files and the tables of curves in it.
    """
    locations = []
    for name in names:
        if storage.stat(location := storage.absolute(os.fspath(name))):
            members = list(_label_files([location], headings)) if is_archive(location) else []
            locations += members or [location]
        elif below := list(_label_files((entry.location for entry in storage.walk(location)), headings)):
            locations += below
        elif os.path.isdir(location):
            raise UsageError(f"{name} is a folder with no JSON files or curves in it; name each table itself")
        else:
            raise UsageError(f"{name} is neither a file nor a folder with JSON files or curves in it")
    return list(dict.fromkeys(locations))


def _label_files(locations: Iterable[str], headings: Mapping[str, str]) -> Iterator[str]:
    """Yield the JSON files and tables of curves among some files, and within the archives among them."""
    for location in locations:
        name = location.lower()
        if is_archive(location):
            try:
                members = archive_members(location, _JSON + _TABLES)
            except UsageError:
                yield location  # Reading it then reports the cause, beside the other files' errors.
            else:
                yield from _label_files(members, headings)
        elif name.endswith(_JSON) or (name.endswith(_TABLES) and _holds_curves(location, headings)):
            yield location


def _holds_curves(location: str, headings: Mapping[str, str]) -> bool:
    with suppress(UsageError):
        return has_columns(location, table.LAYOUTS, headings) or raters.is_tvsum(
            storage.read_given(location, MAX_BYTES)
        )
    return False


def is_studio_table(location: str, headings: Mapping[str, str]) -> bool:
    """Tell whether a file is a table of positions in percent that names no video, as YouTube Studio's are."""
    positions = {"position_percent": table.STARTS["position_percent"]}
    return (
        location.lower().endswith(_TABLES)
        and has_columns(location, [positions], headings)
        and not headings.keys() & {"video", "video_id", "file"}
        and not has_columns(location, [positions | score_table.VIDEO], headings)
    )


def read_labels(
    location: str,
    headings: Mapping[str, str] | None = None,
    video: str | None = None,
    curve_type: CurveType | None = None,
) -> Labels:
    """Read a file of labels in any of the known forms.

    Args:
        location: The file.
        headings: Those of --columns, by role.
        video: The video of the labels that name none.
        curve_type: What the curves measure, whatever the file says.
    """
    headings = headings or {}
    if is_archive(location):
        archive_members(location, _JSON + _TABLES)  # This raises for one that is damaged or too large.
        raise UsageError(
            f"{location} is a zip archive with no JSON file or table of curves in it. If a table there has "
            "other headings, name them with --columns position=HEADING,value=HEADING; or else unpack it"
        )
    with naming_format(location, reads_json=True):
        labels = _read(location, headings, video, curve_type)
    return [
        replace(label, curve_type=curve_type) if curve_type and isinstance(label, Heatmap) else label
        for label in labels
    ]


def _read(
    location: str, headings: Mapping[str, str], video: str | None, curve_type: CurveType | None
) -> Labels:
    if posixpath.basename(location) in lnsim.FILES:
        return lnsim.read_lnsim(location)
    data = storage.read_given(location, MAX_BYTES)
    if is_json(data) or location.lower().endswith(_JSON):
        return _read_json(location, data, headings, video or named_after(location))
    if raters.is_tvsum(data):
        return raters.read_tvsum(location, data)
    return read_list(location, data) or _read_table(location, headings, video, curve_type)


def _read_json(location: str, data: bytes, headings: Mapping[str, str], video: str) -> Labels:
    documents = documents_in(data, location)
    entries = documents[0] if len(documents) == 1 else documents
    if is_memento(entries):
        return memento_annotations(entries, location)
    id_key = headings.get("video") or headings.get("video_id") or headings.get("file")
    objects = entries if isinstance(entries, list) else [entries]
    if objects and all(map(engagement.is_analytics_report, objects)):
        return _read_table(engagement.report_as_table(objects, location), headings, video, None)
    if objects and all(map(engagement.is_engagement, objects)):
        return engagement.engagement_heatmaps(objects, location, video, id_key)
    if any(map(raters.is_qvhighlights, objects)):
        return raters.read_qvhighlights(objects, location)
    return split_annotations(entries, location) or heatmaps_in(documents, location, video, id_key)


def _read_table(
    location: str, headings: Mapping[str, str], video: str | None, curve_type: CurveType | None
) -> Labels:
    """Read a table as curves if it has columns of times, and else as labels of whole videos."""
    rows = list(label_rows(location, headings, video))
    if not (columns := table.curve_columns(rows, location, headings)):
        return score_table.table_annotations(rows, location)
    times, value = columns
    has_raters = curve_type == "rating" or bool(rows[0].cells.keys() & {"rater", "user_id"})
    stated = table.curve_type_of(value, headings) or ("rating" if has_raters else None)
    heatmaps = table.table_heatmaps(rows, location, times, value, has_raters=has_raters)
    return [replace(heatmap, curve_type=stated) for heatmap in heatmaps]
