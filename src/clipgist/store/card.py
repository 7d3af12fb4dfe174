"""Reads and checks store.json, which holds the settings that all of a store's rows share."""

import json
from collections.abc import Mapping
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.features.registry import read_features
from clipgist.settings.base import flag
from clipgist.settings.extract import ExtractSettings

FORMAT_VERSION = 1
CARD = "store.json"
_CLIP_SETTINGS = ("clip_seconds", "stride_seconds", "trim_seconds")

Card = dict[str, Any]


def card_for(settings: ExtractSettings) -> Card:
    """Return the card of a new store, which has no features yet."""
    return {
        "format_version": FORMAT_VERSION,
        "clips": {name: getattr(settings, name) for name in _CLIP_SETTINGS},
        "features": {},
    }


def with_stored_clips(settings: ExtractSettings, store: str) -> ExtractSettings:
    """Return the settings with a store's own way of cutting clips in place of those that were not given."""
    stored = card["clips"] if (card := read_card(store)) else {}
    unset = [name for name in _CLIP_SETTINGS if name in stored and name not in settings.model_fields_set]
    return settings.model_copy(update={name: stored[name] for name in unset})


def read_card(store: str) -> Card | None:
    """Return a store's card, or None if it has none. Raise UsageError if it cannot be used."""
    location = f"{store}/{CARD}"
    if not storage.stat(location):
        return None
    try:
        card: Card = json.loads(storage.read(location))
        version, _ = card["format_version"], card["clips"]
        if version == FORMAT_VERSION:
            read_features(card["features"])
    except UsageError as error:
        raise UsageError(f"{store}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{location} is damaged, or was not written by clipgist: {error!r}") from error
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{store} has format version {version}, and this clipgist reads {FORMAT_VERSION}; upgrade it"
        )
    return card


def check_compatible(store: str, stored: Card, wanted: Card) -> None:
    """Refuse settings whose rows could not be compared with the stored ones."""
    if differences := clip_differences(stored, wanted["clips"]):
        raise UsageError(
            f"{store} was made with {'; '.join(differences)}. Use the store's settings, or another --out"
        )


def clip_differences(stored: Card, wanted: Mapping[str, float]) -> list[str]:
    """Say how a store's clips are cut otherwise than some settings ask."""
    return [
        f"{flag(name)} {stored['clips'][name]:g}, not {value:g}"
        for name, value in wanted.items()
        if stored["clips"][name] != value
    ]
