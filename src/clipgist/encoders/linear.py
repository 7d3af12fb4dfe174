"""Implements a linear layer on whichever of PyTorch's kernels is the fastest on this processor."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from clipgist.encoders.operators import can_use_onednn

# The fused operators are undocumented, so each is used only if it takes exactly these arguments.
ONEDNN_OPERATORS = {
    "mkldnn._reorder_linear_weight.default": "Tensor self, Optional[int] batch_size",
    "mkldnn._get_mkldnn_serialized_md.default": "Tensor mkldnn_tensor",
    "mkldnn._linear_pointwise.default": (
        "Tensor X, Tensor W, Optional[Tensor] B, str attr, List[Optional[number]] scalars, "
        "Optional[str] algorithm"
    ),
}
# The rows for which oneDNN lays out a weight, which are the patches of four pictures. Any number works.
_USUAL_ROWS = 784
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_SLOPE


class Linear:
    """Runs a linear layer, and then an optional GELU in its tanh form. For inference only.

    On a CPU with AVX-512 it runs as one oneDNN kernel, because PyTorch's usual library, MKL, leaves those
    instructions unused on AMD's processors. With AVX2 alone, MKL is the faster.

    Args:
        weight: The weights, (outputs, inputs).
        bias: The biases, (outputs,).
        may_copy: Whether speed is worth a copy of the weights, in oneDNN's layout.
    """

    def __init__(self, weight: Tensor, bias: Tensor, *, may_copy: bool = True) -> None:
        has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
        self._on_onednn = may_copy and has_avx512 and can_use_onednn(weight, ONEDNN_OPERATORS)
        self._by_threads: dict[int, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}
        self._weight = weight
        self._bias = bias

    def __call__(self, x: Tensor, *, gelu: bool = False) -> Tensor:
        """Turn (..., inputs) into (..., outputs)."""
        if self._on_onednn:
            activation, form = ("gelu", "tanh") if gelu else ("none", "")
            kernel = torch.ops.mkldnn._linear_pointwise
            return torch.as_tensor(kernel(x, self._packed(), self._bias, activation, [], form))
        y = functional.linear(x, self._weight, self._bias)
        return _gelu(y) if gelu else y

    def _packed(self) -> Tensor:
        """Return the weights in oneDNN's layout for this many threads. It converts any other on each call."""
        threads = torch.get_num_threads()
        if threads not in self._by_threads:
            packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_threads[threads] = self._by_layout.setdefault(layout, packed)
        return self._by_threads[threads]


def _gelu(x: Tensor) -> Tensor:
    """Return the GELU of `x`, which may be overwritten."""
    if x.is_cuda or x.dtype != torch.float32:
        return functional.gelu(x, approximate="tanh")
    # This is the same function, since 1 + tanh(u) = 2 sigmoid(2u), and a CPU's sigmoid is much the faster.
    gate = torch.addcmul(x.new_tensor(_GELU_SLOPE), x, x, value=_GELU_CUBIC)
    return x.mul_(gate.mul_(x).sigmoid_())
