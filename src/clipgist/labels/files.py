"""From what a user names to heatmaps and annotations."""

import os
from collections.abc import Sequence
from itertools import chain

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels import score_table, table
from clipgist.labels.annotation import Annotation
from clipgist.labels.heatmap import Heatmap
from clipgist.labels.memento import is_memento, memento_annotations, read_caption_list
from clipgist.labels.youtube import heatmaps_in, read_documents
from clipgist.settings.base import PathLike
from clipgist.tables.reading import read_rows

_JSON = (".json", ".jsonl")


def find_label_files(names: Sequence[PathLike]) -> list[str]:
    """A folder stands for the JSON files below it."""
    locations = []
    for name in names:
        if storage.stat(location := storage.absolute(os.fspath(name))):
            locations.append(location)
        elif below := [e.location for e in storage.walk(location) if e.location.lower().endswith(_JSON)]:
            locations += below
        else:
            raise UsageError(f"{name} is neither a file nor a folder with JSON files in it")
    return list(dict.fromkeys(locations))


def read_labels(location: str) -> list[Heatmap] | list[Annotation]:
    if location.lower().endswith(_JSON):
        documents = read_documents(location)
        entries = documents[0] if len(documents) == 1 else documents
        return (
            memento_annotations(entries, location)
            if is_memento(entries)
            else heatmaps_in(documents, location)
        )
    return (location.lower().endswith(".txt") and read_caption_list(location)) or _read_table(location)


def _read_table(location: str) -> list[Heatmap] | list[Annotation]:
    """Its columns say what it holds."""
    optional = table.OPTIONAL | score_table.OPTIONAL
    rows = read_rows(location, required=table.LAYOUT, or_else=score_table.LAYOUTS, optional=optional)
    if not (first := next(rows, None)):
        raise UsageError(f"{location} has no row with a value")
    if first.cells.keys() >= table.LAYOUT.keys():
        return table.table_heatmaps(chain([first], rows), location)
    if first.cells.keys() >= {"start_s", "end_s"}:
        raise UsageError(
            f"{location} has a start and an end, but no column named value. Name the labels of those "
            "stretches value, or remove the times if the labels are of whole videos"
        )
    return score_table.table_annotations(chain([first], rows), location)
