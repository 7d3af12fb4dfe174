"""`clipgist attention`."""

from typing import Annotated

import typer

from clipgist import storage
from clipgist.cli.options import ModelOption
from clipgist.cli.output import show, warn
from clipgist.cli.score import CaptionOption
from clipgist.errors import UsageError
from clipgist.tables.writing import to_json


def attention(
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="One file.")],
    model: ModelOption,
    out: Annotated[
        str, typer.Option(metavar="FILE", help=".json for the numbers, .png for a sheet, .mp4 for a video.")
    ],
    caption: CaptionOption = None,
) -> None:
    """Show where in the picture a model finds its score."""
    from clipgist.models.model import load_model

    kind, location = out.rpartition(".")[2].lower(), storage.absolute(out)
    if kind not in ("json", "png", "mp4"):
        raise UsageError(f"--out {out} must end in .json, .png or .mp4")
    if storage.is_same(location, storage.absolute(video)):
        raise UsageError(f"--out {out} is the video itself; name another file")
    result = load_model(model).attention(video, pictures=kind != "json", caption=caption or ())
    if kind == "json":
        data = to_json(result.as_dict()).encode()
    else:
        from clipgist.reports.attention import draw_attention

        data = draw_attention(result, kind)
    storage.save(location, data)
    show({"Score": f"{result.score:.3f} ({result.target})", "Drawn" if kind != "json" else "Numbers": out})
    warn(result.warnings)
