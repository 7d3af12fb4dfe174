"""Where a network runs, and at what precision."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Never bfloat16: its rounding moves a score by up to 0.02, so two machines would disagree."""
    return torch.float16 if device.type == "cuda" else torch.float32
