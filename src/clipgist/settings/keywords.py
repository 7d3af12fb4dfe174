"""Declares the settings of the keywords pathway."""

import argparse
import os
import shlex
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from clipgist.errors import UsageError
from clipgist.settings.base import Location, Settings, flag, one_or_many

URL = "CLIPGIST_KEYWORDS_URL"
KEY = "CLIPGIST_KEYWORDS_KEY"
BACKEND = "CLIPGIST_KEYWORDS_BACKEND"
VLLM_OPTIONS = "CLIPGIST_VLLM_OPTIONS"
LLAVA = "llava-hf/llava-onevision-qwen2-7b-ov-hf"
PAPER_PROMPTS = (
    "Please just give me five keywords about this video clip.",
    "Please just give me five keywords of describing the physical space.",
)
MAX_FRAMES = 32  # vLLM drops any more without a word.

Prompt = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def _address(url: str) -> str:
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must be an address such as http://127.0.0.1:8001/v1")
    return url


# clipgist chooses the model and the socket, and must see every option to size the engine.
_RESERVED = ("model", "served-model-name", "host", "port", "uds", "api-key", "config")


def read_vllm_options(options: Sequence[str]) -> argparse.Namespace:
    """Reads those of vLLM's options that bear on an engine's size. It takes underscores for dashes."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)

    def add(name: str, *short: str, **how: Any) -> None:
        parser.add_argument(f"--{name}", f"--{name.replace('-', '_')}", *short, **how)

    for kind in ("tensor", "pipeline", "data"):
        add(f"{kind}-parallel-size", f"-{kind[0]}p", type=int, default=1)
    add("gpu-memory-utilization", type=float)
    add("cpu-offload-gb", type=float, default=0)
    add("kv-cache-dtype", default="auto")
    add("quantization", "-q")
    try:
        return parser.parse_known_args(options)[0]
    except argparse.ArgumentError as error:
        raise ValueError(error.message) from error


def gpus_per_engine(options: Sequence[str]) -> int:
    """Counts the GPUs that one engine with these options of vLLM's takes."""
    given = read_vllm_options(options)
    return max(int(given.tensor_parallel_size * given.pipeline_parallel_size * given.data_parallel_size), 1)


def _split(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _vllm_options(options: tuple[str, ...]) -> tuple[str, ...]:
    if options and not options[0].startswith("-"):
        raise ValueError(
            f"give options as `vllm serve` takes them, as in '--enforce-eager', not {options[0]!r}"
        )
    names = {one[2:].partition("=")[0].replace("_", "-") for one in options if one.startswith("--")}
    if reserved := sorted(names.intersection(_RESERVED)):
        raise ValueError(
            f"--{reserved[0]} cannot be passed on. Choose the model with --keywords-model, "
            "or run `vllm serve` yourself and give --keywords-url"
        )
    read_vllm_options(options)
    return options


class RouteSettings(Settings):
    """Says where the vision-language model runs. None of this is stored."""

    keywords_backend: Literal["vllm", "transformers"] | None = Field(
        None,
        description="Where the keywords model runs: vllm, which is the default if there are GPUs, or "
        f"transformers. You can also set {BACKEND}.",
    )
    keywords_url: Annotated[str, AfterValidator(_address)] | None = Field(
        None,
        description="Get keywords from the vLLM or other OpenAI-compatible server at this address. "
        f"You can also set {URL}.",
    )
    vllm_options: Annotated[tuple[str, ...], BeforeValidator(_split), AfterValidator(_vllm_options)] = Field(
        (),
        description="Options of `vllm serve`, in quotes, as in '--enforce-eager --tensor-parallel-size 2'. "
        f"You can also set {VLLM_OPTIONS}.",
    )
    keywords_concurrency: int | None = Field(
        None,
        ge=1,
        le=512,
        description="How many clips to send for keywords at once. By default 16 for a server, 32 for vLLM "
        "on a GPU, and 4 for vLLM on a CPU.",
    )
    keywords_timeout: float = Field(
        300, gt=0, le=86400, description="Seconds to wait for one answer from vLLM or a server."
    )

    @model_validator(mode="after")
    def _one_back_end(self) -> Self:
        if self.keywords_backend and self.keywords_url:
            raise ValueError("give --keywords-backend or --keywords-url, not both")
        if self.vllm_options and (self.keywords_url or self.keywords_backend == "transformers"):
            raise ValueError(
                "--vllm-options is for the vLLM that clipgist starts, and another back end was chosen"
            )
        return self

    def with_environment(self) -> Self:
        """Fills in from the environment what was not given. An option beats any variable."""
        backend = self.keywords_backend or ("vllm" if self.vllm_options else None)
        if backend or self.keywords_url:
            chosen = {"keywords_backend": backend}
        elif os.environ.get(URL):
            chosen = {"keywords_url": _from_environment("keywords_url", URL)}
        else:
            chosen = {"keywords_backend": _from_environment("keywords_backend", BACKEND)}
        options = self.vllm_options or _from_environment("vllm_options", VLLM_OPTIONS)
        return self.model_copy(update=chosen | {"vllm_options": options})


def _from_environment(setting: str, variable: str) -> Any:
    given: dict[str, Any] = {setting: os.environ.get(variable) or None}
    try:
        return getattr(RouteSettings.load(**given), setting)
    except UsageError as error:
        raise UsageError(str(error).replace(flag(setting), variable, 1)) from error


class KeywordSettings(RouteSettings):
    """Says which vision-language model is asked what, besides where it runs."""

    keywords_model: Location | None = Field(
        None,
        description="The model that writes keywords: its name on Hugging Face or on the server, or its "
        "folder. By default Llava-OneVision on vLLM, and SmolVLM2 on transformers.",
    )
    prompts: Annotated[
        tuple[Prompt, ...], BeforeValidator(one_or_many), AfterValidator(lambda p: tuple(sorted(set(p))))
    ] = Field(
        PAPER_PROMPTS,
        min_length=1,
        max_length=16,
        description="The prompts that ask for keywords. By default, the paper's two.",
    )
    keywords_frames: int = Field(
        16,
        ge=1,
        le=MAX_FRAMES,
        description="How many evenly spaced frames of a clip the keywords model sees.",
    )
    free_text: bool = Field(
        False, description="Do not constrain the keywords model's answer, and pick the keywords out of it."
    )
    keywords_tokens: int | None = Field(
        None,
        ge=16,
        le=1024,
        description="The keywords model's longest answer, in tokens. By default 64, or 128 with --free-text.",
    )
