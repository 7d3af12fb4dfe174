"""Implements the `clipgist labels` command."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from clipgist.cli.options import JsonOption, StoreArgument
from clipgist.cli.output import say
from clipgist.tables.writing import to_json


def labels(
    store: StoreArgument,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="The label files. They may be exports of YouTube Studio, the YouTube Analytics API, Wistia "
            "or Mux, yt-dlp's info files, or folders or zip archives of those. Your own table may have the "
            "columns (video_id, second, views), (video_id, start, end, value) or (file, score). The files of "
            "TVSum, QVHighlights, Memento10k, VideoMem, MediaEval, LaMem, THINGS, MemCat and LNSIM are read "
            "as they were published.",
        ),
    ] = None,
    video: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="The video that a file belongs to, if the file names none. By default, the video that "
            "the file is named after.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=HEADING",
            help="Say which of your columns plays each role, as in video=clip,score=rating.",
        ),
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "percent", "fraction"] | None,
        typer.Option(help="The unit of a curve's times, where its file states none.  [default: s]"),
    ] = None,
    curve_type: Annotated[
        Literal["retention", "replay", "rating"] | None,
        typer.Option(
            help="What the curves measure, which decides how they become a target. By default it is "
            "inferred from the file."
        ),
    ] = None,
    on_mismatch: Annotated[
        Literal["skip", "keep", "stretch"] | None,
        typer.Option(help="What to do with a curve whose length differs from its video's.  [default: skip]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add or replace a store's labels, and report the videos that have none.

    It also reads the .info.json file beside each video. No video is decoded.
    """
    from clipgist.store.labelling import add_labels, describe

    summary = add_labels(
        store,
        files or [],
        video=video,
        columns=columns or (),
        time_unit=time_unit,
        curve_type=curve_type,
        on_mismatch=on_mismatch,
    )
    say(to_json(asdict(summary)) if as_json else "\n".join(describe(summary, errors=False)))
    for error in summary.errors:
        say(f"Error: {error}", err=True)
    if summary.errors:
        raise typer.Exit(1)
