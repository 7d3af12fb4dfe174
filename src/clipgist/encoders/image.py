"""Wraps any image encoder of timm or transformers, loaded from safetensors alone and without remote code."""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from clipgist.encoders.device import best_device
from clipgist.encoders.siglip import SiglipImages
from clipgist.encoders.weights import Weights, images_at_once
from clipgist.errors import ClipgistError, UsageError

T = TypeVar("T")

# For an encoder that takes any size and cuts it into a fixed number of patches.
_FREE_SIDE = 256
# What a network or its processor raises when it is given something that it was not made for.
_MISFITS = (RuntimeError, ValueError, TypeError, AttributeError, LookupError, AssertionError)


class _Backbone(Protocol):
    """Hides the differences between the libraries."""

    input_size: tuple[int, int]
    """The height and width that it takes."""

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Take N x 3 x H x W values from 0 to 1. Return N x D pooled vectors, and the last layer."""

    def pool_each_cell(self, hidden: Tensor) -> Tensor:
        """Return N x rows x columns x D: what pooling would give for each cell of the last layer alone."""


class ImageEncoder:
    """Encodes whole pictures in the size and normalisation that the encoder asks for. Threads may share it.

    Attributes:
        device: Where it runs.
        image_size: The side, in pixels, of the square pictures to give it.
        size: The length of its pooled output.
    """

    def __init__(self, weights: Weights, device: torch.device | None = None) -> None:
        self.device = device or best_device()
        self.batch_size = images_at_once(on_gpu=self.device.type == "cuda")
        try:
            self._backbone = _load_backbone(weights, self.device)
            self.size, self._has_grid = self._measure()
        except _MISFITS as error:
            problem = str(error).strip().partition("\n")[0]
            raise UsageError(f"{weights.model} cannot be used as an image encoder: {problem}") from error
        self.image_size = max(self._backbone.input_size)

    @torch.inference_mode()
    def encode(
        self, images: NDArray[Any], *, cells: bool
    ) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        """Encode N x H x W x 3 RGB images, given as bytes or as floats from 0 to 1.

        Returns:
            N x `size` pooled vectors. Then, if `cells` is set and the encoder has a grid, N x rows x
            columns x `size` vectors, shifted so that their mean is the pooled vector.
        """
        wants_grid = cells and self._has_grid
        pooled, grid = self._run(lambda pixels: self._encode(pixels, wants_grid), images)
        return pooled.cpu().numpy(), None if grid is None else grid.cpu().numpy()

    @torch.inference_mode()
    def layers(self, images: NDArray[Any]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the pooled vectors, and N x tokens x channels from the embeddings and from each block.

        They stay on `device`. Only SigLIP has them.
        """
        assert isinstance(self._backbone, SiglipImages)
        return self._run(self._backbone.layers, images)

    def _run(self, forward: Callable[[Tensor], tuple[Tensor, T]], images: NDArray[Any]) -> tuple[Tensor, T]:
        pixels = torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2).float()
        if images.dtype == np.uint8:
            pixels /= 255
        if pixels.shape[2:] != self._backbone.input_size:
            pixels = functional.interpolate(
                pixels, self._backbone.input_size, mode="bilinear", antialias=True
            )
        with torch.autocast("cuda", torch.float16, enabled=pixels.is_cuda):
            outputs = forward(pixels)
        if pixels.is_cuda and not outputs[0].isfinite().all():  # Some networks overflow in float16.
            outputs = forward(pixels)
        return outputs

    def _encode(self, pixels: Tensor, wants_grid: bool) -> tuple[Tensor, Tensor | None]:
        pooled, hidden = self._backbone.forward(pixels)
        pooled = pooled.float()
        if not wants_grid:
            return pooled, None
        grid = self._backbone.pool_each_cell(hidden).float()
        # The shift is zero for an encoder that pools by averaging.
        return pooled, grid + (pooled[:, None, None] - grid.mean((1, 2), keepdim=True))

    @torch.inference_mode()
    def _measure(self) -> tuple[int, bool]:
        """Return the length of the pooled output, and whether each cell of a grid has such a vector."""
        if isinstance(self._backbone, SiglipImages):  # Only an unknown network needs a trial.
            return self._backbone.size, True
        pooled, hidden = self._backbone.forward(_test_image(self._backbone.input_size, self.device))
        size = pooled.shape[1]
        try:
            grid = self._backbone.pool_each_cell(hidden)
        except _MISFITS:
            return size, False
        return size, grid.shape[-1] == size and grid.shape[1] > 1


def _load_backbone(weights: Weights, device: torch.device) -> _Backbone:
    if "architecture" in weights.config():
        return _TimmBackbone(weights, device)
    return SiglipImages.load(weights, device) or _TransformersBackbone(weights, device)


class _TimmBackbone:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        import timm

        folder = weights.folder()
        # timm would otherwise fall back on a pickle in the same folder.
        if not os.path.exists(os.path.join(folder, "model.safetensors")):
            raise ClipgistError(f"{weights.model} has no model.safetensors, and pickles are never loaded")
        self._network: Any = timm.create_model(f"local-dir:{folder}", pretrained=True).to(device).eval()
        config: Any = self._network.pretrained_cfg
        self.input_size: tuple[int, int] = tuple(config["input_size"][1:])
        self._mean = torch.tensor(config["mean"], device=device)[:, None, None]
        self._std = torch.tensor(config["std"], device=device)[:, None, None]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self._network.forward_features((images - self._mean) / self._std)
        return self._network.forward_head(hidden, pre_logits=True).flatten(1), hidden

    def pool_each_cell(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 3:
            grid = _patch_grid(hidden, self.input_size)
            # The cell also stands in for the class token and any registers.
            alone = grid.flatten(0, 2)[:, None].expand(
                -1, getattr(self._network, "num_prefix_tokens", 0) + 1, -1
            )
        elif getattr(self._network, "output_fmt", "NCHW") == "NHWC":
            grid = hidden
            alone = grid.flatten(0, 2)[:, None, None]
        else:
            grid = hidden.permute(0, 2, 3, 1)
            alone = grid.flatten(0, 2)[:, :, None, None]
        pooled: Tensor = self._network.forward_head(alone, pre_logits=True)
        return pooled.reshape(*grid.shape[:3], -1)


class _TransformersBackbone:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        from transformers import AutoImageProcessor

        from clipgist.encoders.pretrained import load

        network, self._has_pooler = _load_vision_model(weights)
        self._tower = getattr(network, "vision_model", network).to(device).eval()
        self._projection = getattr(network, "visual_projection", torch.nn.Identity()).to(device)
        self._processor = load(AutoImageProcessor, weights)
        square = np.zeros((_FREE_SIDE, _FREE_SIDE, 3), np.uint8)
        shape = self._processor(square, return_tensors="pt")["pixel_values"].shape
        self._takes_pictures = len(shape) == 4
        self.input_size: tuple[int, int] = tuple(shape[2:]) if self._takes_pictures else square.shape[:2]
        self._pooling = self._find_pooling(_test_image(self.input_size, device))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pooled, hidden = self._run_tower(images)
        return self._projection(pooled), hidden

    def pool_each_cell(self, hidden: Tensor) -> Tensor:
        if self._pooling is None:
            raise ValueError("its pooling is not known")
        grid = hidden.permute(0, 2, 3, 1) if hidden.ndim == 4 else _patch_grid(hidden, self.input_size)
        pooled: Tensor = self._projection(self._pooling(grid.flatten(0, 2)[:, None]))
        return pooled.reshape(*grid.shape[:3], -1)

    def _inputs(self, images: Tensor) -> Any:
        as_they_are = {"do_resize": False, "do_center_crop": False} if self._takes_pictures else {}
        return self._processor(255 * images, return_tensors="pt", **as_they_are).to(images.device)

    def _run_tower(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self._tower(**self._inputs(images))
        hidden = outputs.last_hidden_state
        pooled = getattr(outputs, "pooler_output", None) if self._has_pooler else None
        if pooled is None:
            has_class_token = any(name.endswith("cls_token") for name, _ in self._tower.named_parameters())
            tokens = _as_tokens(hidden)
            pooled = tokens[:, 0] if has_class_token else tokens.mean(1)
        return pooled.flatten(1), hidden

    @torch.inference_mode()
    def _find_pooling(self, image: Tensor) -> Callable[[Tensor], Tensor] | None:
        """Find the step from N x T x C tokens to the pooled output, by trying those that models use."""
        pooled, hidden = self._run_tower(image)
        if not torch.allclose(hidden, self._run_tower(image)[1], atol=1e-3):
            raise ValueError("it gives other features for the same picture each time")
        for pooling in self._usual_poolings():
            try:
                if torch.allclose(pooling(_as_tokens(hidden)), pooled, atol=1e-3):
                    return pooling
            except _MISFITS:
                continue
        return None

    def _usual_poolings(self) -> Iterator[Callable[[Tensor], Tensor]]:
        tower = self._tower
        yield lambda tokens: tokens[:, 0]
        yield lambda tokens: tokens.mean(1)
        yield lambda tokens: tower.head(tokens)
        yield lambda tokens: tower.post_layernorm(tokens[:, 0])
        yield lambda tokens: tower.layernorm(tokens.mean(1))
        yield lambda tokens: tower.pooler(tokens)


def _load_vision_model(weights: Weights) -> tuple[Any, bool]:
    """Load as little of a model as encodes pictures. Also say whether its pooler has trained weights."""
    import transformers

    from clipgist.encoders.pretrained import load

    config = load(transformers.AutoConfig, weights)
    saved_as = (config.architectures or [""])[0]
    loader = transformers.AutoModel
    # A projection, as in CLIP, is outside the vision tower, so that takes the model that it was saved in.
    if saved_as.endswith("VisionModelWithProjection"):
        loader = getattr(transformers, saved_as)
    elif hasattr(config, "vision_config") and (
        saved_as.endswith("ForImageClassification") or not hasattr(config, "projection_dim")
    ):
        config = config.vision_config
    network, report = load(
        loader, weights, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True
    )
    # transformers fills missing weights with random ones. A classifier's file often has no pooler.
    missing = [name for name in report["missing_keys"] if not name.endswith("mask_token")]
    if untrained := sorted(name for name in missing if not name.startswith("pooler.")):
        raise ValueError(f"its file has no weights for {untrained[0]}")
    return network, not missing


def _test_image(size: tuple[int, int], device: torch.device) -> Tensor:
    return torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device)


def _as_tokens(hidden: Tensor) -> Tensor:
    """Return a last layer as N x T x C, whether it came as that or as N x C x H x W."""
    return hidden.flatten(2).transpose(1, 2) if hidden.ndim == 4 else hidden


def _patch_grid(tokens: Tensor, input_size: tuple[int, int]) -> Tensor:
    """Lay out N x T x C tokens as N x side x side x C, less the class token and registers before them."""
    if input_size[0] != input_size[1]:
        raise ValueError("its patches do not make a square")
    side = math.isqrt(tokens.shape[1])
    return torch.unflatten(tokens[:, -(side**2) :], 1, (side, side))
