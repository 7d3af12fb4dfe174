"""What every command prints alike: errors, exit statuses and aligned facts."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ParamSpec

import typer

from clipgist.errors import ClipgistError, UsageError

if TYPE_CHECKING:
    from clipgist.store.status import Problem

P = ParamSpec("P")

_PROBLEMS_SHOWN = 20


def say(text: str, *, err: bool = False) -> None:
    """Print text that may hold a file's name, which must not be able to drive the terminal."""
    typer.echo(
        re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text),
        err=err,
    )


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
        say(f"{name:<9}{value}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        say(f"{problem.status:<9}{problem.source}: {problem.reason}")
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"{'':<9}and {len(problems) - _PROBLEMS_SHOWN:,} more: `clipgist status --json` lists them all")


def counts(numbers: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in numbers.items() if number)
