"""Implements the `clipgist status` command."""

import json
from dataclasses import asdict
from datetime import timedelta
from typing import Annotated

import typer

from clipgist.cli.options import JsonOption, StoreArgument
from clipgist.cli.output import counts, say, show, show_clips
from clipgist.tables.writing import to_json


def status(
    store: StoreArgument,
    clips: Annotated[
        str | None,
        typer.Option(
            metavar="VIDEO", help="List a video's clips with their ids and keywords, or one clip by its id."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Sum up a store: its files, clips, windows and failures."""
    from clipgist.store.reader import open_store
    from clipgist.store.status import sum_up

    if clips is not None:
        _list_clips(store, clips, as_json=as_json)
        return
    summary = sum_up(open_store(store))
    if as_json:
        typer.echo(
            json.dumps(asdict(summary) | {"problems": [problem._asdict() for problem in summary.problems]})
        )
        return
    cutting = "{clip_seconds:g} s long, every {stride_seconds:g} s".format(**summary.settings)
    if trim := summary.settings["trim_seconds"]:
        cutting += f", {trim:g} s trimmed from each end"
    footage = timedelta(seconds=round(summary.footage_seconds))
    windows = ", ".join(f"{rows:,} at W={window}" for window, rows in summary.windows.items())
    lines = {
        "Store": f"{summary.location} ({summary.bytes / 1e6:,.1f} MB)",
        "Files": f"{counts(summary.files) or 'none'}; {footage} of footage",
        "Clips": f"{summary.clips:,} ({cutting})",
        "Flagged": counts(summary.flagged) or "none",
        "Gist": f"{windows}, by {summary.gist_model}" if windows else "none",
        "Others": "; ".join(
            f"{name} by {table['model'] or 'a plug-in'} (rows: {counts(table['rows']) or 'none'})"
            for name, table in summary.variants.items()
        ),
        "Imported": ", ".join(summary.imported),
        "Labelled": counts(summary.labelled) or "none",
        "Images": f"{summary.images:,}" if summary.images else "",
    }
    show(lines, summary.problems)


def _list_clips(store: str, name: str, *, as_json: bool) -> None:
    from clipgist.store.lookup import clips_named, describe_clips
    from clipgist.store.reader import open_store

    opened = open_store(store)
    clips = describe_clips(opened, clips_named(opened, opened.clips(), name))
    if as_json:
        say(to_json(clips))
    else:
        show_clips(clips)
