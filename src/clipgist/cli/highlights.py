"""Implements the `clipgist highlights` command."""

from typing import TYPE_CHECKING, Any

import typer

from clipgist import storage
from clipgist.cli.options import JsonOption, options_from
from clipgist.cli.output import say, show, warn
from clipgist.errors import VideoError
from clipgist.messages import plural
from clipgist.settings.highlights import HighlightSettings
from clipgist.tables.writing import to_json

if TYPE_CHECKING:
    from clipgist.editing.highlights import Reel


@options_from(HighlightSettings)
def highlights(as_json: JsonOption = False, **settings: Any) -> None:
    """Cut the best moments of videos into a reel, clips, a thumbnail, chapters and an editor's timeline."""
    chosen = HighlightSettings.load(**settings | {"sources": settings["sources"] or None})

    from clipgist.editing.highlights import cut_each
    from clipgist.models.model import load_model

    failed = False
    for outcome in cut_each(chosen, load_model(chosen.model), progress=True):
        if isinstance(outcome, VideoError):
            say(f"Error: {outcome}", err=True)
            failed = True
        elif as_json:
            say(to_json({"folder": storage.printable(outcome.folder)} | outcome.plan.as_dict()))
        else:
            _print_reel(outcome)
    if failed:
        raise typer.Exit(1)


def _print_reel(reel: "Reel") -> None:
    from clipgist.video.spans import clock

    plan = reel.plan
    length = f"{plan.seconds:.1f} s in {plural(len(plan.segments), 'segment')}"
    say(f"{plan.video}: {length if plan.segments else 'no reel'}")
    for segment, rank in zip(plan.segments, plan.ranks, strict=True):
        times = f"{clock(segment.start_s):>7} to {clock(segment.end_s):>7}"
        length = f"{segment.end_s - segment.start_s:.1f} s"
        say(f"  {times} {length:>7} {segment.score:7.3f}  {'best' if rank == 1 else ''}".rstrip())
    show({"Query": plan.query, "Note": plan.note or "", "Folder": storage.printable(reel.folder)})
    warn(plan.warnings)
