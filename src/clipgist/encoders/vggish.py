"""VGGish's 128 values for each 0.96 s, before AudioSet's PCA and rounding, averaged over a clip."""

import hashlib
import io
import pickle
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from clipgist import storage
from clipgist.encoders.convolution import Convolution
from clipgist.encoders.device import best_device
from clipgist.encoders.log_mel import patches
from clipgist.encoders.variants import VGGISH, Audio
from clipgist.errors import ClipgistError, UsageError

RELEASE = f"https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-{VGGISH.revision}.pth"
_SIZE, _MAX_BYTES, _PATCHES_AT_ONCE = 128, 1 << 30, 64
# The layers' numbers in the released file. Each group ends in a max pool.
_CONVOLUTIONS, _DENSE = ((0,), (3,), (6, 8), (11, 13)), (0, 2, 4)
_LAYERS = [*(f"features.{n}" for group in _CONVOLUTIONS for n in group), *(f"embeddings.{n}" for n in _DENSE)]

Tensors = Mapping[str, torch.Tensor]


class Vggish:
    def __init__(self, variant: Audio) -> None:
        self._device = best_device()
        weights = {name: values.to(self._device).float() for name, values in weights_of(variant).items()}

        def layer(name: str) -> tuple[torch.Tensor, torch.Tensor]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        self._groups = [[Convolution(*layer(f"features.{n}"), 1) for n in group] for group in _CONVOLUTIONS]
        self._dense = [layer(f"embeddings.{n}") for n in _DENSE]

    @torch.inference_mode()
    def __call__(self, sounds: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
        clips = [patches(sound) for sound in sounds]
        batches = torch.split(torch.from_numpy(np.concatenate(clips))[:, None], _PATCHES_AT_ONCE)
        values = torch.cat([self._forward(batch.to(self._device)) for batch in batches])
        return torch.stack([own.mean(0) for own in torch.split(values, list(map(len, clips)))]).cpu().numpy()

    def _forward(self, x: torch.Tensor) -> torch.Tensor:
        for group in self._groups:
            for convolution in group:
                x = convolution(x)
            x = functional.max_pool2d(x, 2)
        x = x.permute(0, 2, 3, 1).flatten(1)  # The weights come from TensorFlow, where channels are last.
        for weight, bias in self._dense:
            x = functional.linear(x, weight, bias).relu_()
        return x


def vggish_variant(file: str | None) -> Audio:
    """The released file is one variant, whether it is downloaded or given."""
    return Audio(VGGISH.model, _read(file)[1] if file else VGGISH.revision, _SIZE, file)


def weights_of(variant: Audio) -> Tensors:
    if variant.file and (variant.weights != VGGISH or storage.stat(variant.file)):
        weights, revision = _read(variant.file)
        if revision != variant.revision:
            raise ClipgistError(f"{variant.file} has changed since the features were made")
        return weights
    try:
        return torch.hub.load_state_dict_from_url(
            RELEASE, map_location="cpu", progress=False, check_hash=True, weights_only=True
        )
    except (OSError, RuntimeError) as error:
        raise ClipgistError(
            f"cannot download VGGish's weights from {RELEASE}: {error}\nGive that file as --audio-model, "
            "or name an encoder on Hugging Face, as in --audio-model openai/whisper-tiny"
        ) from error


def _read(file: str) -> tuple[Tensors, str]:
    data = storage.read_given(file, _MAX_BYTES)
    try:
        weights = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        kept = {
            f"{layer}.{part}": weights[f"{layer}.{part}"] for layer in _LAYERS for part in ("weight", "bias")
        }
        if len(kept[f"{_LAYERS[-1]}.bias"]) != _SIZE:
            raise ValueError(f"it does not give {_SIZE} values")
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{file} does not hold VGGish's weights as {RELEASE} does") from error
    return kept, hashlib.sha256(data).hexdigest()[:8]
