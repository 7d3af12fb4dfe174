"""A trained model: what it needs of a video, and what it makes of that."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipgist import storage
from clipgist.encoders.weights import GIST_SIZE
from clipgist.errors import UsageError, VideoError
from clipgist.features.local import local_pass
from clipgist.features.outcome import FAILED, outcome_of
from clipgist.features.work import CLIPS, GIST, PREVIEWS, Clip, Output, PieceEnd, Recipe, window_of
from clipgist.models import folder
from clipgist.models.card import ModelCard
from clipgist.models.scores import Attention, ClipScore, VideoScore
from clipgist.settings.base import PathLike
from clipgist.store.card import FEATURES
from clipgist.video.spans import SECOND, ClipGrid

CELLS = 7


@dataclass(frozen=True)
class Model:
    name: str
    card: ModelCard
    tensors: folder.Tensors

    def score(self, video: PathLike, *, name: str | None = None, threads: int | None = None) -> VideoScore:
        """Every clip's score, to the video's end. `threads` decode it; by default, one for each core."""
        return self._run(video, name, threads, attention=False, pictures=False)

    def attention(self, video: PathLike, *, pictures: bool = True) -> VideoScore:
        """The scores, each with the share that every part of the picture has in it."""
        return self._run(video, None, None, attention=True, pictures=pictures)

    def recipe(self, *, pictures: bool = False) -> Recipe:
        """What the pass must make of a video. Raises UsageError for a model that needs more than a video."""
        windows = [window for name in self.card.pathways if (window := window_of(name))]
        if imported := [name for name in self.card.pathways if not window_of(name)]:
            raise UsageError(
                f"the model {self.name} needs the imported vectors {imported[0]!r}, which a video does not "
                "give; use `clipgist predict` on a store that has them"
            )
        if any(FEATURES.get(feature) != made for feature, made in self.card.features.items()):
            raise UsageError(f"the model {self.name} learnt from other features than this clipgist makes")
        outputs = [Output(CLIPS), *(Output(GIST, window) for window in windows)]
        outputs += [Output(PREVIEWS, windows[0])] if pictures else []
        cutting = self.card.clips
        return Recipe(
            ClipGrid.from_seconds(cutting.clip_seconds, cutting.stride_seconds), tuple(outputs), True
        )

    def score_clip(self, clip: Clip) -> ClipScore:
        """Of an encoded clip. It has attention where the clip's features are by cell."""
        shares = self.tensors["bias"][0] + sum(
            np.asarray(gist.features) @ self.tensors[f"weights.{GIST}:{window}"]
            for gist in clip.gists
            for window in gist.windows
        )
        start, end = (time / SECOND for time in clip.span)
        attention = None
        if shares.ndim:
            picture = next(iter(clip.pictures.values()), None)
            attention = Attention([(start + end) / 2], [1.0], shares[None] / CELLS**2, picture)
        return ClipScore(start, end, float(shares.mean()), attention)

    def sum_up(self, video: str, clips: Sequence[ClipScore], end: PieceEnd) -> VideoScore:
        """Raises VideoError where nothing could be scored. Lesser damage becomes a warning."""
        outcome = outcome_of([end], self.recipe().grid)
        if outcome.status == FAILED or not clips:
            raise VideoError(f"{video}: {outcome.reason}")
        warnings = [*self.card.warnings, *([f"In {video}, {outcome.reason}."] if outcome.reason else [])]
        duration = outcome.duration_s or clips[-1].end_s
        card = self.card
        return VideoScore(video, self.name, card.target, warnings, duration, list(clips), card.usual_score)

    def _run(
        self, video: PathLike, name: str | None, threads: int | None, *, attention: bool, pictures: bool
    ) -> VideoScore:
        location, recipe = storage.absolute(os.fspath(video)), self.recipe(pictures=pictures)
        if not storage.stat(location):
            raise VideoError(f"{video}: there is no such file")
        clips = []
        for item in local_pass(location, recipe, threads=threads, cells=attention):
            if isinstance(item, Clip):
                clips.append(self.score_clip(item))
            else:
                end = item
        return self.sum_up(name or storage.printable(posixpath.basename(location)), clips, end)


def load_model(path: PathLike, *, name: str | None = None) -> Model:
    """Open a model in a folder or on object storage. It is called after its folder unless given a name."""
    location = storage.absolute(os.fspath(path))
    card, tensors = folder.load(location)
    for pathway in card.pathways:
        weights = tensors.get(f"weights.{pathway}")
        if weights is None or "bias" not in tensors or (window_of(pathway) and weights.shape != (GIST_SIZE,)):
            raise UsageError(f"{location} is damaged: its weights do not fit its card's {pathway}")
    return Model(name or storage.printable(posixpath.basename(location)), card, tensors)
