"""A convolution with its batch norm folded in, and its residual sum and ReLU fused where that is possible."""

from collections.abc import Mapping

import torch
from torch.nn import functional

BLOCKS_IN_LAYER = (3, 4, 6, 3)
"""Of a ResNet-50."""


class Convolution:
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, stride: int) -> None:
        self._weight, self._bias = weight, bias
        self._geometry = ([weight.shape[-1] // 2] * 2, [stride] * 2, [1, 1], 1)
        self._packed: torch.Tensor | None = None
        # Fused kernels like these are what torch.compile gains by, and they need no compiling.
        self._on_cudnn = weight.is_cuda and weight.dtype == torch.float16 and not torch.version.hip
        self._on_onednn = (
            weight.device.type == "cpu"
            and weight.dtype == torch.float32
            and torch.backends.cpu.get_cpu_capability().startswith("AVX")
            and hasattr(torch.ops.mkldnn, "_convolution_pointwise_")
        )

    def __call__(
        self, x: torch.Tensor, *, relu: bool = True, residual: torch.Tensor | None = None
    ) -> torch.Tensor:
        """`residual` is added before the ReLU, and may be overwritten."""
        if self._on_onednn:
            return self._call_onednn(x, "relu" if relu else "none", residual)
        padding, stride, dilation, groups = self._geometry
        if self._on_cudnn and relu:
            rest = (self._bias, stride, padding, dilation, groups)
            if residual is None:
                return torch.cudnn_convolution_relu(x, self._weight, *rest)
            return torch.cudnn_convolution_add_relu(x, self._weight, residual, 1, *rest)
        y = functional.conv2d(x, self._weight, self._bias, stride, padding)
        y = y if residual is None else y.add_(residual)
        return y.relu_() if relu else y

    def _call_onednn(self, x: torch.Tensor, activation: str, residual: torch.Tensor | None) -> torch.Tensor:
        kernels = torch.ops.mkldnn
        if self._packed is None:
            self._packed = kernels._reorder_convolution_weight(self._weight, *self._geometry, list(x.shape))
        operands = (x, self._packed, self._bias, *self._geometry)
        if residual is None:
            return torch.as_tensor(kernels._convolution_pointwise(*operands, activation, [], None))
        kernels._convolution_pointwise_.binary(residual, *operands, "add", None, activation, [], None)
        return residual


def folded(
    weights: Mapping[str, torch.Tensor],
    convolution: str,
    norm: str,
    stride: int,
    device: torch.device,
    dtype: torch.dtype,
) -> Convolution:
    """One convolution that does the work of the two named layers."""
    scale = weights[f"{norm}.weight"] / torch.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    weight = weights[f"{convolution}.weight"] * scale[:, None, None, None]
    return Convolution(
        weight.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype), stride
    )
