"""Prints what all commands have in common: errors, warnings, metrics and aligned summaries."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec

import typer

from clipgist.errors import ClipgistError, UsageError
from clipgist.messages import escape_control_chars

if TYPE_CHECKING:
    from clipgist.store.status import Problem

P = ParamSpec("P")

_PROBLEMS_SHOWN = 20


def say(text: str, *, err: bool = False) -> None:
    """Print a line to stdout, or to stderr with `err`, with its control characters escaped."""
    typer.echo(escape_control_chars(text), err=err)


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Wrap a command so that an expected error prints one message in place of a traceback.

    The exit status is 2 for a UsageError, 1 for another ClipgistError or an OSError, and 130 for Ctrl-C.
    """

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except (ClipgistError, OSError) as error:
            say(f"Error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from error
        except KeyboardInterrupt:
            say("Interrupted. Finished work is kept. Run the same command again for the rest.", err=True)
            raise typer.Exit(130) from None

    return run


def show(lines: Mapping[str, str | Sequence[str]], problems: Sequence["Problem"] = ()) -> None:
    """Print each name and value in two columns, leaving out empty values, and then the first few problems.

    A value that is a list takes a line for each of its items.
    """
    for name, value in lines.items():
        for place, line in enumerate([value] if isinstance(value, str) else value) if value else ():
            say(f"{'' if place else name:<9}{line}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        say(f"{problem.status:<9}{problem.source}: {problem.reason}")
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"{'':<9}and {len(problems) - _PROBLEMS_SHOWN:,} more: `clipgist status --json` lists them all")


def show_clips(clips: Sequence[Mapping[str, Any]]) -> None:
    """Print a table of clips' videos, times and ids, with their scores and keywords where they have them."""
    from rich.cells import cell_len, set_cell_size

    from clipgist.video.spans import clock

    columns = {
        "Score": [number(clip["score"]) if "score" in clip else "" for clip in clips],
        "Video": [clip["video_id"] for clip in clips],
        "From": [clock(clip["start_s"]) for clip in clips],
        "To": [clock(clip["end_s"]) for clip in clips],
        "Clip": [clip["clip_id"] for clip in clips],
        "Keywords": [", ".join(clip["keywords"]) for clip in clips],
    }
    shown = [[title, *map(escape_control_chars, cells)] for title, cells in columns.items() if any(cells)]
    widths = [max(map(cell_len, cells)) for cells in shown]
    for row in zip(*shown, strict=True):
        say("  ".join(map(set_cell_size, row, widths)).rstrip())


def warn(warnings: Sequence[str], *, err: bool = False) -> None:
    """Print warnings to stdout, so that a saved copy of the results keeps them, or to stderr with `err`."""
    for warning in warnings:
        say(f"{'Warning':<9}{warning}", err=err)


def format_metrics(metrics: Mapping[str, Any] | None, lead: str = "r2") -> str:
    """Format an evaluation on one line. The `lead` metric is first, with its 95% interval."""
    if metrics is None:
        return ""
    texts = {
        "r2": f"R² {number(metrics['r2'])}",
        "mse": f"MSE {number(metrics['mse'], '.4f' if lead == 'spearman' else '.3f')}",
        "spearman": f"Spearman {number(metrics['spearman'])}",
    }
    if metrics["mse"] is None:  # The scores are not in the labels' units, so only their order counts.
        del texts["r2"], texts["mse"]
    if lead == "kendall":
        return f"{format_ranking(metrics['ranking'])}; over all clips, {', '.join(texts.values())}"
    return ", ".join([texts.pop(lead) + format_interval(metrics["intervals"][lead]), *texts.values()])


def format_ranking(ranking: Mapping[str, Any]) -> str:
    """Format tau within videos, with its 95% interval, and how much of their top 15% is found."""
    tau = number(ranking["kendall"]) + format_interval(ranking["intervals"]["kendall"])
    return f"tau {tau} within videos, finding {number(ranking['precision15'], '.0%')} of the top 15%"


def format_interval(ends: Sequence[float] | None) -> str:
    """Format a 95% interval to follow its figure, or return "" if there is none."""
    return " (95% interval {:.3f} to {:.3f})".format(*ends) if ends else ""


def number(value: float | None, form: str = ".3f") -> str:
    """Format a number, or return "undefined" for None or NaN."""
    return "undefined" if value is None or value != value else format(value, form)


def counts(numbers: Mapping[str, int]) -> str:
    """Format named counts as "3 fetched, 2 here already", leaving out zeros."""
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in numbers.items() if count)
