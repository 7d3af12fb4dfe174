"""Defines the base class and field types of all settings, with config files, presets and error messages."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from clipgist.errors import UsageError
from clipgist.in_memory import MemoryFile, Table, as_file, is_table
from clipgist.messages import strerror

PathLike = str | os.PathLike[str]
TableLike = PathLike | Table

ARGUMENTS = {"sources": "SOURCE", "links": "URL", "store": "STORE", "fixations": "FIXATIONS"}
"""The settings that are given on the command line by position."""


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def one_or_many(value: Any) -> Any:
    """Return one path, or a list or tuple of them, as a list of strings. Anything else is left as it is."""
    items = [value] if isinstance(value, str | os.PathLike) else value
    return list(map(_text, items)) if isinstance(items, list | tuple) else items


def table_locations(value: Any, role: str) -> Any:
    """Do as `one_or_many`, and turn each table in memory into a `MemoryFile` that is named after `role`."""
    if is_table(value):
        return [as_file(value, role)]
    items = one_or_many(value)
    if not isinstance(items, list):
        return items
    return [as_file(item, f"{role}[{n}]") if is_table(item) else item for n, item in enumerate(items)]


def _table_or_path(value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if isinstance(value, MemoryFile):
        return value  # Validation would make a plain string of it.
    return as_file(value, str(info.field_name)) if is_table(value) else validate(value)


def _tables_or_paths(value: Any, info: ValidationInfo) -> Any:
    return table_locations(value, str(info.field_name))


def words(value: Any) -> list[str]:
    """Return the distinct lower-case words of a list, or of text separated by commas, in order."""
    items = value if isinstance(value, list | tuple | range) else str(value).split(",")
    cleaned = (str(item).strip().lower() for item in items)
    return list(dict.fromkeys(word for word in cleaned if word))


Location = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(one_or_many)]
TableLocation = Annotated[Location, WrapValidator(_table_or_path)]
"""The location of a table, for which Python callers may give a DataFrame or an Arrow table."""
TableLocations = Annotated[tuple[TableLocation, ...], BeforeValidator(_tables_or_paths)]
Words = Annotated[tuple[str, ...], BeforeValidator(words)]
REPEATED = "may be given several times"
"""Marks, in `Annotated`, an option that collects its values."""
FORCE_HELP = "Replace what is at the output even if clipgist did not write it as that kind of output."
Force = Annotated[bool, Field(description=FORCE_HELP, exclude=True)]
"""The `--force` setting. It does not affect a result, so it is not recorded with one."""
Preset = Annotated[
    Literal["paper"] | None, Field(description="'paper' uses the paper's settings as the defaults.")
]


class Settings(BaseModel):
    """Is the base of a command's settings. Each field is also a command-line option and a TOML key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    PAPER: ClassVar[dict[str, Any]] = {}
    """The defaults under `--preset paper`."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.PAPER | values if values.get("preset") == "paper" else values

    @classmethod
    def load(cls, config: PathLike | None = None, **given: Any) -> Self:
        """Return the settings of a TOML file, if any, overridden by the given values that are not None.

        Raises:
            UsageError: A setting is missing, unknown or invalid. The message names its option.
        """
        given = {name: value for name, value in given.items() if value is not None}
        from_file = read_config(config) if config else {}
        try:
            return cls(**from_file | given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else ""
            prefix = f"{config}: " if name in from_file and name not in given else ""
            message = cls._explain(name, problem["type"], problem["msg"], problem["input"])
            raise UsageError(prefix + message) from error

    @classmethod
    def _explain(cls, name: str, kind: str, message: str, value: object) -> str:
        if kind == "extra_forbidden":
            return f"{name!r} is not a setting; the settings are {', '.join(cls.model_fields)}"
        if kind == "missing":
            return f"{flag(name)} is needed. {cls.model_fields[name].description}"
        if kind == "value_error":
            return (f"{flag(name)}: " if name else "") + message.removeprefix("Value error, ")
        shown = "a table" if is_table(value) else repr(value)
        return f"{flag(name)}: {message}, not {shown}"


def flag(name: str) -> str:
    """Return a setting's spelling on the command line, such as `--clip-seconds` or `STORE`."""
    return ARGUMENTS.get(name) or "--" + name.replace("_", "-")


def read_config(path: PathLike) -> dict[str, Any]:
    """Read a TOML file of settings, with `_` in place of `-` in its keys. Raise UsageError if that fails."""
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {strerror(error)}") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    return {name.replace("-", "_"): value for name, value in values.items()}
