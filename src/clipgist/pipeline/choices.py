"""The variants that a run's settings mean on this cluster, and who is asked for keywords."""

import os
from collections.abc import Callable
from typing import NamedTuple

from clipgist import storage
from clipgist.encoders.keywords.request import Route
from clipgist.encoders.keywords.routing import is_routed, of_average, plan_keywords
from clipgist.encoders.variants import AUDIO, AVERAGE, FRAMES, KEYWORDS, VGGISH, Audio, Frames, Variant
from clipgist.encoders.weights import GRID_WEIGHTS, Weights
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import read_card, variants_in


class Choices(NamedTuple):
    variants: dict[str, Variant]
    """By the feature that was asked for."""
    route: Route | None


def choose(settings: ExtractSettings, store: str, has_gpus: Callable[[], bool]) -> Choices:
    def pin(model: str) -> Weights:
        """A store stays with its revision of a model, even after the hub has moved on."""
        stored = variants_in(card["features"]) if (card := read_card(store)) else {}
        own = (v.weights for v in stored.values() if v.model == model and v.revision)
        return (None if os.path.isabs(model) else next(own, None)) or Weights.latest(model)

    variants: dict[str, Variant] = {}
    route = None
    of_frames = settings.wants(KEYWORDS) or (settings.wants("auto") and (is_routed(settings) or has_gpus()))
    if of_frames or settings.wants(AVERAGE):
        keywords, route = plan_keywords(settings, has_gpus, pin, paper=settings.preset == "paper")
        variants |= {KEYWORDS: keywords} if of_frames else {}
        variants |= {AVERAGE: of_average(keywords)} if settings.wants(AVERAGE) else {}
    if settings.wants(AUDIO):
        variants[AUDIO] = _audio(settings.audio_model, pin)
    if settings.wants(FRAMES):
        variants[FRAMES] = Frames(*GRID_WEIGHTS, settings.frames_per_clip)
    return Choices(variants, route)


def _audio(model: str, pin: Callable[[str], Weights]) -> Audio:
    is_released = model.lower() == VGGISH.model
    if is_released or model.endswith((".pth", ".pt")) or storage.stat(storage.absolute(model)):
        from clipgist.encoders.vggish import vggish_variant

        return vggish_variant(None if is_released else storage.absolute(model))
    from clipgist.encoders.speech import speech_variant

    return speech_variant(pin(model))
