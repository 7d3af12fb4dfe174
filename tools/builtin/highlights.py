"""Encodes the prompts of `builtin:highlights`, which its card lists. No data is needed."""

import json
from pathlib import Path

import safetensors.numpy

from clipgist.encoders import networks
from clipgist.encoders.weights import EMBED_WEIGHTS, packaged


def build(data: Path, work: Path, out: Path) -> None:
    settings = json.loads(packaged("highlights.json").read_text())["trained_on"]["settings"]
    encoder = networks.query_encoder(EMBED_WEIGHTS)
    tensors = {
        group: settings["gains"][group] * encoder.encode(texts)
        for group, texts in settings["prompts"].items()
    }
    (out / "highlights.safetensors").write_bytes(safetensors.numpy.save(tensors))
