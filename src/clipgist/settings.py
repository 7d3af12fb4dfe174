"""Every setting, declared once for the command line, config files and the Python API."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from clipgist.errors import UsageError, cause

# Every clip that is open at one moment holds full-size sums.
MAX_OVERLAP = 100


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _words(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple | range) else str(value).split(",")
    return list(dict.fromkeys(word for item in items if (word := str(item).strip().lower())))


def _windows(value: Any) -> list[str]:
    words = _words(value)
    for word in words:
        if word != "full" and not (word.isdecimal() and int(word) > 0):
            raise ValueError(f"{word!r} is not a window; use frame counts or 'full', as in 1,10,full")
    counts = sorted({int(word) for word in words if word != "full"})
    return [*map(str, counts), *(["full"] if "full" in words else [])]


Location = Annotated[str, BeforeValidator(_text), Field(min_length=1)]


class ExtractSettings(BaseModel):
    """What `extract` reads, computes and writes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sources: Annotated[tuple[Location, ...], BeforeValidator(_one_or_many)] = Field(
        min_length=1, description="Files, folders, globs, s3:// or gs:// prefixes, CSV or Parquet manifests."
    )
    out: Location = Field(description="The store to make or add to: a folder, or an s3:// or gs:// prefix.")
    features: Annotated[tuple[Literal["gist"], ...], BeforeValidator(_words)] = Field(
        ("gist",), min_length=1, description="What to compute. gist is ResNet-50 on averaged frames."
    )
    windows: Annotated[tuple[str, ...], BeforeValidator(_windows)] = Field(
        ("full",), min_length=1, description="Frames to average in each clip, as in 1,10,full."
    )
    clip_seconds: float = Field(10, ge=0.1, le=3600, description="The length of a clip.")
    stride_seconds: float = Field(5, ge=0.1, le=86400, description="The time between the starts of clips.")
    trim_seconds: float = Field(0, ge=0, le=86400, description="Leave out this much at each end of a video.")
    blacklist: Location | None = Field(
        None, description="A table of video_id, start_s, end_s. Clips that touch a span are left out."
    )
    save_images: bool = Field(False, description="Also write each average as a full-size PNG.")
    max_failures: int = Field(0, ge=0, description="Succeed with up to this many failed or partial files.")
    stall_seconds: float = Field(
        60, ge=1, le=86400, description="Give up on a file when its decoder makes no progress for this long."
    )
    address: str | None = Field(
        None, description="The Ray cluster to join. Without this or RAY_ADDRESS, a private Ray is started."
    )

    @model_validator(mode="after")
    def _limit_overlap(self) -> Self:
        if self.clip_seconds > MAX_OVERLAP * self.stride_seconds:
            raise ValueError(f"--clip-seconds may be at most {MAX_OVERLAP} times --stride-seconds")
        return self

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **given: Any) -> Self:
        """The settings of a TOML file, if any, overridden by those given values that are not None."""
        given = {name: value for name, value in given.items() if value is not None}
        from_file = _read_config(Path(config)) if config else {}
        try:
            return cls(**from_file | given)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                name = str(problem["loc"][0]) if problem["loc"] else ""
                where = f"{config}: " if name in from_file and name not in given else ""
                problems.append(where + cls._explain(name, problem["type"], problem["msg"], problem["input"]))
            raise UsageError(problems[0]) from error

    @classmethod
    def _explain(cls, name: str, kind: str, message: str, value: object) -> str:
        if kind == "extra_forbidden":
            return f"{name!r} is not a setting; the settings are {', '.join(cls.model_fields)}"
        if kind == "missing":
            return f"{flag(name)} is needed. {cls.model_fields[name].description}"
        if kind == "value_error":
            return (f"{flag(name)}: " if name else "") + message.removeprefix("Value error, ")
        return f"{flag(name)}: {message}, not {value!r}"


def flag(name: str) -> str:
    """How a setting is spelt on the command line."""
    return "SOURCE" if name == "sources" else "--" + name.replace("_", "-")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {cause(error)}") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    return {name.replace("-", "_"): value for name, value in values.items()}
