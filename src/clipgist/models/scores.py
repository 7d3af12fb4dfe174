"""Holds the results of scoring a video."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.evaluation.means import video_means
from clipgist.labels.youtube import INVENTED
from clipgist.results import data_frame, short_repr
from clipgist.video.flags import Flags
from clipgist.video.frame_stats import FrameStats

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOMENTS = 5
_HEATMAP_BINS = 100
# A top moment beats its video's mean by this many standard deviations of the model's labels.
_MOMENT_MARGIN = 0.1
_UNFLAGGED = Flags(scene_cut=False, dark=False, covered=False)

AttentionKind = Literal["contribution", "attention", "gaze"]
"""What the cells of a clip hold: signed shares that add up to its score, a network's weights that add up to
1, or the predicted shares of people's gaze, which add up to 1 too."""


@dataclass(frozen=True)
class Query:
    """Holds a text that a video's best moments should show."""

    text: str
    is_title: bool = False
    """Whether it is only the video's title, which counts for less than what a user asks for."""


class ScoreOptions(NamedTuple):
    """Says what is asked of a model besides the video."""

    attention: bool = False
    reverse: bool = False
    captions: tuple[str, ...] = ()
    query: Query | None = None


@dataclass(frozen=True)
class Attention:
    """Says where a model looked in T pictures of a clip."""

    times_s: list[float]
    temporal: list[float]
    """Each picture's weight. They add up to 1."""
    spatial: NDArray[np.float64]
    """T x rows x columns values, of the model's `AttentionKind`."""
    crop: float = 1
    """The centred share of the picture's width and height that the cells tile."""
    picture: bytes | None = None
    """The clip's average image as a JPEG, if that is what the model saw."""

    def __repr__(self) -> str:
        return short_repr(self, shape=self.spatial.shape, crop=self.crop)


@dataclass(frozen=True)
class ClipScore:
    """Holds one clip's times in seconds, its score and its flags."""

    start_s: float
    end_s: float
    score: float
    attention: Attention | None = None
    lacking: tuple[str, ...] = ()
    """The pathways for which it had no sound or no keywords."""
    flags: Flags = _UNFLAGGED
    closing: bool = False
    """Whether it is the extra clip that is aligned to the video's end, which a store does not hold."""

    def __repr__(self) -> str:
        flags = {"flags": self.flag_names} if self.flag_names else {}
        return short_repr(self, start_s=self.start_s, end_s=self.end_s, score=self.score, **flags)

    @property
    def is_blank(self) -> bool:
        """Whether there is next to nothing to see for most of the clip."""
        return self.flags.dark or self.flags.covered

    @property
    def flag_names(self) -> list[str]:
        """The flags that are set, in words."""
        return [name.replace("_", " ") for name, is_set in self.flags._asdict().items() if is_set]

    @property
    def centre_s(self) -> float:
        """The time of its middle."""
        return (self.start_s + self.end_s) / 2

    def as_dict(self, *, attention: bool = True) -> dict[str, Any]:
        """Return it as it appears in JSON."""
        fields: dict[str, Any] = {"start_s": self.start_s, "end_s": self.end_s, "score": self.score}
        fields |= self.flags._asdict() | {"closing": self.closing}
        if attention and self.attention:
            fields |= {
                "times_s": self.attention.times_s,
                "temporal": self.attention.temporal,
                "spatial": self.attention.spatial.round(8).tolist(),
            }
        return fields


@dataclass(frozen=True)
class VideoScore:
    """Holds the scores of all of a video's clips."""

    video: str
    model: str
    target: str
    warnings: list[str]
    duration_s: float
    clips: list[ClipScore]
    usual_score: float
    """The mean of what the model learnt from."""
    kind: str
    location: str = ""
    """The file, which is read again for the frames that attention is drawn on."""
    label_std: float = 0
    """The standard deviation of what the model learnt from, which is the scale of its scores."""
    attention_kind: AttentionKind = "contribution"
    attention_by_frame: bool = False
    """Whether attention has a map for each of some frames, and not one for each whole clip."""
    frame_stats: FrameStats | None = field(default=None, compare=False)
    """What the pass saw of each frame, if it saw them all. Highlights are cut by it."""
    query: str = ""
    """The text that the model looked for, which is the video's title unless another was given."""
    model_id: str = ""
    """The `id` in the model's card."""
    filler: Mapping[float, bool] = field(default_factory=dict)
    """Whether each frame that the model judged is filler, such as a title, by its time in seconds."""

    def __repr__(self) -> str:
        return short_repr(
            self,
            video=self.video,
            model=self.model,
            target=self.target,
            score=self.score,
            clips=len(self.clips),
            warnings=self.warnings,
        )

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each clip, with its times in seconds, its score and its flags."""
        return data_frame([{"video": self.video} | clip.as_dict(attention=False) for clip in self.clips])

    def plot(self, *, attention: bool = True) -> "Figure":
        """Draw the scores over time, and with `attention` where the model looked, if the result has that."""
        from clipgist.models.plots.timeline import attention_figure, timeline_figure

        if attention and self.clips[0].attention:
            return attention_figure(self)
        return timeline_figure(self)

    @property
    def is_signed(self) -> bool:
        """Whether attention is each cell's signed share of the score, and not weights that add up to 1."""
        return self.attention_kind == "contribution"

    @property
    def is_gaze(self) -> bool:
        """Whether the maps say where people are likely to look, and not what made the score."""
        return self.attention_kind == "gaze"

    @property
    def crop(self) -> float:
        """The centred share of the picture's width and height that the cells of attention tile."""
        return self.clips[0].attention.crop if self.clips[0].attention else 1

    def effects(self, clip: ClipScore) -> NDArray[np.float64]:
        """Return a clip's T x rows x columns attention. Signed shares become distances from the usual."""
        if clip.attention is None:
            raise ValueError("the video was scored without attention")
        cells = clip.attention.spatial
        return cells - self.usual_score / cells.size if self.is_signed else cells

    @property
    def score(self) -> float:
        """The video's score, which is the mean over its clips, less blank ones and the closing one."""
        clips = [clip for clip in self.clips if not clip.closing] or self.clips[-1:]
        is_blank = [clip.is_blank for clip in clips]
        return float(video_means([clip.score for clip in clips], np.zeros(len(clips), np.intp), is_blank)[0])

    def top_moments(self, count: int = MOMENTS) -> list[ClipScore]:
        """Return the curve's peaks that stand out, best first. No two overlap, and there may be none.

        A peak stands out if it beats the model's usual score, is in the better half of this video's clips,
        and beats their mean by a margin. Blank footage takes no part.
        """
        has_picture = self._has_picture()
        if not has_picture.any():
            return []
        scores = np.where(has_picture, [clip.score for clip in self.clips], -np.inf)
        padded = np.pad(scores, 1, constant_values=-np.inf)
        is_peak = (scores > padded[:-2]) & (scores >= padded[2:])
        threshold = max(self.usual_score, scores[has_picture].mean() + _MOMENT_MARGIN * self.label_std)
        stands_out = (scores > threshold) & (scores >= np.median(scores[has_picture]))
        peaks = compress(self.clips, is_peak & stands_out)
        chosen: list[ClipScore] = []
        for clip in sorted(peaks, key=lambda clip: -clip.score):
            if len(chosen) == count:
                break
            if not any(other.start_s < clip.end_s and clip.start_s < other.end_s for other in chosen):
                chosen.append(clip)
        return chosen

    def pictured_clips(self, count: int = MOMENTS) -> list[ClipScore]:
        """Return the clips on which attention is drawn: the top moments, or else the one best clip."""
        clips = list(compress(self.clips, self._has_picture())) or self.clips
        return self.top_moments(count) or [max(clips, key=lambda clip: clip.score)]

    def _has_picture(self) -> NDArray[np.bool_]:
        """Say which clips are not blank, nor partly so by reaching the middle of a blank one."""
        centres = [clip.centre_s for clip in self.clips if clip.is_blank]
        return np.array(
            [bisect_left(centres, clip.start_s) == bisect_right(centres, clip.end_s) for clip in self.clips],
            bool,
        )

    def as_dict(self, moments: int = MOMENTS, *, maps: bool = True) -> dict[str, Any]:
        """Return it as `--json` prints it and the service answers, or else without the clips' `maps`."""
        fields = {
            "video": self.video,
            "model": self.model,
            "model_id": self.model_id,
            "kind": self.kind,
            "target": self.target,
            "score": self.score,
            "usual_score": self.usual_score,
            "warnings": self.warnings,
            "duration_s": self.duration_s,
            "query": self.query or None,
            "top_moments": [clip.as_dict(attention=False) for clip in self.top_moments(moments)],
            "clips": [clip.as_dict(attention=maps) for clip in self.clips],
        }
        if self.clips[0].attention:
            fields["attention_kind"] = self.attention_kind
            fields["attention_by_frame"] = self.attention_by_frame
            fields["attention_crop"] = self.crop
        return fields

    def as_info(self) -> dict[str, Any]:
        """Return an info file, marked as no viewer's in case it is ever read back as labels."""
        info = {
            "id": self.video.rpartition(".")[0] or self.video,
            "duration": self.duration_s,
            INVENTED: True,
            "clipgist_model_id": self.model_id,
        }
        return info | {"clipgist_model": self.model, "warnings": self.warnings, "heatmap": self.heatmap()}

    def heatmap(self) -> list[dict[str, float]]:
        """Return the curve in yt-dlp's layout, scaled from 0 to 1. Blank footage is at its lowest."""
        edges = np.linspace(0, self.duration_s, _HEATMAP_BINS + 1)
        centres, scores = np.array([(clip.centre_s, clip.score) for clip in self.clips]).T
        if (has_picture := self._has_picture()).any():
            scores[~has_picture] = scores[has_picture].min()
        # A long video's bin spans many clips, all of which must count.
        steps = max(2 * len(scores) // _HEATMAP_BINS, 1)
        times = edges[:-1, None] + (np.arange(steps) + 0.5) / steps * edges[1]
        values = np.interp(times, centres, scores).mean(axis=1)
        values = (values - values.min()) / np.ptp(values) if np.ptp(values) else np.ones_like(values)
        return [
            {"start_time": round(start, 3), "end_time": round(end, 3), "value": value}
            for start, end, value in zip(
                edges[:-1].tolist(), edges[1:].tolist(), values.tolist(), strict=True
            )
        ]
