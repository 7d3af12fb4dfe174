"""Converts averaged planes to SDR RGB. It works in floating point, since rounding first causes banding."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from clipgist.video.planes import Layout, Planes

Image = NDArray[np.float32]

# The keys are the code points of ITU-T H.273. Like FFmpeg, we read an untagged stream as BT.601.
_BT601 = (0.299, 0.114)
_RED_AND_BLUE_LUMA = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT2020_PRIMARIES = 9
_PQ = 16
_HLG = 18

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_DISPLAY_GAMMA = 2.4
_WHITE_NITS = 203  # ITU-R BT.2408's diffuse white.
_KNEE = 0.75
_CLIPPED_LEVELS = 0.02  # On average over the picture, in 8-bit levels.


def black_and_range(layout: Layout) -> tuple[int, int]:
    """Return the first plane's code value for black, and the number of code values from black to white."""
    step = 1 << (layout.bits - 8)
    return (0, (1 << layout.bits) - 1) if layout.full_range else (16 * step, 219 * step)


def to_rgb(planes: Sequence[Image], layout: Layout) -> Image:
    """Convert planes to BT.709 RGB, tone-mapping HDR (PQ or HLG) to SDR.

    Args:
        planes: One or three (height, width) arrays of code values, with chroma already at the same size.
        layout: The bit depth, range and colour tags of those values.

    Returns:
        A (height, width, 3) float32 image from 0 to 1.
    """
    rgb = _unclipped_rgb(planes, layout).clip(0, 1)
    return to_standard_range(rgb, layout) if is_beyond_standard_range(layout) else rgb


def is_beyond_standard_range(layout: Layout) -> bool:
    """Return whether frames are HDR or have a wide gamut, and so need `to_standard_range`."""
    return layout.transfer in (_PQ, _HLG) or layout.primaries == _BT2020_PRIMARIES


def converts_linearly(planes: Planes) -> bool:
    """Return whether converting the mean of such frames to RGB is as good as converting each of them.

    It is not when colours lie outside the RGB gamut and get clipped, or when HDR is tone-mapped.
    """
    if planes.layout.transfer in (_PQ, _HLG):
        return False
    samples = [planes.sample(plane).astype(np.float32) for plane in range(len(planes.arrays))]
    rgb = _unclipped_rgb(samples, planes.layout)
    return bool(np.abs(rgb - rgb.clip(0, 1)).mean() < _CLIPPED_LEVELS / 255)


def _unclipped_rgb(planes: Sequence[Image], layout: Layout) -> Image:
    channels = list(planes) * (3 // len(planes))  # A grey plane is repeated.
    return np.asarray(cv2.transform(cv2.merge(channels), _matrix(layout)), np.float32)


@lru_cache(maxsize=16)
def _matrix(layout: Layout) -> NDArray[np.float64]:
    """Return the (3, 4) affine matrix from code values to RGB."""
    black, extent = black_and_range(layout)
    if len(layout.shapes) == 1:
        matrix = np.array([[1, 0, 0, -black]] * 3) / extent
    elif layout.rgb:
        matrix = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]) / extent
    else:
        red, blue = _RED_AND_BLUE_LUMA.get(layout.matrix, _BT601)
        green = 1 - red - blue
        u = 2 * (1 - blue)
        v = 2 * (1 - red)
        chroma_extent = extent if layout.full_range else extent / 219 * 224
        gains = np.array([[1, 0, v], [1, -u * blue / green, -v * red / green], [1, u, 0]])
        gains /= (extent, chroma_extent, chroma_extent)
        neutral = 1 << (layout.bits - 1)
        matrix = np.column_stack([gains, -gains @ (black, neutral, neutral)])
    return np.asarray(matrix)


def to_standard_range(rgb: Image, layout: Layout) -> Image:
    """Map RGB from 0 to 1, in the transfer function and primaries of `layout`, to those of SDR BT.709."""
    nits = {_PQ: _pq_nits, _HLG: _hlg_nits}.get(layout.transfer)
    light = nits(rgb) / _WHITE_NITS if nits else rgb**_DISPLAY_GAMMA
    if layout.primaries == _BT2020_PRIMARIES:
        light = light @ _BT2020_TO_BT709.T
    if nits:
        # Light below the knee is kept. Highlights roll off, each pixel's channels together to keep its hue.
        peak = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
        light = light * (_KNEE + (1 - _KNEE) * np.tanh((peak - _KNEE) / (1 - _KNEE))) / peak
    return np.asarray(light.clip(0, 1) ** (1 / _DISPLAY_GAMMA), np.float32)


def _pq_nits(signal: Image) -> Image:
    """Apply the PQ transfer function (EOTF) of ITU-R BT.2100, giving nits."""
    root = signal ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return np.asarray(10000 * ratio ** (8192 / 1305), np.float32)


def _hlg_nits(signal: Image) -> Image:
    """Apply the HLG transfer function (EOTF) of ITU-R BT.2100 for its 1,000-nit display, giving nits."""
    scene = np.where(
        signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return np.asarray(1000 * (scene @ _BT2020_LUMA)[..., None] ** 0.2 * scene, np.float32)
