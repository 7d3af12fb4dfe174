"""Ridge regression: a clip's score is a weighted sum of its features, so each cell's share is exact."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.errors import UsageError
from clipgist.evaluation.derived import CONTEXT, POSITION, DerivedVectors, distances, lengths_of, timeline_of
from clipgist.evaluation.timeline import POSITION_SIZE, Timeline, position_basis
from clipgist.features.base import Row
from clipgist.messages import plural
from clipgist.models.card import START, START_TENSORS, Start
from clipgist.models.context import OWN, share_columns
from clipgist.models.kinds.base import ClipColumns, EncodedClip, ModelKind, Scores, columns_of
from clipgist.models.regridding import regrid
from clipgist.models.scores import Attention, ScoreOptions
from clipgist.models.settings import TrainSettings
from clipgist.models.starting import score_frames, smoothed
from clipgist.settings.corpus import CorpusSettings
from clipgist.store.reader import Store
from clipgist.store.vectors import Matrix, Vectors
from clipgist.video.spans import ClipGrid

if TYPE_CHECKING:
    from clipgist.models.fitted import Fitted, TrainingData

_ONE_CLIP = (
    "This model goes by where a clip lies in its video or by the clips around it, and a video of one clip "
    "has neither. Score the whole video that it was cut from."
)
_OTHER_CUTTING = (
    "The store has another stride than the model's own, or is trimmed more. So its clips have other "
    "neighbours, and their scores can differ from those of the files."
)


class _Layer(NamedTuple):
    """Holds how far each cell of one pathway's pictures moves a clip's score from the usual."""

    effects: Floats
    """Pictures x rows x columns."""
    times_s: list[float] | None
    """None for an average image."""
    seen_share: float


class Ridge(ModelKind):
    """Has a `bias`, and for each input its `weights` and its `usual` share of a score.

    An input that is seen in context also has the weights of its `context`. A pathway then has the `sketch`
    in which its `distances` from other clips are taken.
    """

    kind: ClassVar = "ridge"
    options: ClassVar = frozenset({"features", "alpha"})
    cross_validates: ClassVar = True

    @classmethod
    def default_settings(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return CorpusSettings.PAPER if given.get("preset") == "paper" else {}

    @classmethod
    def choose_pathways(cls, vectors: DerivedVectors, settings: TrainSettings) -> list[str]:
        from clipgist.models.inputs import required_pathways

        return required_pathways(vectors, settings)

    @classmethod
    def fit(cls, data: "TrainingData", settings: TrainSettings) -> "Fitted":
        from clipgist.models.inputs import Inputs, inputs_for
        from clipgist.models.ridge_fitting import fit_ridge
        from clipgist.models.stacked_fitting import fit_stacked

        inputs = inputs_for(data.vectors, data.corpus, data.pathways, settings)
        if inputs == Inputs(data.pathways, [], None):
            return fit_ridge(data, settings)
        return fit_stacked(data, settings, inputs)

    def check(self) -> None:
        if self.card.network:
            raise ValueError(f"its network does not fit a model of kind {self.kind}")
        sizes = {
            name: one.size if (one := self.feature_of(name)) else None for name in self.card.stored_pathways
        }
        if self._has_position:
            sizes[POSITION] = POSITION_SIZE
        if self._start:
            sizes[START] = 1
        for name, size in sizes.items():
            is_whole = {"bias", f"weights.{name}"} <= self.tensors.keys()
            if not is_whole or (size and self._weights(name).shape != (size,)):
                raise ValueError(f"its weights do not fit its card's {name}")
        inputs = {key.partition(".")[2] for key in self.tensors if key.startswith("weights.")}
        has_context = any(key.startswith("context.") for key in self.tensors)
        if inputs != sizes.keys() or has_context != self._has_context:
            raise ValueError("its weights do not fit its card's pathways")

    @property
    def wants_cells(self) -> bool:
        return True

    def reduce(self, pathway: str, rows: Sequence[Row], options: ScoreOptions) -> list[Row]:
        """Turn each cell's features into the share that the pathway would have if all were like it."""
        weights = self._weights(pathway)
        return [row | {"cells": row["cells"] @ weights} if "cells" in row else row for row in rows]

    def score_video(self, clips: Sequence[EncodedClip], options: ScoreOptions) -> Scores:
        readings = {
            name: np.array([self._read_clip(clip, name) for clip in clips])
            for name in self.card.stored_pathways
        }
        scores = self._add_up(readings, columns_of(clips), {"": clips[0].video_length_s or clips[-1].end_s})
        warnings = [_ONE_CLIP] if len(clips) == 1 and (self._has_position or self._has_context) else []
        layers = [self._layers(clip) for clip in clips] if options.attention else [[]]
        if not all(layers):
            return Scores(scores, None, warnings)
        return Scores(scores, list(map(_attention, clips, layers, scores)), warnings)

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        """Weigh each part of the store as it is read, so that no pathway's matrix is ever held."""
        vectors = Vectors(store)
        clip_ids = clips["clip_id"].tolist()
        readings = {}
        warnings = self._other_cutting(store)
        is_missing = np.zeros(len(clip_ids), bool)
        is_all_blank = np.full(len(clip_ids), bool(self.card.stored_pathways))
        for name in self.card.stored_pathways:
            stored = vectors.require(name, self.feature_of(name))
            readings[name] = vectors.mapped(stored, clip_ids, partial(self._read, name)).astype(float)
            blank = vectors.blank(stored, clip_ids)
            is_missing |= np.isnan(readings[name][:, 0]) & ~blank
            is_all_blank &= blank
            if count := int(blank.sum()):
                warnings.append(
                    f"{plural(count, 'clip')} had no {name}, which added what it does on average."
                )
        if (is_missing | is_all_blank).all():
            return Scores(np.full(len(clip_ids), np.nan), None, warnings)
        scores = self._add_up(readings, clips, lengths_of(store) if self.card.derived else {})
        return Scores(np.where(is_missing | is_all_blank, np.nan, scores), None, warnings)

    @property
    def _start(self) -> Start | None:
        return self.card.derived.start if self.card.derived else None

    @property
    def _has_position(self) -> bool:
        return bool(self.card.derived and POSITION in self.card.derived.pathways)

    @property
    def _has_context(self) -> bool:
        return bool(self.card.derived and CONTEXT in self.card.derived.pathways)

    def _other_cutting(self, store: Store) -> list[str]:
        """Warn if a store lacks clips that are part of the others' context when a file is scored."""
        if not self.card.derived or not (self._has_context or self._start):
            return []
        cutting = store.card["clips"]
        is_trimmed_more = cutting["trim_seconds"] > self.card.derived.trim_seconds
        return (
            [_OTHER_CUTTING]
            if is_trimmed_more or cutting["stride_seconds"] != self.card.clips.stride_seconds
            else []
        )

    def _weights(self, pathway: str) -> Floats:
        return np.asarray(self.tensors[f"weights.{pathway}"], float)

    def _usual(self, pathway: str) -> float:
        """Return a pathway's mean share. The oldest models, whose gist is never blank, do not have it."""
        return float(self.tensors.get(f"usual.{pathway}", [0])[0])

    def _read(self, pathway: str, matrix: Matrix) -> Matrix:
        """Return for each of a pathway's rows its share, then any sketch, then any score of the start."""
        weights = self._weights(pathway)
        if matrix.shape[1] != len(weights):
            raise UsageError(
                f"{pathway} has {matrix.shape[1]} values in the store, and {len(weights)} in the model"
            )
        parts: list[NDArray[np.floating]] = [matrix @ weights[:, None]]
        if f"sketch.{pathway}" in self.tensors:
            parts.append(matrix @ self.tensors[f"sketch.{pathway}"])
        if self._start and self._start.pathway == pathway:
            copies = {
                k.removeprefix(START_TENSORS): one
                for k, one in self.tensors.items()
                if k.startswith(START_TENSORS)
            }
            parts.append(score_frames(copies, matrix))
        return np.hstack(parts, dtype=np.float32)

    def _read_clip(self, clip: EncodedClip, pathway: str) -> Floats:
        """Return the mean of `_read` over a clip's rows, as a store gives it, or NaN for a blank clip."""
        if clip.vectors[pathway] is None:
            any_vector = np.ones((1, len(self._weights(pathway))), np.float32)
            return np.full(self._read(pathway, any_vector).shape[1], np.nan)
        frames = [row["features"] for row in clip.rows.get(pathway, ())] or [clip.vectors[pathway]]
        return np.asarray(self._read(pathway, np.stack(frames)).mean(axis=0, dtype=float))

    def _add_up(
        self, readings: Mapping[str, Floats], clips: ClipColumns, lengths_s: Mapping[str, float]
    ) -> Floats:
        """Add each input's share of each clip to the bias. Where that is NaN, its usual share stands in."""
        shares = {name: values[:, 0] for name, values in readings.items()}
        if derived := self.card.derived:
            cutting = self.card.clips
            grid = ClipGrid.from_seconds(cutting.clip_seconds, cutting.stride_seconds, derived.trim_seconds)
            timeline = timeline_of(clips, lengths_s, grid)
            if derived.start:
                smooth = smoothed(derived.start, readings[derived.start.pathway][:, -1:], timeline)
                shares[START] = smooth @ self._weights(START)
            if self._has_context:
                shares = {
                    name: self._in_context(name, shares[name], readings.get(name), timeline)
                    for name in shares
                }
            if self._has_position:
                shares[POSITION] = position_basis(timeline.positions) @ self._weights(POSITION)
        filled = [np.nan_to_num(values, nan=self._usual(name)) for name, values in shares.items()]
        return np.asarray(self.tensors["bias"][0] + np.sum(filled, axis=0))

    def _in_context(self, name: str, shares: Floats, readings: Floats | None, timeline: Timeline) -> Floats:
        stride_s = self.card.clips.stride_seconds
        columns = share_columns(timeline, shares - self._usual(name), stride_s)
        if readings is not None:
            sketched = readings[:, 1 : 1 + self.tensors[f"sketch.{name}"].shape[1]]
            columns = np.hstack(
                [columns, distances(timeline, sketched, stride_s) - self.tensors[f"distances.{name}"]]
            )
        return np.asarray(self._usual(name) + columns @ self.tensors[f"context.{name}"])

    def _own_weight(self, pathway: str) -> float:
        """Return how much a clip's own share counts in its score, beside those of the clips around it."""
        return float(self.tensors[f"context.{pathway}"][: len(OWN)] @ OWN) if self._has_context else 1

    def _layers(self, clip: EncodedClip) -> list[_Layer]:
        layers = []
        for name, rows in clip.rows.items():
            if (feature := self.feature_of(name)) and all("cells" in row for row in rows):
                shares = np.stack([row["cells"] for row in rows])
                times = [row["time_s"] for row in rows] if "time_s" in rows[0] else None
                effects = self._own_weight(name) * (shares - self._usual(name)) / shares.size
                layers.append(_Layer(effects, times, feature.seen_share))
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
