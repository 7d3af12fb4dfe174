"""`clipgist labels`."""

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
            help="yt-dlp's info files, YouTube's markers, folders of either, or tables of "
            "video_id, start, end, value. Memento10k's, VideoMem's and MediaEval's files, or tables of "
            "file, score.",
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

    summary = add_labels(store, files or [], on_mismatch=on_mismatch)
    say(to_json(asdict(summary)) if as_json else "\n".join(describe(summary, errors=False)))
    for error in summary.errors:
        say(f"Error: {error}", err=True)
    if summary.errors:
        raise typer.Exit(1)
