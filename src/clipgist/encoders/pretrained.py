"""Loads a transformers model quietly, from safetensors alone and without running code of its own."""

from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from clipgist.encoders.weights import Weights
from clipgist.errors import ClipgistError

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load(loader: Any, weights: Weights, **options: Any) -> Any:
    """Call `from_pretrained` of one of transformers' classes, and word its errors for the user."""
    try:
        return loader.from_pretrained(weights.folder(), trust_remote_code=False, **options)
    except (OSError, ValueError, KeyError, RuntimeError, ImportError, SafetensorError) as error:
        problem = str(error).strip().splitlines()[0]
        raise ClipgistError(f"{weights.model} cannot be loaded as {loader.__name__}: {problem}") from error


def load_network(loader: Any, weights: Weights, device: torch.device, dtype: torch.dtype | str) -> Any:
    """Load a network onto a device, ready for inference."""
    return load(loader, weights, dtype=dtype, use_safetensors=True).to(device).eval()
