"""Implements the `clipgist duplicates` command."""

from typing import Annotated

import typer

from clipgist.cli.options import JsonOption, StoreArgument
from clipgist.cli.output import say
from clipgist.messages import plural
from clipgist.tables.writing import to_json

_SHOWN = 40


def duplicates(
    store: StoreArgument,
    cosine: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER",
            help="Match clips whose cosine similarity is at least this, up to 1, in place of the usual "
            "rules.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List videos that share footage across the official splits, or among all if there are none."""
    from clipgist.evaluation.duplicates import find_duplicates

    pairs = find_duplicates(store, cosine=cosine)
    if as_json:
        say(to_json([pair._asdict() for pair in pairs]))
        return
    say(f"Found {plural(len(pairs), 'pair')} of videos that share footage.")
    for pair in pairs[:_SHOWN]:
        first, second = (f"{name} ({split})" if split else name for name, split in (pair[:2], pair[2:4]))
        say(f"{pair.cosine:.3f}  {first} and {second}")
    if len(pairs) > _SHOWN:
        say("There are more: --json lists them all.")
