"""Implements the `clipgist grid` command."""

from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

import typer

from clipgist.cli.options import JsonOption, options_from
from clipgist.cli.output import number, say
from clipgist.errors import UsageError
from clipgist.models.settings import TrainSettings
from clipgist.tables.writing import to_json

_MEASURED_ON = {
    "test": "the official test split",
    "val": "the official validation split",
    "random": "a random fifth of the videos",
    "folds": "folds of whole videos",
}


@options_from(TrainSettings)
def grid(
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B",
            help="A setting and the values to try, as in heads=4,8. Repeat it for more settings. By "
            "default, those that the papers vary.",
        ),
    ] = None,
    cross: Annotated[bool, typer.Option("--cross", help="Try every combination, in one table.")] = False,
    seeds: Annotated[
        int, typer.Option(metavar="NUMBER", min=1, help="Repeat each run with this many seeds.")
    ] = 1,
    address: Annotated[str | None, typer.Option(help="The Ray cluster to join.")] = None,
    as_json: JsonOption = False,
    **settings: Any,
) -> None:
    """Train a model for each value of some settings, and compare them. It takes train's options."""
    from clipgist.pipeline.grid import grid as run

    rows = run(vary=dict(map(_parse, vary or ())), cross=cross, seeds=seeds, address=address, **settings)
    say(to_json(rows) if as_json else _tables(rows))
    failures = {row["error"]: row for row in rows if row["error"]}
    for error, row in failures.items():
        say(f"Error: {row['table']} {row['value']}: {error}", err=True)
    if failures:
        raise typer.Exit(1)


def _parse(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=")
    if not (listed := list(dict.fromkeys(filter(None, map(str.strip, values.split(",")))))):
        raise UsageError(f"--vary {text} needs a setting and its values, as in --vary heads=4,8")
    return name.strip().lstrip("-").replace("-", "_"), listed


def _tables(rows: list[dict[str, Any]]) -> str:
    """Lay out a table for each varied setting, led by the metric that its target is judged by."""
    from clipgist.evaluation.metrics import METRIC_NAMES

    width = max(len(row[column]) for row in rows for column in ("table", "value")) + 2
    spread = "SD of seeds" if any(row["seeds"] > 1 for row in rows) else "95% interval"
    lines = []
    for (table, metric), table_rows in groupby(rows, itemgetter("table", "signal_metric")):
        title = table.replace("_", " ")
        lines.append(f"{title:<{width}}{METRIC_NAMES[metric]:>9}{spread:>18}{'MSE':>11}{'Ridge':>11}")
        lines += [f"{row['value']:<{width}}{_cells(row, metric)}" for row in table_rows]
        lines.append("")
    if reported_on := next((row["reported_on"] for row in rows if row["reported_on"]), None):
        lines.append(
            f"Measured on {_MEASURED_ON[reported_on]}. "
            "The best row's figure is flattered by being chosen on them."
        )
    lines += dict.fromkeys(row["grouped"] for row in rows if row["grouped"])
    return "\n".join(lines)


def _cells(row: dict[str, Any], metric: str) -> str:
    if row["error"]:
        return "   failed"
    ridge = "" if row[f"ridge_{metric}"] is None else number(row[f"ridge_{metric}"])
    return f"{number(row[metric]):>9}{_spread(row, metric):>18}{number(row['mse'], '.4f'):>11}{ridge:>11}"


def _spread(row: dict[str, Any], metric: str) -> str:
    if row[f"{metric}_low"] is not None:
        return f"{row[f'{metric}_low']:.3f} to {row[f'{metric}_high']:.3f}"
    return "" if row[f"{metric}_sd"] is None else f"{row[f'{metric}_sd']:.3f}"
