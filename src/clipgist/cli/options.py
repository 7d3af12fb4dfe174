"""A command's options, made from its settings so that each is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from clipgist.settings import flag


def options_from(settings: type[BaseModel]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Stand a model's fields in for a command's `**settings`. One that is not given arrives as None."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        made = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_annotation(name, field)
            )
            for name, field in settings.model_fields.items()
        ]
        command.__signature__ = inspect.Signature([*made, *own])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in [*made, *own]}
        return command

    return decorate


def _annotation(name: str, field: FieldInfo) -> Any:
    text = field.description or ""
    if name == "sources":
        return Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help=text, show_default=False)]
    if field.annotation is bool:
        return Annotated[bool | None, typer.Option(help=text, show_default=False)]
    if not field.is_required() and field.default is not None:
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        text += f"  [default: {default}]"
    metavar = "NUMBER" if field.annotation in (int, float) else "TEXT"
    return Annotated[str | None, typer.Option(flag(name), metavar=metavar, help=text, show_default=False)]
