"""The image encoders on a GPU: agreement with the CPU, and speed against their libraries in plain float32.

Usage: python -m benchmarks.gpu [--device cpu] [--random-weights]
It needs torch, timm, safetensors and NumPy, and no Ray. Only embed needs transformers.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import timm
import torch
from safetensors.torch import load_file

from benchmarks import markdown
from clipgist.encoders.gaze import GazeEncoder
from clipgist.encoders.gist import GistEncoder
from clipgist.encoders.grids import GridEncoder
from clipgist.encoders.image import ImageEncoder
from clipgist.encoders.weights import EMBED_WEIGHTS, GIST_WEIGHTS, GRID_WEIGHTS, Weights

NETWORKS = {
    "gist": (GistEncoder, "resnet50", GIST_WEIGHTS),
    "frames": (GridEncoder, "resnet50_clip", GRID_WEIGHTS),
}

Encode = Callable[[int], object]
"""Encodes so many pictures in one batch."""


def batches_a_second(encode: Callable[[], object], seconds: float) -> float:
    encode()
    began, batches = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        encode()
        batches += 1
    return batches / elapsed


def report(name: str, agreement: float, ours: Encode, plain: Encode, options: argparse.Namespace) -> float:
    """Print a row of the table, and hand `agreement` back."""
    cells = []
    for size in options.batch_sizes:
        rate, plain_rate = (
            size * batches_a_second(partial(encode, size), options.seconds) for encode in (ours, plain)
        )
        cells.append(f"{rate:,.0f} ({rate / plain_rate:.1f}x)")
    markdown.row(name, f"{agreement:.5f}", *cells)
    return agreement


def least_cosine(expected: np.ndarray, found: np.ndarray) -> float:
    return torch.cosine_similarity(torch.tensor(expected), torch.tensor(found).float(), -1).min().item()


@torch.inference_mode()
def compare(name: str, options: argparse.Namespace) -> float:
    """Time a ResNet from arrays in memory to arrays in memory, and return its least cosine."""
    build, architecture, source = NETWORKS[name]
    plain = timm.create_model(architecture, zero_init_last=False).eval()
    if not options.random_weights:
        plain.load_state_dict(load_file(source.fetch()))
    encoder = build(options.device, weights=plain.state_dict())
    # Smooth pictures, as averages are.
    smooth = torch.nn.functional.interpolate(
        torch.rand(max(options.batch_sizes), 3, 12, 12), 224, mode="bilinear"
    )
    smooth = (smooth * 255).round() / 255
    images = smooth.permute(0, 2, 3, 1).contiguous()
    images = (images.half() if name == "gist" else (images * 255).round().byte()).numpy()
    mean, std = (torch.tensor(plain.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    smooth = (smooth - mean) / std

    def baseline(size: int, device: torch.device) -> np.ndarray:
        grids = plain.forward_features(smooth[:size].to(device))
        return (grids.mean((2, 3)) if name == "gist" else grids.permute(0, 2, 3, 1)).cpu().numpy()

    agreement = least_cosine(baseline(8, torch.device("cpu")), encoder(images[:8]))
    plain.to(options.device)
    on_device = partial(baseline, device=options.device)
    return report(f"`{name}`", agreement, lambda size: encoder(images[:size]), on_device, options)


@torch.inference_mode()
def compare_embed(options: argparse.Namespace) -> float:
    """Do the same for the default encoder of `embed`, alone and with predicted gaze."""
    from transformers import AutoImageProcessor, SiglipImageProcessor, SiglipVisionConfig, SiglipVisionModel

    with tempfile.TemporaryDirectory() as folder:
        weights = EMBED_WEIGHTS
        if options.random_weights:
            SiglipVisionModel(SiglipVisionConfig()).save_pretrained(folder)
            SiglipImageProcessor().save_pretrained(folder)
            weights = Weights.latest(folder)
        encoder = ImageEncoder(weights, options.device)
        gaze_on_cpu = GazeEncoder(ImageEncoder(weights, torch.device("cpu")))
        plain = SiglipVisionModel.from_pretrained(weights.folder())
        processor = AutoImageProcessor.from_pretrained(weights.folder())
    images = np.random.default_rng(0).integers(0, 256, (max(options.batch_sizes), 224, 224, 3), np.uint8)

    def baseline(size: int, device: torch.device) -> np.ndarray:
        inputs = processor(list(images[:size]), return_tensors="pt").to(device)
        return plain(**inputs).pooler_output.cpu().numpy()

    gaze = GazeEncoder(encoder)
    of_vectors = least_cosine(baseline(8, torch.device("cpu")), encoder.encode(images[:8], cells=False)[0])
    of_maps = least_cosine(*(one.predict(images[:8])[1].reshape(8, -1) for one in (gaze_on_cpu, gaze)))
    plain.to(options.device)
    on_device = partial(baseline, device=options.device)
    return min(
        report(
            "`embed`", of_vectors, lambda size: encoder.encode(images[:size], cells=False), on_device, options
        ),
        report("`embed` with gaze", of_maps, lambda size: gaze.predict(images[:size]), on_device, options),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--batch-sizes", default=[1, 8, 32, 128], nargs="+", type=int)
    parser.add_argument("--only", default=[*NETWORKS, "embed"], nargs="+", choices=[*NETWORKS, "embed"])
    parser.add_argument("--seconds", default=1, type=float, help="to time each side for")
    parser.add_argument("--random-weights", action="store_true", help="for a machine without the real ones")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        raise SystemExit("torch sees no CUDA GPU here.")
    print(torch.cuda.get_device_name(options.device) if options.device.type == "cuda" else "CPU")
    print(
        "\nPictures a second in batches of each size, and their ratio to timm or transformers in float32.\n"
    )
    markdown.header("Encoder", "Least cosine to the CPU", *map(str, options.batch_sizes))
    torch.manual_seed(0)
    if (
        min(compare(name, options) if name in NETWORKS else compare_embed(options) for name in options.only)
        < 0.9995
    ):
        raise SystemExit("The features do not agree to 0.9995.")


if __name__ == "__main__":
    main()
