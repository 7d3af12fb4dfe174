"""The encoder on a GPU: agreement with the CPU, and speed against plain float32 torchvision.

Usage: python -m benchmarks.gpu [--device cpu] [--random-weights]
It needs torch, torchvision, safetensors and NumPy, and no Ray.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
import torchvision
from safetensors.torch import load_file

from clipgist.encoders.gist import GistEncoder
from clipgist.encoders.weights import GIST_WEIGHTS


def images_a_second(encode: Callable[[], object], batch_size: int, seconds: float) -> float:
    encode()
    began, batches = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        encode()
        batches += 1
    return batches * batch_size / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    parser.add_argument("--batch-size", default=32, type=int)
    parser.add_argument("--seconds", default=5, type=float, help="to time each side for")
    parser.add_argument("--random-weights", action="store_true", help="for a machine without the real ones")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        raise SystemExit("torch sees no CUDA GPU here.")

    torch.manual_seed(0)
    plain = torchvision.models.resnet50().eval()
    if not options.random_weights:
        plain.load_state_dict(load_file(GIST_WEIGHTS.fetch()))
    weights, plain.fc = plain.state_dict(), torch.nn.Identity()
    # Smooth pictures, as averages are.
    smooth = torch.nn.functional.interpolate(torch.rand(options.batch_size, 3, 12, 12), 224, mode="bilinear")
    images = smooth.permute(0, 2, 3, 1).contiguous().half().numpy()

    encoder = GistEncoder(options.device, weights=weights)
    found, expected = (
        encoder(images),
        GistEncoder(torch.device("cpu"), torch.float32, weights=weights)(images),
    )
    agreement = torch.cosine_similarity(torch.from_numpy(found), torch.from_numpy(expected)).min().item()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    plain.to(options.device)

    @torch.inference_mode()
    def baseline() -> np.ndarray:
        return plain(normalise(smooth.to(options.device))).cpu().numpy()

    ours = images_a_second(lambda: encoder(images), options.batch_size, options.seconds)
    theirs = images_a_second(baseline, options.batch_size, options.seconds)
    name = torch.cuda.get_device_name(options.device) if options.device.type == "cuda" else "CPU"
    print(f"{name}, {encoder.dtype}: least cosine to float32 on the CPU {agreement:.5f}")
    print(f"{ours:,.0f} images a second, against {theirs:,.0f} for torchvision: {ours / theirs:.2f}x")
    if not agreement >= 0.9995:
        raise SystemExit("The features do not agree to 0.9995.")


if __name__ == "__main__":
    main()
