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
            help="Exports of YouTube Studio, the YouTube Analytics API, Wistia or Mux, yt-dlp's info files, "
            "or folders or zip archives of them. Tables of video_id, second, views, or of video_id, start, "
            "end, value, or of file, score. The files of TVSum, QVHighlights, Memento10k, VideoMem, "
            "MediaEval, LaMem, THINGS, MemCat and LNSIM.",
        ),
    ] = None,
    video: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="The video that a file without ids belongs to.  [default: the one that it is named after]",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=HEADING", help="Your own headings, as in video=clip,score=rating."),
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "percent", "fraction"] | None,
        typer.Option(help="The unit of a curve's times, where its file states none.  [default: s]"),
    ] = None,
    curve_type: Annotated[
        Literal["retention", "replay", "rating"] | None,
        typer.Option(
            help="What the curves measure, which decides their target.  [default: as the file tells]"
        ),
    ] = None,
    on_mismatch: Annotated[
        Literal["skip", "keep", "stretch"] | None,
        typer.Option(help="What to do with a heatmap that is not as long as its video.  [default: skip]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add or replace labels, without decoding, and say what has none.

    The info files beside the store's videos are read too.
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
