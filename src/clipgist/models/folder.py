"""Saves and loads a model's folder: a JSON card and safetensors weights, neither of which can run code."""

import hashlib
import json
import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.messages import plural, strerror
from clipgist.models.card import FORMAT_VERSION, ModelCard
from clipgist.models.folder_lock import lock_folder
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.store.output_kinds import has_keys, read_json
from clipgist.store.outputs import OutputKind, claim_file, claim_folder
from clipgist.tables.writing import to_json

CARD = "model.json"
CACHE = ".clipgist-cache"
_STAGING = ".clipgist-staging"
_CHECKPOINT = re.compile(r"checkpoint-[0-9a-f]{16}\.safetensors")
_WEIGHTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors")
_MAX_CARD_BYTES = 64 << 20
_MAX_WEIGHT_BYTES = 4 << 30

Tensors = dict[str, NDArray[np.floating]]


def _is_card(location: str) -> bool:
    fields = read_json(location)
    return has_keys(fields, "weights", "format_version") and bool(_WEIGHTS.fullmatch(str(fields["weights"])))


_CARD_KIND = OutputKind("a model's card", {"json": _is_card})


def check_free(folder: str, *, force: bool = False) -> None:
    """Refuse a place that holds anything but a model, before time is spent on training."""
    claim_folder(folder)
    claim_file(f"{folder}/{CARD}", _CARD_KIND, force=force)
    names = _names(folder)
    if names and not (force or CARD in names or any(map(_holds_weights, names))):
        raise UsageError(
            f"--out {folder} holds other files and is not a model. Name a new or empty folder, "
            "or put the model beside them with --force"
        )


def has_checkpoint(folder: str) -> bool:
    """Say whether a network's training into this folder is unfinished."""
    return any(map(_CHECKPOINT.fullmatch, _names(folder)))


@contextmanager
def replacing(
    folder: str, note: Callable[[str], None], *, force: bool = False
) -> Iterator[Callable[[ModelCard, Tensors], ModelCard]]:
    """Wait for any other training into a folder to end, and give the function that saves the model.

    That returns the card with its id. A run keeps its checkpoint and cache in the folder, so it has the
    folder for all of its training.
    """
    with lock_folder(folder, note) as check_lock:

        def save_model(card: ModelCard, tensors: Tensors) -> ModelCard:
            check_lock()
            claim_file(f"{folder}/{CARD}", _CARD_KIND, force=force)
            replaced = _describe(folder)
            saved = _save(folder, card, tensors)
            if replaced:
                note(f"Replaced the model in {folder}: {replaced}.")
            return saved

        yield save_model


def _describe(folder: str) -> str | None:
    """Return a few words that identify the model in a folder, if there is one."""
    if not storage.stat(location := f"{folder}/{CARD}"):
        return None
    try:
        card = ModelCard.model_validate(fields := read_json(location))
    except (ValidationError, UsageError):
        return f"a {CARD} that this clipgist cannot read"
    return (
        f"{card.kind}, {card.target} from {', '.join(card.pathways)}, "
        f"learnt from {plural(card.trained_on.videos, 'video')} ({fields.get('weights')})"
    )


def _names(folder: str) -> list[str]:
    return [posixpath.relpath(entry.location, folder) for entry in storage.walk(folder)]


def _save(folder: str, card: ModelCard, tensors: Tensors) -> ModelCard:
    """Write a model, and delete older weights, checkpoints and the cache.

    The card goes last and names its weights, so an earlier model stays whole until it is replaced.
    """
    data = safetensors.numpy.save({name: np.asarray(values, order="C") for name, values in tensors.items()})
    put(folder, name := _name_for(data), data)
    fields = {"weights": name} | card.model_dump()
    fields["id"] = id_of(fields)
    put(folder, CARD, to_json(fields, indent=2).encode() + b"\n")
    for entry in storage.walk(folder):
        if (other := posixpath.relpath(entry.location, folder)) != name and _holds_weights(other):
            storage.delete(entry.location)
    for name in () if storage.is_remote(folder) else (CACHE, _STAGING):
        shutil.rmtree(f"{folder}/{name}", ignore_errors=True)
    return card.model_copy(update={"id": fields["id"]})


def put(folder: str, name: str, data: bytes) -> None:
    """Write a file into a model's folder atomically.

    Its draft is hidden, so that what a kill leaves behind does not bar the folder.
    """
    try:
        storage.put(f"{folder}/{name}", data, staging=f"{folder}/{_STAGING}")
    except OSError as error:
        raise UsageError(f"cannot write {folder}/{name}: {strerror(error)}") from error


def load(folder: str) -> tuple[ModelCard, Tensors]:
    """Read a model. If it is replaced between the reading of its card and its weights, read the new one."""
    card, name = _load_card(folder)
    try:
        data = storage.read_given(f"{folder}/{name}", _MAX_WEIGHT_BYTES)
    except UsageError:
        if _load_card(folder)[1] == name:
            raise
        return load(folder)
    if _name_for(data) != name:
        raise UsageError(f"{folder}/{name} is damaged: its checksum is wrong. Copy or train the model again")
    return card, safetensors.numpy.load(data)


def _load_card(folder: str) -> tuple[ModelCard, str]:
    """Return a model's card, and the name of its weights file."""
    location = f"{folder}/{CARD}"
    try:
        if storage.stat(folder):
            raise UsageError(f"{folder} is a file; a model is the folder that holds {CARD}")
        if not storage.stat(location):
            raise UsageError(
                f"{folder} is not a model: it has no {CARD}. Make or finish one with `clipgist train`"
            )
        fields = json.loads(storage.read_given(location, _MAX_CARD_BYTES))
        if (version := fields["format_version"]) != FORMAT_VERSION:
            raise UsageError(
                f"{folder} has format version {version}, and this clipgist reads {FORMAT_VERSION}; upgrade it"
            )
        try:
            card = ModelCard.model_validate(fields | {"id": fields.get("id") or id_of(fields)})
            MODEL_KINDS[card.kind]
        except UsageError as error:
            raise UsageError(f"{folder}: {error}") from error
        if not _WEIGHTS.fullmatch(name := fields["weights"]):
            raise ValueError(f"{name!r} is not the name of a weights file")
    except OSError as error:
        raise UsageError(f"{folder}: {strerror(error)}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(
            f"{location} is damaged, or from a later clipgist: {where}: {problem['msg']}"
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{location} is damaged, or was not written by clipgist: {error!r}") from error
    return card, name


def id_of(fields: dict[str, Any]) -> str:
    """Return a checksum of a card's fields, which name its weights by theirs. The date takes no part."""
    counted = {name: fields[name] for name in sorted(fields.keys() - {"id", "date"})}
    return hashlib.sha256(to_json(counted).encode()).hexdigest()[:12]


def _holds_weights(name: str) -> bool:
    return bool(_WEIGHTS.fullmatch(name) or _CHECKPOINT.fullmatch(name))


def _name_for(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"
