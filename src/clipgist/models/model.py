"""Loads a trained model, and scores videos with it."""

import os
import posixpath
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from clipgist import storage
from clipgist.encoders import networks
from clipgist.encoders.weights import RESNET_CELLS
from clipgist.errors import ClipgistError, UsageError, VideoError
from clipgist.extraction.local import local_pass
from clipgist.extraction.outcome import FAILED, outcome_of
from clipgist.extraction.spec import CLIPS, PREVIEWS, ChunkResult, Clip, ExtractionSpec, Output, outputs_of
from clipgist.features.base import Feature, Row, split_pathway, steps_of
from clipgist.inputs.downloads import title_of
from clipgist.inputs.sources import sounds_beside
from clipgist.messages import plural
from clipgist.models import builtin, folder
from clipgist.models.card import FOOTAGE_TENSORS, ModelCard
from clipgist.models.kinds.base import EncodedClip, ModelKind
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.models.scores import Attention, ClipScore, Query, ScoreOptions, VideoScore
from clipgist.results import short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.builtin import HIGHLIGHTS, MAX_QUERY_CHARACTERS
from clipgist.video.from_array import save_frames
from clipgist.video.spans import FULL, SECOND, ClipGrid

Caption = str | Sequence[str]
"""One or more descriptions of a video."""

OnProgress = Callable[[float], None]

_FLAT = "This model has no grid of the picture, so it cannot say where it looked, and its attention is flat."


class _Pass(NamedTuple):
    """Holds what one call of `score` or `attention` asks for."""

    name: str | None
    threads: int | None
    options: ScoreOptions
    pictures: bool
    progress: OnProgress | None
    frame_stats: bool = False


@dataclass(frozen=True)
class Model:
    """Scores videos. `load_model` and `train` return one."""

    name: str
    card: ModelCard
    tensors: folder.Tensors
    location: str
    """Its folder, or its name if it is built in. A model can be given wherever that is asked for."""
    routed_features: Mapping[str, Feature] | None = None
    """Its features, once `routed` has decided where their language models run. A card never says."""

    def __fspath__(self) -> str:
        return self.location

    def __repr__(self) -> str:
        card = self.card
        return short_repr(self, name=self.name, kind=card.kind, target=card.target, features=card.pathways)

    def score(
        self,
        video: PathLike | ArrayLike,
        *,
        fps: float | None = None,
        name: str | None = None,
        threads: int | None = None,
        caption: Caption = (),
        query: str | None = None,
        progress: OnProgress | None = None,
        frame_stats: bool = False,
    ) -> VideoScore:
        """Score every clip of a video, to its end.

        Args:
            video: A video or an image, as a file or as RGB uint8 values of shape (T, height, width, 3) or
                (height, width, 3).
            fps: The frame rate of an array of frames.
            name: What the result calls the video. By default, its file's name.
            threads: How many cores may decode and encode it. By default, all of them.
            caption: Descriptions of the video, for a model that reads them.
            query: What to look for, as in "a goal", with `builtin:highlights`. By default it is the title in
                the file's .info.json, if there is one. An empty text turns that off.
            progress: Called after each clip, with the seconds of video that are done.
            frame_stats: Whether to measure every frame too, so that highlights can be cut from the result
                without a second pass. It takes longer, and changes no score.

        Raises:
            VideoError: Nothing of the video could be scored.
        """
        options = self._options_for(video, caption, query)
        return self._run(
            video,
            fps,
            _Pass(name, threads, options, pictures=False, progress=progress, frame_stats=frame_stats),
        )

    def attention(
        self,
        video: PathLike | ArrayLike,
        *,
        fps: float | None = None,
        pictures: bool = True,
        reverse: bool = False,
        caption: Caption = (),
        query: str | None = None,
        progress: OnProgress | None = None,
    ) -> VideoScore:
        """Score every clip, and say where the model looked in each. A built-in one gives predicted gaze.

        Args:
            video: A video or an image, as `score` takes it.
            fps: The frame rate of an array of frames.
            pictures: Whether to keep each clip's average image, for a model that sees averages.
            reverse: Whether a network gets each clip's frames last first. They are reported in that order.
            caption: Descriptions of the video, for a model that reads them.
            query: What to look for, as `score` takes it.
            progress: Called after each clip, with the seconds of video that are done.
        """
        options = self._options_for(video, caption, query)
        options = options._replace(attention=True, reverse=reverse)
        return self._run(video, fps, _Pass(None, None, options, pictures, progress))

    def options(self, caption: Caption = (), query: str = "") -> ScoreOptions:
        """Return the options for captions and a query. Raise UsageError if the model has no use for them."""
        captions = tuple(filter(None, map(str.strip, [caption] if isinstance(caption, str) else caption)))
        if captions and not self.card.reads_captions:
            raise UsageError(f"the model {self.name} does not read captions; that takes --captions input")
        query = _tidied(query)
        if query and not self.scorer_class.reads_query:
            raise UsageError(f"the model {self.name} does not take a query; {HIGHLIGHTS} does")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise UsageError(f"a query may have at most {MAX_QUERY_CHARACTERS:,} characters")
        return ScoreOptions(captions=captions, query=Query(query) if query else None)

    def title_query(self, location: str, title: str | None = None) -> Query | None:
        """Return a video's title as a query, if the model takes one. By default it is in the .info.json."""
        if not self.scorer_class.reads_query:
            return None
        text = _tidied(title or title_of(location))[:MAX_QUERY_CHARACTERS]
        return Query(text, is_title=True) if text else None

    @property
    def scorer_class(self) -> type[ModelKind]:
        """Its kind."""
        return builtin.KINDS.get(self.location) or MODEL_KINDS[self.card.kind]

    @cached_property
    def scorer(self) -> ModelKind:
        """The instance of its kind, which holds the weights."""
        weights = {key: tensor for key, tensor in self.tensors.items() if not key.startswith(FOOTAGE_TENSORS)}
        return self.scorer_class(self.card, weights)

    def routed(self, has_gpus: Callable[[], bool]) -> Self:
        """Return the model ready for these machines. Raise UsageError if they cannot give its keywords."""
        features = {table: feature.routed(has_gpus) for table, feature in self.scorer.features.items()}
        return replace(self, routed_features=features)

    def spec(
        self, *, attention: bool = False, pictures: bool = False, frame_stats: bool = False
    ) -> ExtractionSpec:
        """Say what a pass must make of a video. Raise UsageError if the model needs more than a video.

        With `frame_stats`, it decodes and measures every frame, so that highlights need no second pass.
        """
        scorer = self.scorer
        features = self.routed_features or scorer.features
        outputs = [Output(CLIPS)]
        windows: list[str] = []
        for table, window in map(split_pathway, self.card.stored_pathways):
            if table not in features:
                raise UsageError(
                    f"the model {self.name} needs the imported vectors {table!r}, which a video does not "
                    "give; use `clipgist predict` on a store that has them"
                )
            outputs += outputs_of(table, features[table], [window or FULL])
            windows += features[table].needs([window] if window else features[table].parts).windows
        if pictures and windows and not scorer.attends_by_frame:
            outputs.append(Output(PREVIEWS, windows[0]))
        grid = ClipGrid.from_seconds(self.card.clips.clip_seconds, self.card.clips.stride_seconds)
        cells = attention and scorer.wants_cells
        return ExtractionSpec(
            grid,
            tuple(outputs),
            features,
            ending=True,
            samplings=scorer.samplings,
            cells=cells,
            frame_stats=frame_stats and grid.stride <= grid.length,
            fingerprints=False,
        )

    def reduce_clip(self, clip: Clip, options: ScoreOptions) -> Clip:
        """Return an encoded clip with its rows by pathway, and shrunk to what `sum_up` needs."""
        reduced = {}
        for pathway, feature in self._features.items():
            table, window = split_pathway(pathway)
            rows = [row for row in clip.rows.get(table, ()) if not window or row["window"] == window]
            rows = list(self.scorer.reduce(pathway, rows, options)) if rows else []
            reduced[pathway] = [_pooled(row, feature) for row in rows]
        return replace(clip, rows=reduced)

    def sum_up(
        self, video: str, location: str, clips: Sequence[Clip], end: ChunkResult, options: ScoreOptions
    ) -> VideoScore:
        """Score a video from all its reduced clips, and the result of decoding it.

        Raises:
            VideoError: Nothing could be scored. Lesser damage becomes a warning.
        """
        card = self.card
        grid = self.spec().grid
        outcome = outcome_of([end], grid)
        if outcome.status == FAILED or not clips:
            raise VideoError(f"{video}: {outcome.reason}")
        duration_s = outcome.duration_s or clips[-1].span.end / SECOND
        encoded = list(self._encoded(clips, grid, duration_s))
        lacking = [tuple(name for name, rows in clip.rows.items() if _has_blank(rows)) for clip in encoded]
        warnings = [*card.warnings, *([f"In {video}, {outcome.reason}."] if outcome.reason else [])]
        warnings += self._warn_of_blanks(video, lacking)
        values, maps, notes = self.scorer.score_video(encoded, options)
        if len(values) != len(clips) or not np.isfinite(values).all():
            raise ClipgistError(f"the model {self.name} did not give a finite score for each clip of {video}")
        warnings += notes
        is_flat = options.attention and maps is None
        if is_flat:
            warnings.append(_FLAT)
            maps = list(map(_flat_attention, encoded, values))
        scores = []
        for index, (clip, times) in enumerate(zip(clips, encoded, strict=True)):
            assert clip.flags
            picture = next(iter(clip.pictures.values()), None)
            attention = replace(maps[index], picture=picture) if maps else None
            scores.append(
                ClipScore(
                    times.start_s,
                    times.end_s,
                    float(values[index]),
                    attention,
                    lacking[index],
                    clip.flags,
                    times.closing,
                )
            )
        return VideoScore(
            video=video,
            model=self.name,
            model_id=card.id,
            target=card.target,
            warnings=warnings,
            duration_s=duration_s,
            clips=scores,
            usual_score=card.usual_score,
            kind=card.kind,
            location=location,
            label_std=card.label_std,
            attention_kind="contribution" if is_flat else self.scorer.attention_kind,
            attention_by_frame=self.scorer.attends_by_frame,
            frame_stats=end.frame_stats,
            filler=self.scorer.find_filler(encoded),
            query=options.query.text if options.query else "",
        )

    @cached_property
    def _features(self) -> dict[str, Feature]:
        """The feature behind each pathway, for a model that can score a video."""
        return {name: self.scorer.features[split_pathway(name)[0]] for name in self.card.stored_pathways}

    def _encoded(self, clips: Sequence[Clip], grid: ClipGrid, duration_s: float) -> Iterator[EncodedClip]:
        """Give each clip the frames that earlier ones brought for it, and its vectors."""
        stepped = {name: steps for name, feature in self._features.items() if (steps := steps_of(feature))}
        by_step = {name: {row["step"]: row for clip in clips for row in clip.rows[name]} for name in stepped}
        for clip in clips:
            shared = {
                name: [by_step[name][step] for step in steps.within(clip.span)]
                for name, steps in stepped.items()
            }
            rows = {**clip.rows, **shared}
            vectors = {name: _mean_vector(rows[name]) for name in rows}
            is_closing = clip.span.start != clip.number * grid.stride
            yield EncodedClip(
                clip.span.start / SECOND, clip.span.end / SECOND, vectors, rows, is_closing, duration_s
            )

    def _warn_of_blanks(self, video: str, lacking: Sequence[Sequence[str]]) -> Iterator[str]:
        for name, count in Counter(name for names in lacking for name in names).items():
            reason = self._features[name].blank_reason
            if all(len(names) == len(self._features) for names in lacking):
                raise VideoError(f"{video}: there is {reason}, and the model has nothing else to go by")
            clips = plural(count, "clip")
            yield f"In {video}, {clips} had {reason}, so {name} added what it does on average."

    @cached_property
    def _routed_locally(self) -> Self:
        return self.routed(networks.has_gpu)

    def _options_for(self, video: PathLike | ArrayLike, caption: Caption, query: str | None) -> ScoreOptions:
        options = self.options(caption, query or "")
        if query is None and isinstance(video, str | os.PathLike):
            return options._replace(query=self.title_query(storage.absolute(os.fspath(video))))
        return options

    def _run(self, video: PathLike | ArrayLike, fps: float | None, asked: _Pass) -> VideoScore:
        if isinstance(video, str | os.PathLike):
            if fps is not None:
                raise UsageError(f"fps is for an array of frames; {video} states its frame rate itself")
            return self._score_file(video, asked)
        with ExitStack() as cleanup:
            temporary = tempfile.mkdtemp(prefix="clipgist-")
            cleanup.callback(shutil.rmtree, temporary, ignore_errors=True)
            path = save_frames(video, fps, temporary)
            result = self._score_file(path, asked._replace(name=asked.name or "<array>"))
            if not asked.options.attention:
                return replace(result, location="")
            # Attention is drawn on frames that are read again, so the file lasts as long as the result.
            weakref.finalize(result, cleanup.pop_all().close)
            return result

    def _score_file(self, video: PathLike, asked: _Pass) -> VideoScore:
        location = storage.absolute(os.fspath(video))
        options = asked.options
        spec = self._routed_locally.spec(
            attention=options.attention, pictures=asked.pictures, frame_stats=asked.frame_stats
        )
        if not storage.stat(location):
            problem = (
                "this is a folder; name one video" if os.path.isdir(location) else "there is no such file"
            )
            raise VideoError(f"{video}: {problem}")
        needs_sound = any(spec.needs(table).sound for table in spec.features)
        sound = sounds_beside([location]).get(location) if needs_sound else None
        clips = []
        for item in local_pass(location, spec, threads=asked.threads, sound=sound):
            if isinstance(item, Clip):
                clips.append(self.reduce_clip(item, options))
                if asked.progress:
                    asked.progress(item.span.end / SECOND)
            else:
                end = item
        return self.sum_up(
            asked.name or storage.printable(posixpath.basename(location)), location, clips, end, options
        )


def _tidied(text: str) -> str:
    """Return text on one line, and as valid Unicode, which an argument or a JSON string need not be."""
    return " ".join(text.encode(errors="replace").decode().split())


def _pooled(row: Row, feature: Feature) -> Row:
    values = row.get("features")
    return row if values is None else row | {"features": feature.pool(values[None])[0]}


def _has_blank(rows: Sequence[Row]) -> bool:
    return any("features" in row and row["features"] is None for row in rows)


def _mean_vector(rows: Sequence[Row]) -> np.ndarray | None:
    vectors = [row.get("features") for row in rows]
    return None if any(vector is None for vector in vectors) else np.asarray(vectors).mean(axis=0)


def _flat_attention(clip: EncodedClip, score: float) -> Attention:
    cells = np.full((1, RESNET_CELLS, RESNET_CELLS), score / RESNET_CELLS**2)
    return Attention([(clip.start_s + clip.end_s) / 2], [1.0], cells)


def load_model(path: PathLike = HIGHLIGHTS, *, name: str | None = None) -> Model:
    """Open a model. It is called after its folder unless given a name.

    Args:
        path: A folder or a prefix that `train` wrote, `builtin:highlights` or `builtin:memorability`.
        name: What its results call it.
    """
    if isinstance(path, Model):
        # Its folder may hold a newer model by now.
        return replace(path, name=name) if name else path
    if builtin.is_builtin(given := os.fspath(path)):
        return Model(name or given, *builtin.load(given), given)
    location = storage.absolute(given)
    model = Model(name or storage.printable(posixpath.basename(location)), *folder.load(location), location)
    try:
        model.scorer.check()
    except ValueError as error:
        raise UsageError(f"{location} is damaged: {error}") from error
    return model
