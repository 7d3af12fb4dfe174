"""Which model is asked, in what way, and through which back end."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from clipgist.encoders.keywords.request import Backend, Route
from clipgist.encoders.variants import Keywords
from clipgist.encoders.weights import SMALL_VLM, Weights
from clipgist.errors import UsageError
from clipgist.settings.keywords import LLAVA, URL, KeywordSettings, RouteSettings

_VLLM_CLIPS_AT_ONCE = 32


def plan_keywords(
    settings: KeywordSettings, has_gpus: Callable[[], bool], pin: Callable[[str], Weights], *, paper: bool
) -> tuple[Keywords, Route]:
    """The variant of frames that the settings mean."""
    backend = _backend(settings, has_gpus)
    model = settings.keywords_model
    takes_video = True
    if backend == "server":
        route, model, takes_video = _find(settings, model)
    else:
        route, model = (
            _route(settings, backend),
            model or (LLAVA if paper or backend == "vllm" else SMALL_VLM.model),
        )
    if paper and not _is_llava(model):
        raise UsageError(f"--preset paper takes its keywords from Llava-OneVision, not from {model}")
    if paper and backend == "transformers" and not (settings.keywords_backend or has_gpus()):
        raise UsageError(
            "--preset paper takes its keywords from Llava-OneVision 7B, and there is no GPU for it. Give "
            "--keywords-url, or --keywords-backend transformers to run it on the CPU, in 32 GB of memory"
        )
    held: Literal["list", "json"] = "list" if backend == "transformers" else "json"
    variant = Keywords(
        *(Weights(model, None) if backend == "server" else pin(model)),
        prompts=settings.prompts,
        source="frames",
        frames=settings.keywords_frames,
        layout="video" if takes_video and _is_llava(model) else "images",
        decoding="free" if settings.free_text else held,
        max_tokens=settings.keywords_tokens or (128 if settings.free_text else 64),
    )
    return variant, route


def is_routed(settings: RouteSettings) -> bool:
    """Whether the user has said who is to be asked."""
    return bool(settings.keywords_backend or _url(settings))


def of_average(variant: Keywords) -> Keywords:
    return replace(variant, source="average", frames=1, layout="images")


def route_for(variant: Keywords, settings: RouteSettings, has_gpus: Callable[[], bool]) -> Route:
    """A way to get more keywords of a variant that a model learnt from."""
    backend = "transformers" if variant.decoding == "list" else _backend(settings, has_gpus)
    if backend == "server":
        return _find(settings, variant.model)[0]
    if backend == "transformers" and variant.decoding == "json":
        raise UsageError(
            f"the model learnt from keywords that vLLM or a server gave, and there is no GPU for vLLM here. "
            f"Set {URL} to a server that has {variant.model}"
        )
    return _route(settings, backend)


def _is_llava(model: str) -> bool:
    return "onevision" in model.lower()


def _url(settings: RouteSettings) -> str | None:
    return settings.keywords_url or RouteSettings.load(keywords_url=os.environ.get(URL) or None).keywords_url


def _backend(settings: RouteSettings, has_gpus: Callable[[], bool]) -> Backend:
    return settings.keywords_backend or (
        "server" if _url(settings) else "vllm" if has_gpus() else "transformers"
    )


def _route(settings: RouteSettings, backend: Backend) -> Route:
    return Route(backend, concurrency=_VLLM_CLIPS_AT_ONCE if backend == "vllm" else 1)


def _find(settings: RouteSettings, model: str | None) -> tuple[Route, str, bool]:
    """The route, the model behind it, and whether the server takes a video as vLLM does."""
    from clipgist.encoders.keywords.server import Server

    route = Route("server", _url(settings), None, settings.keywords_concurrency, settings.keywords_timeout)
    served = Server(route).find(model)
    return replace(route, served_as=served.name), served.model, served.is_vllm
