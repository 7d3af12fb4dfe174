"""Implements the `clipgist moments` command."""

from typing import Annotated, Literal

import typer

from clipgist.cli.options import ForceOption, JsonOption, StoreArgument
from clipgist.cli.output import say, show
from clipgist.messages import plural
from clipgist.models.settings import MOMENT_THRESHOLD
from clipgist.tables.writing import to_json


def moments(
    store: StoreArgument,
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="A video_id, or a file's name.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw the responses over time, as .png, .svg or .pdf.")
    ] = None,
    selection: Annotated[
        Literal["multi", "double", "single"],
        typer.Option(
            help="Which snippets to take: all above --moment-threshold (multi), the best two (double) "
            "or the best one (single)."
        ),
    ] = "multi",
    moment_threshold: Annotated[
        float,
        typer.Option(
            help="--selection multi takes the moments whose count of responses exceeds this share of "
            "the video's highest."
        ),
    ] = MOMENT_THRESHOLD,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Show when viewers recognised a stored video, and the snippets that a ViViT would learn from."""
    from clipgist.models import recognition
    from clipgist.store.output_kinds import MOMENT_CURVE
    from clipgist.store.outputs import check_not_an_input, claim_file

    file = claim_file(out, MOMENT_CURVE, force=force) if out else None
    result = recognition.moments(store, video, selection=selection, moment_threshold=moment_threshold)
    if file:
        from clipgist.models.plots.moments import moments_plot

        check_not_an_input(file.location, [result.location])
        file.write(moments_plot(result, file.format))
    if as_json:
        say(to_json(result.as_dict()))
        return
    snippets = []
    for frames in result.windows:
        start, end = result.span_s(frames)
        snippets.append(f"{start:.2f} to {end:.2f} s (frames {frames[0]} to {frames[-1]})")
    show(
        {
            "Video": f"{result.video_id}, with {plural(result.responses, 'response')}",
            "Snippets": ", ".join(snippets) or "none: no response falls within the video",
            "Drawn": out or "",
        }
    )
