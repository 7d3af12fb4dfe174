"""A model's folder: a JSON card and safetensors weights, neither of which can run code."""

import hashlib
import json
import posixpath
import re

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from clipgist import storage
from clipgist.errors import UsageError, cause
from clipgist.models.card import FORMAT_VERSION, ModelCard
from clipgist.tables.writing import to_json

CARD = "model.json"
_WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")
_MAX_CARD_BYTES, _MAX_WEIGHT_BYTES = 64 << 20, 4 << 30

Tensors = dict[str, NDArray[np.floating]]


def check_free(folder: str) -> None:
    """Refuse a place that holds anything but a model, before time is spent on training."""
    if storage.stat(folder):
        raise UsageError(f"--out {folder} is a file; name a folder")
    names = [posixpath.relpath(entry.location, folder) for entry in storage.walk(folder)]
    if not any(map(_WEIGHTS.fullmatch, names)) and names:
        raise UsageError(f"--out {folder} holds other files and is not a model; name a new or empty folder")


def save(folder: str, card: ModelCard, tensors: Tensors) -> None:
    """The card goes last and names its weights, so an earlier model stays whole until it is replaced."""
    data = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in tensors.items()})
    storage.save(f"{folder}/{(name := _name_for(data))}", data)
    storage.save(
        f"{folder}/{CARD}", to_json({"weights": name} | card.model_dump(), indent=2).encode() + b"\n"
    )
    for entry in storage.walk(folder):
        if (other := posixpath.relpath(entry.location, folder)) != name and _WEIGHTS.fullmatch(other):
            storage.delete(entry.location)


def load(folder: str) -> tuple[ModelCard, Tensors]:
    location = f"{folder}/{CARD}"
    try:
        if not storage.stat(location):
            raise UsageError(f"{folder} is not a model: it has no {CARD}. Make one with `clipgist train`")
        fields = json.loads(storage.read_given(location, _MAX_CARD_BYTES))
        if (version := fields["format_version"]) != FORMAT_VERSION:
            raise UsageError(
                f"{folder} has format version {version}, and this clipgist reads {FORMAT_VERSION}; upgrade it"
            )
        card = ModelCard.model_validate(fields)
        if not _WEIGHTS.fullmatch(name := fields["weights"]):
            raise ValueError(f"{name!r} is not the name of a weights file")
    except OSError as error:
        raise UsageError(f"{folder}: {cause(error)}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(
            f"{location} is damaged, or from a later clipgist: {where}: {problem['msg']}"
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{location} is damaged, or was not written by clipgist: {error!r}") from error
    data = storage.read_given(f"{folder}/{name}", _MAX_WEIGHT_BYTES)
    if _name_for(data) != name:
        raise UsageError(f"{folder}/{name} is damaged: its checksum is wrong. Copy or train the model again")
    return card, safetensors.numpy.load(data)


def _name_for(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"
