"""Ridge regression: a clip's score is a weighted sum of its features, so each cell's share is exact."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from clipgist.arrays import Floats
from clipgist.errors import UsageError
from clipgist.features.base import Row
from clipgist.messages import plural
from clipgist.models.kinds.base import ClipColumns, EncodedClip, ModelKind, Scores
from clipgist.models.regridding import regrid
from clipgist.models.scores import Attention, ScoreOptions
from clipgist.models.settings import TrainSettings
from clipgist.settings.corpus import CorpusSettings
from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix, Vectors

if TYPE_CHECKING:
    from clipgist.models.fitted import Fitted, TrainingData


class _Layer(NamedTuple):
    """Holds how far each cell of one pathway's pictures moves a clip's score from the usual."""

    effects: Floats
    """Pictures x rows x columns."""
    times_s: list[float] | None
    """None for an average image."""
    seen_share: float


class Ridge(ModelKind):
    """Has a `bias`, and for each pathway its `weights` and its `usual` share of a score."""

    kind: ClassVar = "ridge"
    options: ClassVar = frozenset({"features", "alpha"})
    cross_validates: ClassVar = True

    @classmethod
    def default_settings(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return CorpusSettings.PAPER if given.get("preset") == "paper" else {}

    @classmethod
    def fit(cls, data: "TrainingData", settings: TrainSettings) -> "Fitted":
        from clipgist.models.ridge_fitting import fit_ridge

        return fit_ridge(data, settings)

    def check(self) -> None:
        if self.card.network:
            raise ValueError(f"its network does not fit a model of kind {self.kind}")
        for name in self.card.pathways:
            feature = self.feature_of(name)
            is_whole = {"bias", f"weights.{name}"} <= self.tensors.keys()
            if not is_whole or (feature and self._weights(name).shape != (feature.size,)):
                raise ValueError(f"its weights do not fit its card's {name}")

    @property
    def wants_cells(self) -> bool:
        return True

    def reduce(self, pathway: str, rows: Sequence[Row], options: ScoreOptions) -> list[Row]:
        """Turn each cell's features into the share that the pathway would have if all were like it."""
        weights = self._weights(pathway)
        return [row | {"cells": row["cells"] @ weights} if "cells" in row else row for row in rows]

    def score_video(self, clips: Sequence[EncodedClip], options: ScoreOptions) -> Scores:
        shares = {name: np.array([self._share(clip, name) for clip in clips]) for name in self.card.pathways}
        scores = self._add_up(shares)
        if not options.attention:
            return Scores(scores)
        layers = [self._layers(clip) for clip in clips]
        if not all(layers):
            return Scores(scores)
        return Scores(scores, list(map(_attention, clips, layers, scores)))

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        """Weigh each part of the store as it is read, so that no pathway's matrix is ever held."""
        vectors = Vectors(store)
        clip_ids = clips["clip_id"].tolist()
        shares = {}
        warnings = []
        is_missing = np.zeros(len(clip_ids), bool)
        is_all_blank = np.ones(len(clip_ids), bool)
        for name in self.card.pathways:
            stored = vectors.require(name, self.feature_of(name))
            shares[name] = vectors.mapped(stored, clip_ids, partial(self._weigh, name))[:, 0].astype(float)
            blank = vectors.blank(stored, clip_ids)
            is_missing |= np.isnan(shares[name]) & ~blank
            is_all_blank &= blank
            if count := int(blank.sum()):
                warnings.append(
                    f"{plural(count, 'clip')} had no {name}, which added what it does on average."
                )
        return Scores(np.where(is_missing | is_all_blank, np.nan, self._add_up(shares)), None, warnings)

    def _weights(self, pathway: str) -> Floats:
        return np.asarray(self.tensors[f"weights.{pathway}"], float)

    def _usual(self, pathway: str) -> float:
        """Return a pathway's mean share. The oldest models, whose gist is never blank, do not have it."""
        return float(self.tensors.get(f"usual.{pathway}", [0])[0])

    def _share(self, clip: EncodedClip, pathway: str) -> float:
        vector = clip.vectors[pathway]
        return np.nan if vector is None else float(vector @ self._weights(pathway))

    def _weigh(self, pathway: str, matrix: Matrix) -> Matrix:
        weights = self._weights(pathway)
        if matrix.shape[1] != len(weights):
            raise UsageError(
                f"{pathway} has {matrix.shape[1]} values in the store, and {len(weights)} in the model"
            )
        return np.asarray(matrix @ weights[:, None], np.float32)

    def _add_up(self, shares: Mapping[str, Floats]) -> Floats:
        """Add each pathway's share of each clip to the bias. Where that is NaN, its usual share stands in."""
        filled = [np.nan_to_num(values, nan=self._usual(name)) for name, values in shares.items()]
        return np.asarray(self.tensors["bias"][0] + np.sum(filled, axis=0))

    def _layers(self, clip: EncodedClip) -> list[_Layer]:
        layers = []
        for name, rows in clip.rows.items():
            if (feature := self.feature_of(name)) and all("cells" in row for row in rows):
                shares = np.stack([row["cells"] for row in rows])
                times = [row["time_s"] for row in rows] if "time_s" in rows[0] else None
                layers.append(_Layer((shares - self._usual(name)) / shares.size, times, feature.seen_share))
        return layers


def _attention(clip: EncodedClip, layers: Sequence[_Layer], score: float) -> Attention:
    """Add up the layers on the finest of their grids. What has no place is spread evenly."""
    side = max(max(layer.effects.shape[1:]) for layer in layers)
    crop = max(layer.seen_share for layer in layers)
    times = next((layer.times_s for layer in layers if layer.times_s), [(clip.start_s + clip.end_s) / 2])
    cells = np.zeros((len(times), side, side))
    for layer in layers:
        effects = regrid(layer.effects, side, layer.seen_share / crop)
        cells += effects if layer.times_s == times else effects.sum(axis=0) / len(times)
    strengths = np.abs(cells).sum(axis=(1, 2)) + 1e-300
    cells += (score - cells.sum()) / cells.size
    return Attention(times, (strengths / strengths.sum()).tolist(), cells, crop)
