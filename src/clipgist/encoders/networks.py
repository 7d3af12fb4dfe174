"""Loads each network once in a process, and shares it. Importing this does not import torch."""

import os
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from clipgist.encoders.gpu import gpu_problem
from clipgist.encoders.keywords.request import Route, VLMBackend
from clipgist.encoders.weights import EMBED_WEIGHTS, Weights

if TYPE_CHECKING:
    from clipgist.encoders.gaze import GazeEncoder
    from clipgist.encoders.gist import GistEncoder
    from clipgist.encoders.grids import GridEncoder
    from clipgist.encoders.image import ImageEncoder
    from clipgist.encoders.query import QueryEncoder
    from clipgist.encoders.text import TextEncoder

P = ParamSpec("P")
T = TypeVar("T")

IMAGE_ENCODER_COST = 4
"""A guess at the cost of any image encoder, as a multiple of ResNet-50's. It is that of a base-size ViT."""

# transformers cannot load two models at once.
_loading = threading.RLock()


def load_once(load: Callable[P, T]) -> Callable[P, T]:
    """Cache a loader by its positional arguments. Loads take turns, and one that failed is tried again."""
    loaded: dict[Hashable, T] = {}

    @wraps(load)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        if args not in loaded:
            with _loading:
                if args not in loaded:
                    loaded[args] = load(*args, **kwargs)
        return loaded[args]

    return cached


@load_once
def resnet() -> "GistEncoder":
    """Return the fused ImageNet ResNet-50."""
    from clipgist.encoders.gist import GistEncoder

    return GistEncoder()


@load_once
def clip_resnet(weights: Weights) -> "GridEncoder":
    """Return CLIP's fused ResNet-50."""
    from safetensors.torch import load_file

    from clipgist.encoders.grids import GridEncoder

    return GridEncoder(weights=load_file(weights.fetch()))


@load_once
def image_encoder(weights: Weights) -> "ImageEncoder":
    """Return any image encoder that timm or transformers can load."""
    from clipgist.encoders.image import ImageEncoder

    return ImageEncoder(weights)


@load_once
def gaze_encoder() -> "GazeEncoder":
    """Return the default image encoder, with the read-out that predicts gaze."""
    from clipgist.encoders.gaze import GazeEncoder

    return GazeEncoder(image_encoder(EMBED_WEIGHTS))


@load_once
def query_encoder(weights: Weights) -> "QueryEncoder":
    """Return the text side of a model of images and text. Raise UsageError if it has none."""
    from clipgist.encoders.query import QueryEncoder

    return QueryEncoder(weights)


def measure_image_encoder(weights: Weights) -> tuple[int, int]:
    """Return the side of the square that an image encoder takes, in pixels, and the length of its output.

    The encoder is loaded on the CPU and not kept, since this process may be only a job's driver.
    """
    import torch

    from clipgist.encoders.image import ImageEncoder

    with _loading:
        encoder = ImageEncoder(weights, torch.device("cpu"))
    return encoder.image_size, encoder.size


def hub_name(model: str) -> str:
    """Return the name on Hugging Face of a model that timm knows by a short one, such as `resnet18`."""
    if "/" in model or os.path.isdir(os.path.expanduser(model)):
        return model.removeprefix("hf-hub:").removeprefix("hf_hub:")
    import timm

    try:
        config = timm.get_pretrained_cfg(model)
    except RuntimeError:  # timm has the architecture, but not that tag.
        return model
    return (config.hf_hub_id if config else None) or model


@load_once
def text_encoder(weights: Weights) -> "TextEncoder":
    """Return the sentence encoder."""
    from clipgist.encoders.text import TextEncoder

    return TextEncoder(weights)


@load_once
def vlm_backend(weights: Weights, route: Route) -> VLMBackend:
    """Start or connect to a vision-language model."""
    if route.backend == "server":
        from clipgist.encoders.keywords.server import ServerBackend

        return ServerBackend(route)
    if route.backend == "vllm":
        from clipgist.encoders.keywords.engine import VllmBackend

        return VllmBackend(weights, route)
    from clipgist.encoders.keywords.in_process import TransformersBackend

    return TransformersBackend(weights)


def has_gpu() -> bool:
    """Say whether PyTorch can use a GPU in this process."""
    return not gpu_problem()


def use_threads(count: int) -> None:
    """Set how many threads PyTorch uses for the calling thread's work."""
    import torch

    torch.get_num_threads()  # A thread's first call takes on the count that any thread set last.
    torch.set_num_threads(count)
