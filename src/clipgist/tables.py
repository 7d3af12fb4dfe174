"""The one reader of the tables that users bring: CSV as people save it, or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from clipgist import storage
from clipgist.errors import UsageError, cause

SUFFIXES = (".csv", ".tsv", ".parquet")
MAX_BYTES = 256 << 20
_TITLE_ROWS = 20

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other headings that it may have."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row's text by column. A column that the table lacks is absent."""

    where: str
    cells: dict[str, str]
    decimal_commas: bool
    """Whether the table writes some numbers as 83,5, so that a point in another may mark thousands."""

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.where}: {problem}")

    def text(self, column: str) -> str:
        """A cell that must be filled."""
        if not self.cells.get(column):
            raise self.error(f"{column} is empty")
        return self.cells[column]

    def seconds(self, column: str) -> float | None:
        """A time written as 83.5, 83,5, 1:23.5 or 0:01:23.5; None where the cell is empty."""
        text = self.cells.get(column, "")
        if not text:
            return None
        if re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}", text) and ("," in text or self.decimal_commas):
            plain, decimal = re.sub("[,.]", "", text), text.replace(",", ".") + "0"
            raise self.error(f"{column} {text!r} could be {plain} or {decimal}; write one of those")
        if not re.fullmatch(
            r"\+?(\d{1,9}([.,]\d*)?|[.,]\d+)([eE][-+]?0?\d)?|\d{1,5}(:[0-5]\d){1,2}([.,]\d+)?", text
        ):
            raise self.error(
                f"{column} {text!r} is not a time; write seconds (83.5) or minutes:seconds (1:23.5)"
            )
        parts = text.replace(",", ".").split(":")
        return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts)))


def read_rows(location: str, *, required: Columns, optional: Columns | None = None) -> Iterator[Row]:
    """The rows of a table. Headings may come in any order, case or spacing, under title rows."""
    try:
        entry = storage.stat(location)
        if entry is None:
            raise UsageError(f"{location}: no such file")
        if entry.size > MAX_BYTES:
            raise UsageError(f"{location} is larger than {MAX_BYTES >> 20} MB, the limit for a table")
        data = storage.read(location)
    except OSError as error:
        raise UsageError(f"{location}: {cause(error)}") from error
    read = _parquet_records if location.lower().endswith(".parquet") else _csv_records
    records = read(location, data, required)
    where, header = next(records)
    places = _find_columns(where, header, {**required, **(optional or {})})
    body = list(records)
    used = (cells[place] for _, cells in body for place in places.values() if place < len(cells))
    decimal_commas = any(re.fullmatch(r"\d+,\d+", cell) for cell in used)
    for where, cells in body:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(f"{where} has more cells than the header; quote text that holds the separator")
        cells += [""] * (len(header) - len(cells))
        yield Row(where, {name: cells[place] for name, place in places.items()}, decimal_commas)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_columns(where: str, header: Sequence[str], columns: Columns) -> dict[str, int]:
    keys, places = [_key(heading) for heading in header], {}
    for name, others in columns.items():
        if key := next((key for key in map(_key, (name, *others)) if key in keys), None):
            if keys.count(key) > 1:
                raise UsageError(f"{where}: two columns are named {name}; remove one")
            places[name] = keys.index(key)
    return places


def _no_header(location: str, required: Columns, found: Sequence[str]) -> UsageError:
    shown = ", ".join(found)[:120] or "nothing"
    return UsageError(f"{location} needs a header row with {', '.join(required)}; it starts with {shown}")


def _parquet_records(location: str, data: bytes, required: Columns) -> Iterator[tuple[str, list[str]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} is not a readable Parquet file: {error}") from error
    if len(_find_columns(location, table.column_names, required)) < len(required):
        raise _no_header(location, required, table.column_names)
    yield location, table.column_names
    for number, values in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        yield (
            f"{location}, row {number}",
            ["" if value is None or value != value else str(value).strip() for value in values],
        )


def _csv_records(location: str, data: bytes, required: Columns) -> Iterator[tuple[str, list[str]]]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{location} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    lines = io.StringIO(text, newline="").readlines()
    first, separator = _find_header(location, lines, required)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield f"{location}, line {first + reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        where = f"{location}, line {first + reader.line_num}"
        raise UsageError(f"{where}: {error}; check the quotation marks") from error


def _find_header(location: str, lines: Sequence[str], required: Columns) -> tuple[int, str]:
    """The header's line, and the separator that gives it the required columns."""
    for number, line in enumerate(lines[:_TITLE_ROWS]):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            if len(_find_columns(location, line.split(separator), required)) == len(required):
                return number, separator
    raise _no_header(location, required, [line.strip() for line in lines[:1]])
