"""Predicts where people look, with a small read-out of the layers of the default image encoder."""

from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from clipgist.encoders.image import ImageEncoder
from clipgist.encoders.weights import packaged

LAYERS = (4, 6, 8, 10, 12)
"""The transformer blocks whose outputs are read."""
SIDE = 28
"""The number of cells along each side of a map, which is two for each patch."""
_PATCHES = 14
_CHANNELS = 768
_HIDDEN = 48


class GazeReadout(nn.Module):
    """Turns N x patches x channels, from `readout_input`, into N x `SIDE` x `SIDE` log shares of gaze."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(len(LAYERS) * _CHANNELS, _HIDDEN)
        self.mix = nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=1)
        self.cells = nn.Conv2d(_HIDDEN, 4, 3, padding=1)
        self.centre = nn.Parameter(torch.ones(2))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = torch.unflatten(
            functional.gelu(self.project(tokens)).transpose(1, 2), 2, (_PATCHES, _PATCHES)
        )
        hidden = hidden + functional.gelu(self.mix(hidden))
        logits = functional.pixel_shuffle(self.cells(hidden), 2)[:, 0]
        squares = torch.linspace(-1, 1, SIDE, device=logits.device) ** 2
        logits = logits - self.centre[0] * squares[:, None] - self.centre[1] * squares
        return logits.flatten(1).log_softmax(1).view_as(logits)


def readout_input(layers: tuple[Tensor, ...]) -> Tensor:
    """Standardise each patch of the layers that are read, and join them along their channels."""
    return torch.cat([functional.layer_norm(layers[number].float(), (_CHANNELS,)) for number in LAYERS], 2)


class GazeEncoder:
    """Gives a picture's pooled vector and its predicted gaze, from one pass. Threads may share it."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self.batch_size = encoder.batch_size
        self._encoder = encoder
        self._readout = GazeReadout()
        self._readout.load_state_dict(safetensors.torch.load(packaged("gaze.safetensors").read_bytes()))
        self._readout.to(encoder.device).eval()

    def encode(
        self, images: NDArray[Any], *, cells: bool
    ) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        """Do as `ImageEncoder.encode`, with predicted gaze as the cells."""
        return self.predict(images) if cells else self._encoder.encode(images, cells=False)

    @torch.inference_mode()
    def predict(self, images: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return N x D pooled vectors, and N x `SIDE` x `SIDE` shares of gaze that add up to 1."""
        pooled, layers = self._encoder.layers(images)
        return pooled.cpu().numpy(), self._readout(readout_input(layers)).exp().cpu().numpy()
