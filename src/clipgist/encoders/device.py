"""Chooses the device that a network runs on, and its precision."""

import torch

from clipgist.encoders.gpu import gpu_problem


def best_device() -> torch.device:
    """Return the GPU if PyTorch can use one, and otherwise the CPU."""
    return torch.device("cpu" if gpu_problem() else "cuda")


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Return float16 for a GPU and float32 for a CPU.

    It is never bfloat16, whose rounding moves scores by more than 0.005, so that two machines would disagree.
    benchmarks/precision.py measures that.
    """
    return torch.float16 if device.type == "cuda" else torch.float32
