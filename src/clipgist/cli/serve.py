"""Implements the `clipgist serve` command."""

import signal
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import typer

from clipgist.cli.options import options_from
from clipgist.cli.output import say
from clipgist.settings.serve import ServeSettings

_MODELS = f"{ServeSettings.model_fields['model'].description}  [default: the built-in models]"


@options_from(ServeSettings)
def serve(
    *,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL...", help=_MODELS),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    **settings: Any,
) -> None:
    """Serve models over HTTP, with a web page, until Ctrl-C."""
    serve_settings = ServeSettings.load(model=[*(model or ()), *(more or ())] or None, **settings)
    from clipgist.serving.running import running

    with suppress(KeyboardInterrupt), running(serve_settings, partial(say, err=True)) as address:
        say(f"Serving at {address}. Open it in a browser, or: curl -F file=@clip.mp4 {address}/v1/score")
        while True:
            signal.pause()
