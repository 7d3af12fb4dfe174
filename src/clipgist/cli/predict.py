"""Implements the `clipgist predict` command."""

from typing import Annotated

import typer

from clipgist.cli.options import ForceOption, JsonOption, ModelOption, QueryOption, StoreArgument
from clipgist.cli.output import format_metrics, say, show, warn
from clipgist.messages import plural
from clipgist.settings.builtin import HIGHLIGHTS
from clipgist.tables.writing import to_json


def predict(
    store: StoreArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the scores go: .parquet or .csv.")],
    model: ModelOption = HIGHLIGHTS,
    query: QueryOption = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Score every clip of a store, and measure the model where clips have labels."""
    from clipgist.models import prediction
    from clipgist.models.model import load_model

    result = prediction.predict(store, load_model(model), out, query=query, force=force)
    if as_json:
        fields = {name: value for name, value in vars(result).items() if name != "table"}
        say(to_json({"clips": result.table.num_rows} | fields))
        return
    lines = {
        "Scores": f"{out} ({plural(result.table.num_rows, 'clip')})",
        "Lacking": f"{plural(result.unscored, 'clip')} without the model's features"
        if result.unscored
        else "",
    }
    lines["Grouped"] = result.grouped["statement"] if result.seen or result.unseen else ""
    for name, metrics, remark in (
        ("Unseen", result.unseen, "that the model did not learn from"),
        ("Seen", result.seen, "whose footage the model learnt from, so this flatters it"),
    ):
        if not metrics:
            continue
        summary = format_metrics(metrics, metrics["signal_metric"])
        lines[name] = f"{summary}, on {plural(metrics['videos'], 'video')} {remark}"
        if not metrics["intervals"]["mse"]:
            lines[name] += ". These are too few videos to say how it does on others"
    show(lines)
    warn(result.warnings)
