"""Imitates hardware that multiplies in a shorter type of number, on any CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_PRODUCTS = (
    torch.Tensor.matmul,
    torch.einsum,
    functional.linear,
    functional.conv2d,
    functional.scaled_dot_product_attention,
)


class Rounding(TorchFunctionMode):
    """Rounds the inputs and output of each layer to a type. As in hardware, the sums are in float32.

    The encoder must have been built under `plain_operators`, since fused ones cannot be seen into.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function not in _PRODUCTS:
            return function(*args, **kwargs or {})
        return self._round(function(*map(self._round, args), **kwargs or {}))

    def _round(self, value: Any) -> Any:
        return value.to(self._dtype).float() if isinstance(value, torch.Tensor) else value


@contextmanager
def plain_operators() -> Iterator[None]:
    """Make the encoders that are built in this block do without oneDNN's fused operators."""
    with patch.object(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT"):
        yield
