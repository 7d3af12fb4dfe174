"""Implements the `clipgist import` command."""

from typing import Annotated

import typer

from clipgist.cli.options import StoreArgument
from clipgist.cli.output import show
from clipgist.messages import abbreviate_list, plural


def import_(
    store: StoreArgument,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A Parquet, .npz or CSV file of vectors. Each row is keyed by clip_id, by video_id "
            "and start_s, or by video_id and time_s.",
        ),
    ],
    name: Annotated[
        str,
        typer.Option(
            "--name", metavar="NAME", help="The name by which --features will select these vectors."
        ),
    ],
    clip_seconds: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="The length of a new store's clips.  [default: 10]")
    ] = None,
    stride_seconds: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER", help="The time between the starts of a new store's clips.  [default: 5]"
        ),
    ] = None,
) -> None:
    """Add your own vectors to a store, or make a store from them alone."""
    from clipgist.store.importing import import_vectors

    summary = import_vectors(store, file, name=name, clip_seconds=clip_seconds, stride_seconds=stride_seconds)
    unmatched = (
        f"{plural(len(summary.unmatched), 'row')} that match no clip: {abbreviate_list(summary.unmatched)}"
    )
    values = plural(summary.size, "value")
    clips = plural(summary.clips, "clip")
    show(
        {
            "Imported": f"{summary.name}, {values} for {clips}",
            "Pooled": "each clip has the mean of the rows in it" if summary.pooled else "",
            "Added": f"{plural(summary.new_videos, 'video')} without footage" if summary.new_videos else "",
            "Lacking": f"{plural(summary.clips_without, 'stored clip')}" if summary.clips_without else "",
            "Unused": unmatched if summary.unmatched else "",
        }
    )
