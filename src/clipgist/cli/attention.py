"""Implements the `clipgist attention` command."""

from typing import Annotated

import typer

from clipgist.cli.options import ForceOption, ModelOption, QueryOption
from clipgist.cli.output import show, warn
from clipgist.cli.score import CaptionOption
from clipgist.settings.builtin import HIGHLIGHTS
from clipgist.tables.writing import to_json


def attention(
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="The video file.")],
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="The file to write: .png for a picture of the top moments, .mp4 for the video with "
            "the maps drawn on it, or .json for the numbers.",
        ),
    ],
    model: ModelOption = HIGHLIGHTS,
    query: QueryOption = None,
    caption: CaptionOption = None,
    force: ForceOption = False,
) -> None:
    """Show where in the picture a model finds its score. The built-in models show predicted gaze."""
    from clipgist.models.batch_scoring import scoring_progress
    from clipgist.models.folder import CARD
    from clipgist.models.model import load_model
    from clipgist.store.output_kinds import ATTENTION
    from clipgist.store.outputs import claim_file

    file = claim_file(out, ATTENTION, inputs=[video, f"{model}/{CARD}"], force=force)
    kind = file.format
    loaded = load_model(model)
    with scoring_progress(video) as progress:
        result = loaded.attention(
            video, pictures=kind != "json", caption=caption or (), query=query, progress=progress
        )
    if kind == "json":
        data = to_json(result.as_dict()).encode()
    else:
        from clipgist.reports.attention import draw_attention

        data = draw_attention(result, kind)
    file.write(data)
    show({"Score": f"{result.score:.3f} ({result.target})", "Drawn" if kind != "json" else "Numbers": out})
    warn(result.warnings)
