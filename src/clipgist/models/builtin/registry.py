"""Finds a built-in model's code, card and weights by its name."""

import hashlib

import safetensors.numpy

from clipgist.encoders.weights import packaged
from clipgist.errors import UsageError
from clipgist.models.builtin.base import Builtin, seen_by
from clipgist.models.builtin.highlights import Highlights
from clipgist.models.builtin.memorability import Memorability
from clipgist.models.card import About, ModelCard
from clipgist.models.folder import Tensors, id_of
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY, PREFIX

KINDS: dict[str, type[Builtin]] = {HIGHLIGHTS: Highlights, MEMORABILITY: Memorability}


def is_builtin(location: str) -> bool:
    """Say whether a model's location is the name of a built-in one, or is meant to be."""
    return location.startswith(PREFIX)


def load(name: str) -> tuple[ModelCard, Tensors]:
    """Read a built-in model. Raise UsageError if there is none of that name."""
    if name not in KINDS:
        raise UsageError(f"there is no model {name}; the built-in ones are {' and '.join(KINDS)}")
    stem = name.removeprefix(PREFIX)
    card = ModelCard.model_validate_json(packaged(f"{stem}.json").read_bytes())
    about = {**(card.about or {}), "gaze": About.model_validate_json(packaged("gaze.json").read_bytes())}
    weights = packaged(f"{stem}.safetensors").read_bytes()
    card_id = id_of(card.model_dump(exclude_unset=True) | {"weights": hashlib.sha256(weights).hexdigest()})
    seen = seen_by(stem) if card.trained_on.videos else []
    return card.model_copy(update={"id": card_id, "seen": seen, "about": about}), safetensors.numpy.load(
        weights
    )
