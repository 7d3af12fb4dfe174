"""The folder that a report goes to: report.html, results.json, tables/ and figures/."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.tables.writing import to_json

REPORT, RESULTS = "report.html", "results.json"


class Bundle:
    """Refuses at once a folder that holds other results. Those of `kind` are known by their key `mark`."""

    def __init__(self, out: str, kind: str, mark: str) -> None:
        self._folder = storage.absolute(out)
        self._earlier: set[str] = set()
        if storage.stat(self._folder):
            raise UsageError(f"--out {self._folder} is a file; name a folder")
        if storage.stat(location := f"{self._folder}/{RESULTS}"):
            try:
                earlier = json.loads(storage.read(location))
                self._earlier, _ = set(earlier["files"]), earlier[mark]
            except (ValueError, KeyError, TypeError) as error:
                raise UsageError(
                    f"{location} is not from {kind}, and would be lost; name another --out"
                ) from error

    def write(self, files: Mapping[str, bytes], results: Mapping[str, Any]) -> dict[str, Any]:
        """Gives what results.json holds."""
        summary = to_json({**results, "files": list(files)}, indent=2).encode() + b"\n"
        for name, data in {**files, RESULTS: summary}.items():
            storage.save(f"{self._folder}/{name}", data)
        for entry in (e for part in ("tables", "figures") for e in storage.walk(f"{self._folder}/{part}")):
            # An earlier run's table must not pass for one of this run's.
            if (
                name := posixpath.relpath(entry.location, self._folder)
            ) in self._earlier and name not in files:
                storage.delete(entry.location)
        return dict(json.loads(summary))


def flat(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """One column for each figure, text first."""
    for name, value in sorted(row.items(), key=lambda item: not isinstance(item[1], str)):
        if name in ("interval", "intervals"):
            for figure, ends in (value if name == "intervals" else {name: value}).items():
                yield from zip(
                    (f"{prefix}{figure}_low", f"{prefix}{figure}_high"), ends or (None, None), strict=True
                )
        elif isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{name}_")
        else:
            yield prefix + name, " ".join(f"{item:g}" for item in value) if isinstance(value, list) else value
