"""Assembles the `clipgist` command from its subcommands."""

import atexit
import gc
from collections.abc import Callable
from typing import Annotated

import typer

from clipgist.cli.attention import attention
from clipgist.cli.compare import compare
from clipgist.cli.demo import demo
from clipgist.cli.duplicates import duplicates
from clipgist.cli.extract import extract
from clipgist.cli.fetch import fetch
from clipgist.cli.gaze import gaze
from clipgist.cli.grid import grid
from clipgist.cli.highlights import highlights
from clipgist.cli.importing import import_
from clipgist.cli.labels import labels
from clipgist.cli.moments import moments
from clipgist.cli.output import reporting_errors, say
from clipgist.cli.predict import predict
from clipgist.cli.remove import remove
from clipgist.cli.sample import sample
from clipgist.cli.score import score
from clipgist.cli.search import search
from clipgist.cli.serve import serve
from clipgist.cli.status import status
from clipgist.cli.study import study
from clipgist.cli.train import train

app = typer.Typer(
    help="Tell which moments of a video people replay, and where a model looks to decide.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        say(f"clipgist {version('clipgist')}")
        raise typer.Exit


@app.callback()
def _begin(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # The garbage collector would rescan the objects that torch and SciPy build on import, repeatedly and at
    # exit. That takes a fifth of a short run.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


_COMMANDS: list[Callable[..., None]] = [
    demo,
    sample,
    fetch,
    extract,
    status,
    search,
    labels,
    import_,
    remove,
    duplicates,
    moments,
    study,
    train,
    grid,
    predict,
    compare,
    score,
    highlights,
    attention,
    gaze,
    serve,
]
for command in _COMMANDS:
    # `fetch` passes the options that it does not know on to yt-dlp.
    context_settings = {"ignore_unknown_options": command is fetch}
    app.command(command.__name__.rstrip("_"), context_settings=context_settings)(reporting_errors(command))
