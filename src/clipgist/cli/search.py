"""Implements the `clipgist search` command."""

from typing import Annotated

import typer

from clipgist.cli.options import ForceOption, JsonOption, StoreArgument
from clipgist.cli.output import say, show, show_clips, warn
from clipgist.tables.writing import to_json


def search(
    store: StoreArgument,
    text: Annotated[
        str | None,
        typer.Argument(metavar="TEXT", help='What to look for, in quotes: "a dog".', show_default=False),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="CLIP_ID", help="Find clips like this one. VIDEO@TIME also names one, as in tokyo@5:05."
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="The most clips to list.")] = 10,
    features: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The features to search, such as keywords.  [default: embed, if it is there]"
        ),
    ] = None,
    apart: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The least time between two results of one video.  [default: 10, or less to fill the list]",
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw a contact sheet: .png, .svg or .pdf.")
    ] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Find a store's clips by text, or by likeness to one clip."""
    from clipgist.retrieval import search as retrieval
    from clipgist.store.output_kinds import SEARCH_SHEET
    from clipgist.store.outputs import check_not_an_input, claim_file
    from clipgist.store.reader import open_store

    file = claim_file(out, SEARCH_SHEET, force=force) if out else None
    if file:
        # A store's inputs may be still images.
        check_not_an_input(file.location, (given.source for given in open_store(store).inputs()))
    results = retrieval.search(store, text, like=like, top=top, features=features, apart=apart)
    warnings = list(results.warnings)
    if file:
        from clipgist.canvas import export
        from clipgist.retrieval.sheet import draw_sheet

        sheet = draw_sheet(results)
        file.write(export(sheet.figure, file.format, SEARCH_SHEET.mark))
        warnings += sheet.warnings
    hits = [hit._asdict() for hit in results]
    if as_json:
        say(to_json(hits))
        warn(warnings, err=True)
        return
    show({"Query": f"{results.describe_query()}, by {results.features}", "Drawn": out or ""})
    if hits:
        show_clips(hits)
    else:
        say("There is no clip to compare it with.")
    warn(warnings)
