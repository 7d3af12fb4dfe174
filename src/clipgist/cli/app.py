"""The `clipgist` command."""

from collections.abc import Callable

import typer

from clipgist.cli.demo import demo
from clipgist.cli.extract import extract
from clipgist.cli.output import reporting_errors
from clipgist.cli.status import status

app = typer.Typer(
    help="Turn videos into clip features, at any scale.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_COMMANDS: list[Callable[..., None]] = [demo, extract, status]
for command in _COMMANDS:
    app.command()(reporting_errors(command))
