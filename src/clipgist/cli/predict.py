"""Implements the `clipgist predict` command."""

from typing import Annotated, Any

import typer

from clipgist.cli.options import (
    ForceOption,
    JsonOption,
    ModelOption,
    QueryOption,
    StoreArgument,
    TargetOption,
)
from clipgist.cli.output import format_metrics, say, show, warn
from clipgist.messages import plural
from clipgist.settings.builtin import HIGHLIGHTS
from clipgist.tables.writing import to_json

_VIDEOS_SHOWN = 10


def predict(
    store: StoreArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the scores go: .parquet or .csv.")],
    model: ModelOption = HIGHLIGHTS,
    query: QueryOption = None,
    target: TargetOption = None,
    videos: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Where each video's score and top moments go: .parquet or .csv."),
    ] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Score every clip of a store, and measure the model where clips have labels."""
    from clipgist.evaluation.metrics import MIN_VIDEOS
    from clipgist.models import prediction
    from clipgist.models.model import load_model

    result = prediction.predict(
        store, load_model(model), out, query=query, target=target, videos=videos, force=force
    )
    if as_json:
        fields = {name: value for name, value in vars(result).items() if name != "table"}
        say(to_json({"clips": result.table.num_rows} | fields | {"videos": result.videos.to_pylist()}))
        return
    lines = {
        "Scores": f"{out} ({plural(result.table.num_rows, 'clip')}), by the model {result.model_id}",
        "Videos": f"{videos} ({plural(result.videos.num_rows, 'video')})" if videos else "",
        "Lacking": f"{plural(result.unscored, 'clip')} without the model's features"
        if result.unscored
        else "",
    }
    if result.seen or result.unseen:
        lines |= {"Labels": result.target, "Grouped": result.grouped["statement"]}
    for name, metrics, remark in (
        ("Unseen", result.unseen, "that the model did not learn from"),
        ("Seen", result.seen, "whose footage the model learnt from, so this flatters it"),
    ):
        if not metrics:
            continue
        summary = format_metrics(metrics, metrics["signal_metric"])
        lines[name] = f"{summary}, on {plural(metrics['videos'], 'video')} {remark}"
        if metrics["groups"] < MIN_VIDEOS:
            lines[name] += ". These are too few videos to say how it does on others"
    show(lines)
    _print_videos(result.videos.to_pylist())
    warn(result.warnings)


def _print_videos(rows: list[dict[str, Any]]) -> None:
    """Print the videos that score highest, each with the starts of its top moments."""
    from clipgist.video.spans import clock

    for row in sorted(rows, key=lambda row: -row["score"])[:_VIDEOS_SHOWN]:
        starts = ", ".join(clock(moment["start_s"]) for moment in row["top_moments"])
        moments = f", top moments at {starts}" if starts else ""
        say(f"{'Video':<9}{row['video_id']}: score {row['score']:.3f}{moments}")
    if len(rows) > _VIDEOS_SHOWN:
        say(f"{'':<9}and {len(rows) - _VIDEOS_SHOWN:,} more: --videos FILE or --json gives them all")
