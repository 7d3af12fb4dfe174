"""Checks PyTorch's fused operators, which are undocumented and so may change in any release."""

from collections.abc import Mapping
from operator import attrgetter

import torch


def operator_arguments(name: str) -> str | None:
    """Return the types and names of the arguments of an operator in `torch.ops`, or None if it is gone."""
    try:
        schema = attrgetter(name)(torch.ops)._schema
        return ", ".join(f"{argument.type} {argument.name}" for argument in schema.arguments)
    except (AttributeError, RuntimeError):
        return None


def has_operators(expected: Mapping[str, str]) -> bool:
    """Say whether each of the named operators takes exactly the arguments given for it."""
    return all(operator_arguments(name) == arguments for name, arguments in expected.items())


def can_use_onednn(weight: torch.Tensor, expected: Mapping[str, str]) -> bool:
    """Say whether a layer with this weight can run on oneDNN, PyTorch's library of kernels for x86."""
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and has_operators(expected)
    )
