"""Reads the tables that users bring: CSV as people save it, an Excel workbook, or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from itertools import islice

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.in_memory import UNNAMED_INDEX, has_text_index
from clipgist.tables.cells import Row, decimal_marks
from clipgist.tables.clock import latest_believable
from clipgist.tables.formats import PARQUET_START, ZIP_START, naming_format
from clipgist.tables.workbook import sheets
from clipgist.tables.writing import unguarded

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_BYTES = 256 << 20
_TITLE_ROWS = 20
_ID_COLUMNS = ("video_id", "video", "path")

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other headings that it may have."""


START = ("start", "start_time", "start_seconds")
END = ("end", "end_time", "end_seconds")


class Exactly(tuple[str, ...]):
    """Holds the heading that a user gave for a column.

    It replaces the usual headings, and serves no other column.
    """


class HeaderError(UsageError):
    """No row holds all the headings. `lacking` are those that the likeliest row is without."""

    def __init__(self, message: str, lacking: Sequence[str] = (), found: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.lacking = lacking
        self.found = found
        """The cells of the likeliest row."""


def read_rows(
    location: str,
    *,
    required: Columns,
    or_else: Sequence[Columns] = (),
    optional: Columns | None = None,
    others: bool = False,
) -> Iterator[Row]:
    """Yield the rows of a table. Headings may come in any order, case or spacing, under title rows.

    Any of `or_else` will do in place of `required`. With `others`, the remaining columns come too.
    """
    with naming_format(location):
        records = _records(location, storage.read_given(location, MAX_BYTES), [required, *or_else])
        where, header = next(records)
    known = {name: spelt for one in (required, *or_else, optional or {}) for name, spelt in one.items()}
    places = find_columns(where, header, known)
    given = {place for name, place in places.items() if isinstance(known[name], Exactly)}
    places = {n: place for n, place in places.items() if place not in given or isinstance(known[n], Exactly)}
    if others:
        taken = set(places.values())
        rest = [(heading, place) for place, heading in enumerate(header) if heading and place not in taken]
        if len(dict(rest)) < len(rest):
            raise UsageError(f"{where}: two columns have the same heading; give each its own")
        places = dict(rest) | places
    body = []
    for where, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(f"{where} has more cells than the header; quote text that holds the separator")
        cells += [""] * (len(header) - len(cells))
        # An eye tracker's export has hundreds of columns, so only those in use are kept.
        body.append((where, [cells[place] for place in places.values()]))
    texts = {cell for _, cells in body for cell in cells}
    marks = decimal_marks(texts)
    latest = latest_believable(texts)
    for where, cells in body:
        yield Row(where, dict(zip(places, cells, strict=True)), marks, latest)


def read_header(location: str, layouts: Sequence[Columns]) -> list[str]:
    """Return the first row that has the columns of any of `layouts`. Raise UsageError if there is none."""
    return next(_records(location, storage.read_given(location, MAX_BYTES), layouts))[1]


def _records(location: str, data: bytes, required: Sequence[Columns]) -> Iterator[tuple[str, list[str]]]:
    """Return the header and then each row, with where it is. A file goes by its content, not its suffix."""
    if data.startswith(PARQUET_START):
        return _parquet_records(location, data, required)
    if data.startswith(ZIP_START):
        return _workbook_records(location, data, required)
    return _csv_records(location, data, required)


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower().replace("%", "percent"))


def find_columns(where: str, header: Sequence[str], columns: Columns) -> dict[str, int]:
    """Return the place in a header of each column that it has."""
    keys = [_key(heading) for heading in header]
    places = {}
    for name, others in columns.items():
        if isinstance(others, Exactly) and header.count(others[0]) == 1:
            places[name] = header.index(others[0])
            continue
        spellings = [
            _key(spelling) for spelling in (others if isinstance(others, Exactly) else (name, *others))
        ]
        if not name.endswith("_s"):  # "Score (%)" is a score, but "Start (%)" is not in seconds.
            spellings += [f"{spelling}percent" for spelling in spellings]
        if key := next((key for key in spellings if key in keys), None):
            if keys.count(key) > 1:
                raise UsageError(f"{where}: two columns are named {name}; remove one")
            places[name] = keys.index(key)
    return places


def _is_header(location: str, cells: Sequence[str], required: Sequence[Columns]) -> bool:
    return any(
        all(find_columns(location, cells, {name: spellings}) for name, spellings in columns.items())
        for columns in required
    )


def _no_header(location: str, required: Sequence[Columns], rows: Sequence[Sequence[str]]) -> HeaderError:
    known = {name: spellings for columns in required for name, spellings in columns.items()}
    likeliest = max(
        rows, key=lambda cells: (len(find_columns(location, cells, known)), len(cells) > 1), default=[]
    )
    lacking = [name for name in required[0] if name not in find_columns(location, likeliest, required[0])]
    wanted = ", or with ".join(", ".join(columns) for columns in required)
    shown = ", ".join(cell.strip() for cell in likeliest)
    if len(required) == 1 and len(lacking) < len(required[0]):
        problem = f"it has no {' or '.join(lacking)} among {shown[:600]}"
    else:
        problem = f"it starts with {shown[:120] or 'nothing'}"
    return HeaderError(f"{location} needs a header row with {wanted}; {problem}", lacking, likeliest)


def _parquet_records(
    location: str, data: bytes, required: Sequence[Columns]
) -> Iterator[tuple[str, list[str]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} is not a readable Parquet file: {error}") from error
    header = table.column_names
    if not _is_header(location, header, required) and has_text_index(table):
        header = _with_named_index(location, header, required)
    if not _is_header(location, header, required):
        raise _no_header(location, required, [[name for name in header if name != UNNAMED_INDEX]])
    yield location, header
    for number, values in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        yield f"{location}, row {number}", [cell_text(value) for value in values]


def _with_named_index(location: str, header: list[str], required: Sequence[Columns]) -> list[str]:
    """Return a header whose unnamed index is called after the id that it lacks, if that is all it lacks."""
    for id_column in _ID_COLUMNS:
        named = [id_column if name == UNNAMED_INDEX else name for name in header]
        if not find_columns(location, header, {id_column: ()}) and _is_header(location, named, required):
            return named
    return header


def cell_text(value: object) -> str:
    """Return a value of an Arrow table as the text that a CSV file would hold."""
    if isinstance(value, float) and value.is_integer():
        # pandas makes floats of a column of integers that has a gap, and the id 7 must not become 7.0.
        return str(int(value))
    if isinstance(value, timedelta) and value >= timedelta(0):
        # The fraction says that no spreadsheet added these seconds.
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None or value != value else str(value).strip()


def _workbook_records(
    location: str, data: bytes, required: Sequence[Columns]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the header and the rows of the first sheet that has the columns."""
    seen = []
    for rows in sheets(location, data):
        records = ((f"{location}, row {number}", cells) for number, cells in enumerate(rows, 1))
        for where, cells in islice(records, _TITLE_ROWS):
            if _is_header(location, cells, required):
                yield where, cells
                yield from records
                return
            seen.append(cells)
    raise _no_header(location, required, seen)


def _csv_records(location: str, data: bytes, required: Sequence[Columns]) -> Iterator[tuple[str, list[str]]]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{location} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    lines = io.StringIO(text, newline="").readlines()
    first, separator = _find_header(location, lines, required)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield f"{location}, line {first + reader.line_num}", [unguarded(cell.strip()) for cell in cells]
    except csv.Error as error:
        where = f"{location}, line {first + reader.line_num}"
        raise UsageError(f"{where}: {error}; check the quotation marks") from error


def _find_header(location: str, lines: Sequence[str], required: Sequence[Columns]) -> tuple[int, str]:
    """Return the index of the header's line, and the separator that gives it the required columns."""
    seen = []
    for number, line in enumerate(lines[:_TITLE_ROWS]):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            with suppress(csv.Error):
                seen.append(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
                if _is_header(location, seen[-1], required):
                    return number, separator
    raise _no_header(location, required, seen)
