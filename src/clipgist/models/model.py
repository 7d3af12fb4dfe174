"""A trained model: what it needs of a video, and what it makes of that."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from clipgist import storage
from clipgist.encoders.keywords.request import Route
from clipgist.encoders.keywords.routing import route_for
from clipgist.encoders.variants import Audio, Frames, Keywords
from clipgist.encoders.weights import CELLS, GIST_SIZE
from clipgist.errors import UsageError, VideoError, plural
from clipgist.features.local import local_pass
from clipgist.features.networks import has_gpu
from clipgist.features.outcome import FAILED, outcome_of
from clipgist.features.work import (
    CLIPS,
    GIST,
    PREVIEWS,
    Clip,
    Output,
    PieceEnd,
    Recipe,
    outputs_of,
    window_of,
)
from clipgist.models import folder
from clipgist.models.card import ModelCard
from clipgist.models.scores import Attention, ClipScore, VideoScore
from clipgist.settings.base import PathLike
from clipgist.settings.keywords import RouteSettings
from clipgist.store.card import FEATURES
from clipgist.store.vectors import NO_KEYWORDS, NO_SOUND
from clipgist.video.spans import FULL, SECOND, ClipGrid

_FLAT = "This model does not use gist, so it cannot say where it looked, and its attention is flat."


@dataclass(frozen=True)
class Model:
    name: str
    card: ModelCard
    tensors: folder.Tensors
    routes: Mapping[str, Route] = field(default_factory=dict)
    """Who is asked for its keywords. A card never says."""

    def score(self, video: PathLike, *, name: str | None = None, threads: int | None = None) -> VideoScore:
        """Every clip's score, to the video's end. `threads` decode it; by default, one for each core."""
        return self._run(video, name, threads, attention=False, pictures=False)

    def attention(self, video: PathLike, *, pictures: bool = True) -> VideoScore:
        """The scores, each with the share that every part of the picture has in it."""
        return self._run(video, None, None, attention=True, pictures=pictures)

    def routed(self, has_gpus: Callable[[], bool]) -> Self:
        """The model, knowing who is to be asked. Raises UsageError if no one here can give its keywords."""
        keywords = self.recipe().of_kind(Keywords).items()
        return replace(
            self, routes={name: route_for(one, RouteSettings(), has_gpus) for name, one in keywords}
        )

    def recipe(self, *, pictures: bool = False) -> Recipe:
        """What the pass must make of a video. Raises UsageError for a model that needs more than a video."""
        windows = [window for name in self.card.pathways if (window := window_of(name))]
        variants = self.card.variants
        if imported := [name for name in self.card.pathways if not (window_of(name) or name in variants)]:
            raise UsageError(
                f"the model {self.name} needs the imported vectors {imported[0]!r}, which a video does not "
                "give; use `clipgist predict` on a store that has them"
            )
        if any(
            FEATURES.get(name) != made for name, made in self.card.features.items() if name not in variants
        ):
            raise UsageError(f"the model {self.name} learnt from other features than this clipgist makes")
        outputs = [Output(CLIPS), *(Output(GIST, window) for window in windows), *outputs_of(variants)]
        outputs += [Output(PREVIEWS, [*windows, FULL][0])] if pictures else []
        grid = ClipGrid.from_seconds(self.card.clips.clip_seconds, self.card.clips.stride_seconds)
        return Recipe(grid, tuple(outputs), True, variants, self.routes)

    def score_clip(self, clip: Clip, *, attention: bool = False) -> ClipScore:
        """Of an encoded clip. For `attention`, its gist must be by cell."""
        shares = self.tensors["bias"][0] + sum(
            np.asarray(gist.features) @ self.tensors[f"weights.{GIST}:{window}"]
            for gist in clip.gists
            for window in gist.windows
        )
        vectors = {name: clip.vector(name) for name in self.card.variants}
        for name, vector in vectors.items():
            shares += (
                self.tensors[f"usual.{name}"][0]
                if vector is None
                else vector @ self.tensors[f"weights.{name}"]
            )
        start, end = (time / SECOND for time in clip.span)
        looked = None
        if attention:
            cells = np.broadcast_to(shares, (1, CELLS, CELLS)) / CELLS**2
            looked = Attention([(start + end) / 2], [1.0], cells, next(iter(clip.pictures.values()), None))
        lacking = tuple(name for name, vector in vectors.items() if vector is None)
        return ClipScore(start, end, float(shares.mean()), looked, lacking)

    def sum_up(self, video: str, clips: Sequence[ClipScore], end: PieceEnd) -> VideoScore:
        """Raises VideoError where nothing could be scored. Lesser damage becomes a warning."""
        outcome = outcome_of([end], self.recipe().grid)
        if outcome.status == FAILED or not clips:
            raise VideoError(f"{video}: {outcome.reason}")
        warnings = [*self.card.warnings, *([f"In {video}, {outcome.reason}."] if outcome.reason else [])]
        for name, count in Counter(name for clip in clips for name in clip.lacking).items():
            lack = NO_SOUND if isinstance(self.card.variants[name], Audio) else NO_KEYWORDS
            if all(len(clip.lacking) == len(self.card.pathways) for clip in clips):
                raise VideoError(f"{video}: there is {lack}, and the model has nothing else to go by")
            warnings.append(
                f"In {video}, {plural(count, 'clip')} had {lack}, so {name} added what it does on average."
            )
        warnings += [_FLAT] if clips[0].attention and not any(map(window_of, self.card.pathways)) else []
        duration = outcome.duration_s or clips[-1].end_s
        card = self.card
        return VideoScore(video, self.name, card.target, warnings, duration, list(clips), card.usual_score)

    @cached_property
    def _here(self) -> Self:
        return self.routed(has_gpu)

    def _run(
        self, video: PathLike, name: str | None, threads: int | None, *, attention: bool, pictures: bool
    ) -> VideoScore:
        location, recipe = storage.absolute(os.fspath(video)), self._here.recipe(pictures=pictures)
        if not storage.stat(location):
            raise VideoError(f"{video}: there is no such file")
        clips = []
        for item in local_pass(location, recipe, threads=threads, cells=attention):
            if isinstance(item, Clip):
                clips.append(self.score_clip(item, attention=attention))
            else:
                end = item
        return self.sum_up(name or storage.printable(posixpath.basename(location)), clips, end)


def load_model(path: PathLike, *, name: str | None = None) -> Model:
    """Open a model in a folder or on object storage. It is called after its folder unless given a name."""
    location = storage.absolute(os.fspath(path))
    card, tensors = folder.load(location)
    for pathway in card.pathways:
        weights, variant = tensors.get(f"weights.{pathway}"), card.variants.get(pathway)
        size = GIST_SIZE if window_of(pathway) or isinstance(variant, Frames) else variant and variant.size
        others = {"bias", *[f"usual.{pathway}"] * bool(variant)}
        if weights is None or not others <= tensors.keys() or (size and weights.shape != (size,)):
            raise UsageError(f"{location} is damaged: its weights do not fit its card's {pathway}")
    return Model(name or storage.printable(posixpath.basename(location)), card, tensors)
