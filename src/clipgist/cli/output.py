"""What every command prints alike: errors, exit statuses and aligned facts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec

import typer

from clipgist.errors import ClipgistError, UsageError, harmless

if TYPE_CHECKING:
    from clipgist.store.status import Problem

P = ParamSpec("P")

_PROBLEMS_SHOWN = 20


def say(text: str, *, err: bool = False) -> None:
    typer.echo(harmless(text), err=err)


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except (ClipgistError, OSError) as error:
            say(f"Error: {error}", err=True)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from error
        except KeyboardInterrupt:
            say("Interrupted. Finished work is kept: the same command goes on from here.", err=True)
            raise typer.Exit(130) from None

    return run


def show(facts: Mapping[str, str], problems: Sequence["Problem"] = ()) -> None:
    for name, value in facts.items():
        if value:
            say(f"{name:<9}{value}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        say(f"{problem.status:<9}{problem.source}: {problem.reason}")
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"{'':<9}and {len(problems) - _PROBLEMS_SHOWN:,} more: `clipgist status --json` lists them all")


def warn(warnings: Sequence[str]) -> None:
    """With the results that they qualify, so that a saved copy keeps them."""
    for warning in warnings:
        say(f"{'Warning':<9}{warning}")


def figures(found: Mapping[str, Any] | None) -> str:
    """R², MSE and Spearman's rho, with R²'s interval."""
    if found is None:
        return ""
    r2, mse, rho = (
        "undefined" if (v := found[n]) is None or v != v else f"{v:.3f}" for n in ("r2", "mse", "spearman")
    )
    interval = " (95% interval {:.3f} to {:.3f})".format(*ends) if (ends := found["intervals"]["r2"]) else ""
    return f"R² {r2}{interval}, MSE {mse}, Spearman {rho}"


def counts(numbers: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in numbers.items() if number)
