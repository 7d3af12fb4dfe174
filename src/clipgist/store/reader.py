"""Reads a store."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import pyarrow as pa

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.extraction.spec import CLIPS, IMAGES, Output
from clipgist.features.base import OK, Feature
from clipgist.features.registry import read_features
from clipgist.inputs.identity import InputFile
from clipgist.messages import strerror
from clipgist.store.card import CARD, Card, read_card
from clipgist.store.part_files import AT_ONCE, Where, read_groups, read_part, rows_of, tuples_of
from clipgist.store.schemas import (
    FINGERPRINT,
    IMPORTED,
    INPUTS_SCHEMA,
    LABELS,
    SCHEMAS,
    VIDEOS,
    number_column,
    schema_of,
)
from clipgist.video.sampling import Steps
from clipgist.video.spans import Span, microseconds

INPUTS = "inputs.parquet"


@dataclass(frozen=True)
class Store:
    """Reads a store's tables as Arrow. It can be given wherever the path of a store is asked for."""

    location: str
    card: Card

    def __fspath__(self) -> str:
        return self.location

    def __str__(self) -> str:
        return self.location

    def __repr__(self) -> str:
        return f"Store({self.location!r}, features={list(self.card['features'])})"

    @cached_property
    def variants(self) -> dict[str, Feature]:
        """The feature behind each table of features."""
        return read_features(self.card["features"])

    @cached_property
    def schemas(self) -> dict[str, pa.Schema]:
        """The schemas of all its tables, in the order of a commit."""
        return {CLIPS: SCHEMAS[CLIPS]} | {name: schema_of(v) for name, v in self.variants.items()} | SCHEMAS

    def name_of(self, feature: Feature) -> str | None:
        """Return the table that was made just as a feature describes, if there is one."""
        return next((name for name, stored in self.variants.items() if stored == feature), None)

    def table(
        self, name: str, columns: Sequence[str] | None = None, *, window: str | None = None
    ) -> pa.Table:
        """Return a table in order of video and time. `window` picks some of the rows of a table of gist.

        The clips' fingerprints are large, so they come only if `columns` names them.
        """
        if (schema := self.schemas.get(name)) is None:
            raise UsageError(f"there is no table {name!r}; the tables are {', '.join(self.schemas)}")
        columns = list(columns or [column for column in schema.names if column != FINGERPRINT])
        if unknown := [column for column in columns if column not in schema.names]:
            raise UsageError(f"{name} has no column {unknown[0]!r}; it has {', '.join(schema.names)}")
        time = "start_s" if "start_s" in schema.names else "time_s"
        part = self.variants[name].part_column if name in self.variants else None
        order = [
            key for key in ("video_id", time, "file_id", part, "position") if key and key in schema.names
        ]
        read = list(dict.fromkeys(columns + order))
        parts = [rows for _, rows in self.parts(name, read, window=window)]
        # A column that a part lacks is null in its rows.
        table = pa.concat_tables([schema.empty_table().select(read), *parts], promote_options="default")
        return table.sort_by([(key, "ascending") for key in order]).select(columns)

    def videos(self) -> pa.Table:
        """Return a row for each file, with its status and metadata."""
        return self.table(VIDEOS)

    def clips(self) -> pa.Table:
        """Return a row for each clip, with its times and flags."""
        return self.table(CLIPS)

    def labels(self) -> pa.Table:
        """Return a row for each labelled clip, with a column for each target."""
        return self.table(LABELS)

    def gist(self, window: str | int | None = None) -> pa.Table:
        """Return the features of the average images, for every window or for one."""
        table = self.table("gist", window=None if window is None else str(window))
        if window is not None and not table.num_rows:
            raise UsageError(
                f"{self.location} has no window {window!r}; it has {', '.join(self.windows()) or 'none'}"
            )
        return table

    def embed(self) -> pa.Table:
        """Return a row for each sampled frame, with its time and features."""
        return self.table("embed")

    def keywords(self) -> pa.Table:
        """Return a row for each clip and prompt, with its keywords and their embedding."""
        return self.table("keywords")

    def audio(self) -> pa.Table:
        """Return a row for each clip, with the features of its sound."""
        return self.table("audio")

    def frames(self) -> pa.Table:
        """Return the grids, at 200 kB a frame. `parts("frames", columns)` reads them bit by bit."""
        return self.table("frames")

    def statuses(self, name: str) -> Counter[str]:
        """Count the rows of each status in a table of features."""
        if "status" not in self.schemas[name].names:
            return Counter({OK: sum(part.num_rows for _, part in self.parts(name, ["file_id"]))})
        return Counter(row for _, part in self.parts(name, ["status"]) for row in part["status"].to_pylist())

    @property
    def windowed(self) -> list[str]:
        """The tables that have a row for each window of a clip."""
        return [name for name, feature in self.variants.items() if feature.is_windowed]

    def windows(self, name: str | None = None) -> dict[str, int]:
        """Count the rows of each window, from the narrowest to `full`, in a table or else the first."""
        rows: Counter[str] = Counter()
        for table in [name] if name else self.windowed[:1]:
            for _, part in self.parts(table, ["window"]):
                rows.update(part["window"].to_pylist())
        return {window: rows[window] for window in sorted(rows, key=lambda w: (not w.isdecimal(), len(w), w))}

    def clip_steps(self, steps: Steps) -> Iterator[tuple[dict[str, Any], range]]:
        """Yield each clip's ids and number, with the steps of its file that lie in it."""
        stride = microseconds(self.card["clips"]["stride_seconds"])
        for _, part in self.parts(CLIPS, ["clip_id", "file_id", "clip_number", "start_s", "end_s"]):
            for clip in rows_of(part):
                start = clip["clip_number"] * stride
                yield clip, steps.within(Span(start, start + microseconds(clip["end_s"] - clip["start_s"])))

    def imported(self) -> list[str]:
        """Return the names of the vectors that users brought."""
        entries = storage.walk(f"{self.location}/{IMPORTED}")
        return sorted({entry.location.split("/")[-2] for entry in entries})

    def part_locations(self, name: str) -> list[str]:
        """Return the location of each file of a table."""
        entries = storage.walk(f"{self.location}/{name}")
        return [entry.location for entry in entries if entry.location.endswith(".parquet")]

    def parts(
        self, name: str, columns: Sequence[str], *, window: str | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """Yield a table's rows piece by piece, each after the location of its file.

        A piece is a whole file. With `features`, which can fill a gigabyte of one, it is a row group.
        """
        files = self.part_locations(name)
        where = in_window(window)
        if "features" in columns:
            holds_grids = name in self.variants and self.variants[name].stored_grid
            yield from read_groups(files, columns, where=where, at_once=1 if holds_grids else AT_ONCE)
            return
        at_once = AT_ONCE if storage.is_remote(self.location) else 1
        for start in range(0, len(files), at_once):
            some = files[start : start + at_once]
            tables = storage.for_each(lambda part: read_part(part, columns, where=where), some)
            yield from zip(some, tables, strict=True)

    def inputs(self) -> list[InputFile]:
        """Return every file that a run has been given, finished or not."""
        location = f"{self.location}/{INPUTS}"
        if not storage.stat(location):
            return []
        # The columns are in the order of the fields, and an older store lacks the last ones.
        table = read_part(location)
        columns = {
            name: table[name].to_pylist() for name in INPUTS_SCHEMA.names if name in table.column_names
        }
        columns["blacklist_us"] = [tuple(map(Span._make, spans)) for spans in columns["blacklist_us"]]
        return list(map(InputFile, *columns.values()))

    def video_rows(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield some columns of each row of `videos`, in no order."""
        for _, part in self.parts(VIDEOS, columns):
            yield from rows_of(part)

    def stored(self, *, images: bool) -> defaultdict[str, dict[Output, int]]:
        """Return what is done for each file. The stored keys alone decide."""
        stored: defaultdict[str, dict[Output, int]] = defaultdict(dict)
        outputs: dict[Output, Output] = {}  # One object for each, not one for each file.
        for file_id, number, output in self._keys(images):
            output = outputs.setdefault(output, output)
            stored[file_id][output] = stored[file_id].get(output, 0) | 1 << number
        return stored

    def image_location(self, file_id: str, number: int, window: str) -> str:
        """Return where a clip's average image is saved."""
        return f"{self.location}/{IMAGES}/{file_id}/{number:06d}_{window}.png"

    def images(self) -> Iterator[tuple[str, int, str]]:
        """Yield the file, clip number and window of each saved image."""
        folder = f"{self.location}/{IMAGES}"
        for entry in storage.walk(folder):
            file_id, _, name = entry.location.removeprefix(folder + "/").rpartition("/")
            number, _, window = name.removesuffix(".png").partition("_")
            if number.isdecimal() and name.endswith(".png"):
                yield file_id, int(number), window

    def _keys(self, images: bool) -> Iterator[tuple[str, int, Output]]:
        keys = {CLIPS: ["clip_number"]}
        for name, feature in self.variants.items():
            keys[name] = [column for column in (number_column(feature), feature.part_column) if column]
        for name, columns in keys.items():
            for _, rows in self.parts(name, ["file_id", *columns]):
                # A clip of `frames` has many rows with one key.
                for file_id, number, *part in (key for key, _ in groupby(tuples_of(rows))):
                    yield file_id, number, Output(name, *part)
        for file_id, number, window_name in self.images() if images else ():
            yield file_id, number, Output(IMAGES, window_name)


def in_window(window: str | None) -> Where:
    """Return the filter for one window's rows, or for all rows if there is no window."""
    return {} if window is None else {"window": pa.array([window])}


def open_store(path: str | os.PathLike[str]) -> Store:
    """Open a store in a folder or on object storage, for reading."""
    location = storage.absolute(os.fspath(path))
    try:
        card = read_card(location)
    except OSError as error:
        raise UsageError(f"{path}: {strerror(error)}") from error
    if card is None:
        raise UsageError(f"{path} is not a store: it has no {CARD}. Make one with `clipgist extract`")
    return Store(location, card)
