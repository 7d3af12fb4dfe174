"""From what a user names to heatmaps."""

import os
from collections.abc import Sequence

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.heatmap import Heatmap
from clipgist.labels.table import read_table
from clipgist.labels.youtube import read_json
from clipgist.settings.base import PathLike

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


def read_labels(location: str) -> list[Heatmap]:
    return read_json(location) if location.lower().endswith(_JSON) else read_table(location)
