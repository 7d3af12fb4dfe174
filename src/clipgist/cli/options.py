"""Builds a command's Typer options from its pydantic settings, so that each is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo

from clipgist.settings.base import ARGUMENTS, FORCE_HELP, REPEATED, Settings, flag

StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A folder, or an s3:// or gs:// prefix.")]
ModelOption = Annotated[
    str,
    typer.Option(
        "--model", metavar="MODEL", help="A folder that `clipgist train` wrote, or builtin:memorability."
    ),
]
TargetOption = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help="The target to measure against, such as lift or heat. By default, the one that suits the model.",
    ),
]
QueryOption = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help="What to look for, as in 'a goal'. By default, the title in a video's .info.json.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing left out.")]
ForceOption = Annotated[bool, typer.Option("--force", help=FORCE_HELP)]

_CONFIG = Annotated[str | None, typer.Option(metavar="FILE", help="A TOML file of these settings.")]


def options_from(settings: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces a command's `**settings` with an option for each field.

    It also adds `--config`. An option that the user does not give arrives as None.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        declared = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        fields = sorted(settings.model_fields.items(), key=lambda item: not item[1].is_required())
        annotations = {name: _annotation(name, field) for name, field in fields} | {"config": _CONFIG}
        generated = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
            if name not in [parameter.name for parameter in declared]
        ]
        command.__signature__ = inspect.Signature([*declared, *generated])  # type: ignore[attr-defined]
        command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in [*declared, *generated]
        }
        return command

    return decorate


def _annotation(name: str, field: FieldInfo) -> Any:
    text = field.description or ""
    if name in ARGUMENTS:
        many = get_origin(field.annotation) is tuple
        metavar = f"{flag(name)}..." if many else flag(name)
        argument = typer.Argument(metavar=metavar, help=text, show_default=False)
        return Annotated[list[str] | None, argument] if many else Annotated[str | None, argument]
    if field.annotation is bool:
        return Annotated[bool | None, typer.Option(help=text, show_default=False)]
    if REPEATED in field.metadata:
        option = typer.Option(flag(name), metavar="TEXT", help=f"{text}  [{REPEATED}]", show_default=False)
        return Annotated[list[str] | None, option]
    if not field.is_required() and field.default not in (None, ()):
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        text += f"  [default: {default}]"
    metavar = "NUMBER" if field.annotation in (int, float, int | None, float | None) else "TEXT"
    return Annotated[str | None, typer.Option(flag(name), metavar=metavar, help=text, show_default=False)]
