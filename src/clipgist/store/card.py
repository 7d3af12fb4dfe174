"""store.json: the settings that all of a store's rows share."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter

from clipgist import storage
from clipgist.encoders.variants import KINDS, Variant, kind_of
from clipgist.encoders.weights import GIST_WEIGHTS
from clipgist.errors import UsageError
from clipgist.settings.base import flag
from clipgist.settings.extract import ExtractSettings
from clipgist.video.shrink import CROPPED, RESIZED

FORMAT_VERSION = 1
CARD = "store.json"

Card = dict[str, Any]
FEATURES: Card = {"gist": {**GIST_WEIGHTS._asdict(), "resize": RESIZED, "crop": CROPPED}}


def card_for(settings: ExtractSettings) -> Card:
    return {
        "format_version": FORMAT_VERSION,
        "clips": {
            name: getattr(settings, name) for name in ("clip_seconds", "stride_seconds", "trim_seconds")
        },
        "features": FEATURES,
    }


def variants_in(features: Mapping[str, Any]) -> dict[str, Variant]:
    """Those among a store's or a model's `features`. Raises ValueError if one is damaged."""
    names = [name for name in features if kind_of(name) in KINDS and re.fullmatch(r"\w+(\.\w+)*", name)]
    return {name: TypeAdapter(KINDS[kind_of(name)]).validate_python(features[name]) for name in names}


def read_card(store: str) -> Card | None:
    location = f"{store}/{CARD}"
    if not storage.stat(location):
        return None
    try:
        card: Card = json.loads(storage.read(location))
        version, _ = card["format_version"], card["clips"]
        if version == FORMAT_VERSION:
            variants_in(card["features"])
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{location} is damaged, or was not written by clipgist: {error!r}") from error
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{store} has format version {version}, and this clipgist reads {FORMAT_VERSION}; upgrade it"
        )
    return card


def check_compatible(store: str, stored: Card, wanted: Card) -> None:
    """Refuse settings whose rows could not be compared with the stored ones."""
    if differences := list(card_differences(stored, wanted)):
        raise UsageError(
            f"{store} was made with {'; '.join(differences)}. Use the store's settings, or another --out"
        )


def card_differences(stored: Card, wanted: Card) -> Iterator[str]:
    for name, value in wanted["clips"].items():
        if stored["clips"][name] != value:
            yield f"{flag(name)} {stored['clips'][name]:g}, not {value:g}"
    for feature, settings in wanted["features"].items():
        for name, value in settings.items():
            if (old := stored["features"].get(feature, settings).get(name)) != value:
                yield f"{feature} {name} {old}, not {value}"
