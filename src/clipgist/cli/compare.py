"""Implements the `clipgist compare` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from clipgist.cli.options import JsonOption, StoreArgument, TargetOption
from clipgist.cli.output import format_interval, format_ranking, number, say, show, warn
from clipgist.messages import plural
from clipgist.tables.writing import to_json

_Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model's folder, or a built-in model.")]


def compare(
    store: StoreArgument,
    first: _Model,
    second: _Model,
    target: TargetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which of two models is better, on the labelled videos that neither learnt from."""
    from clipgist.models import comparison

    result = comparison.compare(store, first, second, target=target)
    if as_json:
        say(to_json(asdict(result)))
        return
    say(result.verdict)
    lines = {"Labels": result.target}
    for place, model in zip(("First", "Second"), result.models, strict=True):
        if result.metric == "kendall":
            figures = format_ranking(model)
        else:
            figures = f"Spearman {number(model['spearman'])}{format_interval(model['intervals']['spearman'])}"
        lines[place] = f"{model['name']} ({model['id']}): {figures}"
    lines["Left out"] = "; ".join(f"{plural(count, 'video')} {why}" for why, count in result.left_out.items())
    show(lines)
    warn(result.warnings)
