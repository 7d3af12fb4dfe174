"""Implements a convolution with its batch norm folded in, and its residual sum and ReLU fused if possible."""

from collections.abc import Mapping

import torch
from torch.nn import functional

from clipgist.encoders.operators import can_use_onednn, has_operators

BLOCKS_IN_LAYER = (3, 4, 6, 3)
"""How many bottleneck blocks each of a ResNet-50's four layers has."""

# The fused operators are undocumented, so each is used only if it takes exactly these arguments.
ONEDNN_OPERATORS = {
    "mkldnn._reorder_convolution_weight.default": (
        "Tensor self, List[int] padding, List[int] stride, List[int] dilation, int groups, "
        "Optional[List[int]] input_size"
    ),
    "mkldnn._convolution_pointwise.default": (
        "Tensor X, Tensor W, Optional[Tensor] B, List[int] padding, List[int] stride, List[int] dilation, "
        "int groups, str attr, List[Optional[number]] scalars, Optional[str] algorithm"
    ),
    "mkldnn._convolution_pointwise_.binary": (
        "Tensor other, Tensor X, Tensor W, Optional[Tensor] B, List[int] padding, List[int] stride, "
        "List[int] dilation, int groups, str binary_attr, Optional[number] alpha, Optional[str] unary_attr, "
        "List[Optional[number]] unary_scalars, Optional[str] unary_algorithm"
    ),
}
CUDNN_OPERATORS = {
    "aten.cudnn_convolution_relu.default": (
        "Tensor self, Tensor weight, Optional[Tensor] bias, List[int] stride, List[int] padding, "
        "List[int] dilation, int groups"
    ),
    "aten.cudnn_convolution_add_relu.default": (
        "Tensor self, Tensor weight, Tensor z, Optional[number] alpha, Optional[Tensor] bias, "
        "List[int] stride, List[int] padding, List[int] dilation, int groups"
    ),
}


def _can_use_cudnn(weight: torch.Tensor) -> bool:
    return (
        weight.is_cuda
        and weight.dtype == torch.float16
        and not torch.version.hip
        and hasattr(torch, "cudnn_convolution_relu")
        and hasattr(torch, "cudnn_convolution_add_relu")
        and has_operators(CUDNN_OPERATORS)
    )


class Convolution:
    """Runs a 2-D convolution with "same" padding, then an optional residual sum and a ReLU.

    For inference only.

    It runs as one fused oneDNN or cuDNN kernel, which gives torch.compile's gain without compiling. Where
    this PyTorch lacks one of those operators or has changed it, it falls back to `conv2d`.

    Args:
        weight: The kernels, (out channels, in channels, size, size).
        bias: The biases, (out channels,).
        stride: The stride along both axes.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, stride: int) -> None:
        self._weight = weight
        self._bias = bias
        # The padding, stride, dilation and groups, in oneDNN's order.
        self._geometry = ([weight.shape[-1] // 2] * 2, [stride] * 2, [1, 1], 1)
        self._packed: dict[int, torch.Tensor] = {}
        self._on_cudnn = _can_use_cudnn(weight)
        self._on_onednn = can_use_onednn(weight, ONEDNN_OPERATORS)

    def __call__(
        self, x: torch.Tensor, *, relu: bool = True, residual: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Convolve `x`, (N, in channels, H, W), into (N, out channels, H / stride, W / stride).

        `residual` has the output's shape. It is added before the ReLU, and may be overwritten.
        """
        if self._on_onednn:
            return self._call_onednn(x, "relu" if relu else "none", residual)
        padding, stride, dilation, groups = self._geometry
        if self._on_cudnn and relu:
            options = (self._bias, stride, padding, dilation, groups)
            if residual is None:
                return torch.cudnn_convolution_relu(x, self._weight, *options)
            return torch.cudnn_convolution_add_relu(x, self._weight, residual, 1, *options)
        y = functional.conv2d(x, self._weight, self._bias, stride, padding)
        if residual is not None:
            y.add_(residual)
        return y.relu_() if relu else y

    def _call_onednn(self, x: torch.Tensor, activation: str, residual: torch.Tensor | None) -> torch.Tensor:
        kernels = torch.ops.mkldnn
        # oneDNN wants another layout where threads share an image. Given the wrong one, it converts the
        # weights on every call, which takes three times as long as the network itself.
        sharing = max(torch.get_num_threads() // len(x), 1)
        if sharing not in self._packed:
            shape = list(x.shape)
            self._packed[sharing] = kernels._reorder_convolution_weight(self._weight, *self._geometry, shape)
        operands = (x, self._packed[sharing], self._bias, *self._geometry)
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
    """Return one convolution that does the work of a convolution and the batch norm after it.

    `convolution` and `norm` are the two layers' names in the state dict `weights`.
    """
    scale = weights[f"{norm}.weight"] / torch.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    weight = weights[f"{convolution}.weight"] * scale[:, None, None, None]
    return Convolution(
        weight.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype), stride
    )
