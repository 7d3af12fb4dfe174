"""Writes the folder that a report goes to: report.html, results.json, tables/ and figures/."""

import codecs
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from clipgist import storage
from clipgist.store.output_kinds import has_keys, read_json, starts_with
from clipgist.store.outputs import OutputFile, OutputKind, claim_file, claim_folder
from clipgist.tables.writing import to_json

REPORT, RESULTS = "report.html", "results.json"
_PARTS = ("tables", "figures")


class ReportKind(NamedTuple):
    """A kind of report says how an earlier one is recognised, and which files it may write."""

    title: str
    """The title of its page."""
    tables: str
    figures: str
    """These two are regular expressions for the names, without their suffixes."""


# By the key that only its results.json has.
_KINDS = {
    "headline": ReportKind(
        "Replay study",
        "features|paired|added|windows|checks|per_video|top_moments|videos|differences_from_paper|predictions",
        r"features|windows|curves|per-video-\d+|top-moments-\d+",
    ),
    "human_human": ReportKind(
        "Gaze and attention",
        "agreement|videos|frames|dropped|(agreement|attention|flow)_by_frame|memorability|things_and_stuff"
        "|classes|complexity",
        "videos|memorability|classes|agreement-by-frame|attention-and-flow",
    ),
}


class Bundle:
    """A bundle refuses at once a folder in which the report would replace what is not an earlier one's.

    An earlier report of `kind` is known by the key `mark` in its results.json, which lists its files.
    """

    def __init__(
        self, out: str, kind: str, mark: str, *, inputs: Iterable[str | None] = (), force: bool = False
    ) -> None:
        self._folder = claim_folder(out)
        self._inputs = list(inputs)
        self._force = force
        report = _KINDS[mark]
        earlier = read_json(f"{self._folder}/{RESULTS}")
        is_earlier = has_keys(earlier, mark, "files") and isinstance(earlier["files"], list)
        self._earlier = {f"{self._folder}/{name}" for name in earlier["files"]} if is_earlier else set()
        is_table = starts_with(codecs.BOM_UTF8)
        is_figure = starts_with(rb"<\?xml.{,1000}Matplotlib")
        self._kind = OutputKind(
            f"part of {kind}",
            {
                "json": lambda _: is_earlier,
                "html": starts_with(
                    rb"<!doctype html>.{,500}img-src data:.{,200}<title>" + report.title.encode()
                ),
                "csv": lambda location: location in self._earlier and is_table(location),
                "svg": lambda location: location in self._earlier and is_figure(location),
            },
        )
        for part in _PARTS:
            claim_folder(f"{self._folder}/{part}")
        may_write = re.compile(rf"tables/({report.tables})\.csv|figures/({report.figures})\.svg")
        for name in (RESULTS, REPORT, *filter(may_write.fullmatch, self._names())):
            self._claim(name)

    def write(self, files: Mapping[str, bytes], results: Mapping[str, Any]) -> dict[str, Any]:
        """Write the report's files, by name, in place of an earlier run's. Return what results.json holds."""
        summary = to_json({**results, "files": list(files)}, indent=2).encode() + b"\n"
        # results.json goes first, so that it lists whatever an interrupted run leaves behind.
        claimed = [(self._claim(name), data) for name, data in {RESULTS: summary, **files}.items()]
        for name in self._names():
            # An earlier run's table must not pass for one of this run's.
            if name not in files and f"{self._folder}/{name}" in self._earlier:
                storage.delete(f"{self._folder}/{name}")
        for file, data in claimed:
            storage.save(file.location, data)
        return dict(json.loads(summary))

    def _claim(self, name: str) -> OutputFile:
        return claim_file(f"{self._folder}/{name}", self._kind, inputs=self._inputs, force=self._force)

    def _names(self) -> list[str]:
        """Return the names of the tables and figures that are there now."""
        folders = {part: storage.absolute(f"{self._folder}/{part}") for part in _PARTS}
        return [
            f"{part}/{posixpath.relpath(entry.location, folder)}"
            for part, folder in folders.items()
            for entry in storage.walk(folder)
        ]


def flatten_row(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a row of nested metrics into (column, value) pairs, with the text columns first."""
    for name, value in sorted(row.items(), key=lambda item: not isinstance(item[1], str)):
        if name in ("interval", "intervals"):
            for metric, ends in (value if name == "intervals" else {name: value}).items():
                yield from zip(
                    (f"{prefix}{metric}_low", f"{prefix}{metric}_high"), ends or (None, None), strict=True
                )
        elif isinstance(value, Mapping):
            yield from flatten_row(value, f"{prefix}{name}_")
        else:
            yield prefix + name, " ".join(f"{item:g}" for item in value) if isinstance(value, list) else value
