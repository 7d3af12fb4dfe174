"""Each image encoder's time on one core, and how far a shorter type of number moves its vectors and scores.

Usage: python -m benchmarks.precision [VIDEO] [--gist-model MODEL]

Where the processor lacks a type, its rounding is imitated, and so there is no time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from transformers import AutoImageProcessor, SiglipVisionModel

from benchmarks import footage, markdown
from clipgist import load_model
from clipgist.encoders import networks, pretrained
from clipgist.encoders.gist import GistEncoder
from clipgist.encoders.image import ImageEncoder
from clipgist.encoders.weights import EMBED_WEIGHTS, GIST_WEIGHTS, images_at_once
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import CLIPS, ExtractionSpec, Output, VideoChunk
from clipgist.features.base import Feature
from clipgist.features.embed import Embed
from clipgist.features.gist import Gist
from clipgist.models.builtin import KINDS, load
from clipgist.models.builtin.base import unit
from clipgist.models.scores import Query
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY
from clipgist.video.spans import FULL, ClipGrid
from tools.rounding import Rounding, plain_operators

CPU = torch.device("cpu")
BATCH = images_at_once(on_gpu=False)
SHORTER_TYPES = {"bfloat16": torch.bfloat16, "float16, as on a GPU": torch.float16}
QUERIES = [None, *map(Query, ["a car on a road", "a person talking", "mountains", "a dog"])]

Encode = Callable[[np.ndarray], np.ndarray]
"""Turns a batch of pictures into their vectors."""


class Subject(NamedTuple):
    """Holds an encoder, the library to compare it with, and what to judge it on."""

    name: str
    build: Callable[[], Encode]
    library: str
    by_library: Encode
    pictures: np.ndarray
    score: Callable[[np.ndarray], np.ndarray] | None


def pictures_of(video: Path, feature: Feature, part: str, grid: ClipGrid, count: int) -> np.ndarray:
    """Return the pictures that a feature would give its encoder, spread over a video."""
    spec = ExtractionSpec(grid, (Output(CLIPS), Output(feature.kind, part)), {feature.kind: feature})
    *clips, _ = decode_chunk(VideoChunk("", str(video)), spec)
    images = [picture.image for clip in clips for picture in clip.inputs[feature.kind].value]
    return np.stack(images)[np.linspace(0, len(images) - 1, count).astype(int)]


def siglip(video: Path, count: int) -> Subject:
    plain = pretrained.load_network(SiglipVisionModel, EMBED_WEIGHTS, CPU, torch.float32)
    processor = pretrained.load(AutoImageProcessor, EMBED_WEIGHTS)
    highlights, memorability = (KINDS[name](*load(name)) for name in (HIGHLIGHTS, MEMORABILITY))

    def build() -> Encode:
        encoder = ImageEncoder(EMBED_WEIGHTS, CPU)
        return lambda images: encoder.encode(images, cells=False)[0]

    def by_transformers(images: np.ndarray) -> np.ndarray:
        return plain(**processor(list(images), return_tensors="pt")).pooler_output.numpy()

    def score(vectors: np.ndarray) -> np.ndarray:
        asked = [highlights.score_frames(vectors, query) for query in QUERIES]
        return np.stack([*asked, memorability.score_frames(vectors)])

    pictures = pictures_of(video, Embed(), "", ClipGrid.from_seconds(2, 2), count)
    return Subject("SigLIP 2", build, "transformers", by_transformers, pictures, score)


def resnet(video: Path, count: int, model: Path | None) -> Subject:
    plain = timm.create_model("resnet50").eval()
    plain.load_state_dict(load_file(GIST_WEIGHTS.fetch()))
    mean, std = (torch.tensor(plain.pretrained_cfg[key]) for key in ("mean", "std"))

    def by_timm(images: np.ndarray) -> np.ndarray:
        pixels = ((torch.from_numpy(images).float() - mean) / std).permute(0, 3, 1, 2).contiguous()
        return plain.forward_features(pixels).mean((2, 3)).numpy()

    score = partial(np.inner, load_model(model).tensors[f"weights.gist:{FULL}"]) if model else None
    pictures = pictures_of(video, Gist(), FULL, ClipGrid.from_seconds(10, 2), count)
    return Subject("ResNet-50", partial(GistEncoder, CPU), "timm", by_timm, pictures, score)


def run(encode: Encode, pictures: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the pictures' vectors, and the time for a picture in the median batch."""
    vectors, seconds = [], []
    for start in range(0, len(pictures), BATCH):
        began = time.process_time()
        vectors.append(encode(pictures[start : start + BATCH]))
        seconds.append((time.process_time() - began) / len(vectors[-1]))
    return np.concatenate(vectors), f"{1000 * np.median(seconds):.0f} ms"


@torch.inference_mode()
def print_rows(subject: Subject) -> None:
    expected, duration = run(subject.by_library, subject.pictures)
    markdown.row(subject.name, f"float32, by {subject.library}", duration, "", "")

    def print_row(name: str, found: np.ndarray, duration: str) -> None:
        cosine = (unit(found) * unit(expected)).sum(axis=1).min()
        change = f"{abs(subject.score(found) - subject.score(expected)).max():.4f}" if subject.score else ""
        markdown.row(subject.name, name, duration, f"{cosine:.6f}", change)

    print_row("float32, as clipgist runs it", *run(subject.build(), subject.pictures))
    with plain_operators():
        encode = subject.build()
    for name, dtype in SHORTER_TYPES.items():
        is_native = dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
        with torch.autocast("cpu", dtype) if is_native else Rounding(dtype):
            found, duration = run(encode, subject.pictures)
        print_row(name, found, duration if is_native else "imitated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help=footage.SOURCE_HELP)
    parser.add_argument("--pictures", type=int, default=20, help="how many to give each encoder")
    parser.add_argument("--gist-model", type=Path, help="a ridge model of gist, to judge ResNet-50's scores")
    options = parser.parse_args()
    networks.use_threads(1)
    video = footage.excerpt("360p", options.source)
    markdown.header(
        "Encoder", "Precision", "A picture, on one core", "Least cosine", "Largest change of a score"
    )
    print_rows(siglip(video, options.pictures))
    print_rows(resnet(video, options.pictures, options.gist_model))


if __name__ == "__main__":
    main()
