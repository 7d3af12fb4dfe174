"""Finds the columns of a table of labels, by their usual headings or by those given with --columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from clipgist.errors import UsageError
from clipgist.labels import score_table, table
from clipgist.labels.errors import LayoutError
from clipgist.tables.cells import Row
from clipgist.tables.reading import Columns, Exactly, HeaderError, find_columns, read_header, read_rows

ROLES = {
    "video": ("video_id",),
    "video_id": ("video_id",),
    "file": ("video_id", "file"),
    "start": ("start_s",),
    "end": ("end_s",),
    "position": ("position",),
    **{
        name: (name,)
        for name in ("value", "rater", "views", "title", *score_table.SCORES, "caption", "split", "rt")
    },
    "viewer": ("user_id",),
    "correct": ("correct",),
}
"""What --columns may name, and the columns that each fills."""
_CURVE_ROLES = ("start", "end", "value")


def label_rows(location: str, headings: Mapping[str, str], video: str | None) -> Iterator[Row]:
    """Return a table's rows. If it has no column of videos, they are all of `video`."""
    named = _named_columns(headings)
    layouts: list[Columns] = [*table.LAYOUTS, *score_table.LAYOUTS]
    optional = table.OPTIONAL | score_table.OPTIONAL
    if "video_id" not in named:
        optional |= score_table.OTHER_NAMES
        layouts += score_table.NAMES_ONLY
    try:
        return _rows(location, [{**score_table.VIDEO, **one, **named} for one in layouts], optional | named)
    except HeaderError as error:
        refusal = _refusal(location, headings, video, error)
        if not video or "video_id" in named:
            raise refusal from error
    try:
        rows = _rows(location, [{**layout, **named} for layout in layouts], optional | named)
    except HeaderError as error:
        raise refusal from error
    return (Row(row.where, row.cells | {"video_id": video}, row.marks, row.latest_believable) for row in rows)


def has_columns(location: str, layouts: Sequence[Columns], headings: Mapping[str, str]) -> bool:
    """Tell whether a file is a table with the columns of any of these layouts, and those in `headings`."""
    named = _named_columns(headings)
    try:
        read_header(location, [{**layout, **named} for layout in layouts])
    except UsageError:
        return False
    return True


def _named_columns(headings: Mapping[str, str]) -> dict[str, Exactly]:
    return {
        column: Exactly([heading])
        for role, heading in headings.items()
        for column in ((table.position_column(heading),) if role == "position" else ROLES[role])
    }


def _rows(location: str, layouts: list[Columns], optional: Columns) -> Iterator[Row]:
    rows = read_rows(location, required=layouts[0], or_else=layouts[1:], optional=optional)
    if not (first := next(rows, None)):
        raise UsageError(f"{location} has no row with a value")
    return chain([first], rows)


def _refusal(location: str, headings: Mapping[str, str], video: str | None, error: HeaderError) -> UsageError:
    """Say which column is missing, and advise only the options that could supply it."""
    if not any(cell.strip() for cell in error.found):
        return UsageError(f"{location} is empty")
    shown = ", ".join(cell.strip() for cell in error.found)[:600]
    for role, heading in headings.items():
        if not find_columns(location, error.found, {role: Exactly([heading])}):
            return UsageError(f"{location} has no column {heading!r} for {role}; its headings are {shown}")
    layouts = (score_table.VIDEO, table.STARTS, table.ENDS, table.VALUES, *score_table.LAYOUTS)
    usual = {name: spellings for layout in layouts for name, spellings in layout.items()}
    columns = [*find_columns(location, error.found, usual), *(c for role in headings for c in ROLES[role])]
    present = {re.sub("_(s|ms|percent|ratio)$", "", column) for column in columns}
    if "position" in present:
        present |= {"start", "end"}
    if "start" in present and present & table.VALUES.keys():
        present |= {"end", "value"}
    present -= table.VALUES.keys() - {"value"}
    lacking = [role for role in _CURVE_ROLES if role not in present]
    if len(lacking) == len(_CURVE_ROLES):
        lacking = [] if present - {"video_id", *score_table.THINGS} else ["score"]
    lacks_video = "video_id" not in present and not video
    hint = ",".join(
        f"{role}=HEADING" for role in (["video", *lacking] if lacks_video else lacking or ["score"])
    )
    advice = f"Add {hint} to --columns" if headings else f"Name your own with --columns {hint}"
    if lacks_video:
        advice += ". If it is all of one video, give --video ID or name the file after that video"
    if lacks_video and present >= set(_CURVE_ROLES):
        return LayoutError(
            f"{location} has no column of videos, and is not named after a video in the store", advice
        )
    if "end" in lacking and "start" in lacking:
        advice += ". Times without ends are position=HEADING"
    return LayoutError(
        f"{location} needs a header row with video_id, start_s, end_s, value or video_id, second, views "
        f"for curves, or with video_id, score for whole videos; it has {shown}",
        advice,
    )
