"""Reads a store's labelled clips as a corpus, and applies the rules that leave clips out."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats, Indices, Mask
from clipgist.errors import UsageError
from clipgist.evaluation.means import video_means
from clipgist.inputs.blacklist import read_blacklist
from clipgist.inputs.identity import apply_blacklist
from clipgist.labels.heatmap import Heatmap
from clipgist.labels.lift import is_comparable
from clipgist.messages import abbreviate_list, plural
from clipgist.settings.corpus import REPLAY_TARGETS, VIDEO_TARGETS, ClipSelection, ReplayTarget, Target
from clipgist.store.blacklist import describe_overruns
from clipgist.store.curves import Curves, read_heatmaps
from clipgist.store.reader import Store
from clipgist.store.schemas import LABELS
from clipgist.video.spans import END_TOLERANCE, SECOND

Note = Callable[[str], None]


@dataclass(frozen=True)
class LabelledVideo:
    """Holds a video's label and its duration in seconds."""

    video_id: str
    heatmap: Heatmap
    """The curve that moments are ranked against: its lift if that is the target, and otherwise as given.

    It is flat where the label is one score for the whole video.
    """
    seconds: float
    given: Heatmap | None = None
    """The curve as it was given, where `heatmap` is its lift."""

    @property
    def raw(self) -> Heatmap:
        """The curve as it was given."""
        return self.given or self.heatmap

    @property
    def title(self) -> str:
        """The video's title, or its id if it has none."""
        return self.heatmap.title or self.video_id


@dataclass(frozen=True)
class Corpus:
    """Holds labelled clips as columns, with a row for each clip in order of video and time."""

    clips: dict[str, NDArray[Any]]
    """The columns of `clips/`, with `centre_s` and each target.

    Once its videos are grouped it also has `footage`, and once they are split, `role`.
    """
    videos_by_id: dict[str, LabelledVideo]
    target: Target = "heat"

    def __len__(self) -> int:
        return len(self.clips["clip_id"])

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.clips[column]

    def where(self, rows: Mask | slice | Indices) -> Self:
        """Return the corpus of the chosen rows."""
        return replace(self, clips={name: column[rows] for name, column in self.clips.items()})

    def by_video(self) -> Iterator[tuple[LabelledVideo, slice]]:
        """Yield each video with the slice of its rows."""
        stop = 0
        for video_id, count in Counter(self["video_id"].tolist()).items():
            yield self.videos_by_id[video_id], slice(stop, stop := stop + count)

    @property
    def videos(self) -> list[LabelledVideo]:
        """The videos that have clips here, in order."""
        return [video for video, _ in self.by_video()]

    @property
    def groups(self) -> Indices:
        """The index in `videos` of each clip's video, as (clips,)."""
        counts = [rows.stop - rows.start for _, rows in self.by_video()]
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def footage(self) -> Indices:
        """The footage group of each clip, numbered from 0, as (clips,).

        A group is the videos that share footage. Until the corpus is grouped, each video is a group.
        """
        if "footage" not in self.clips:
            return self.groups
        return np.unique(self["footage"], return_inverse=True)[1]

    @property
    def video_footage(self) -> Indices:
        """The footage group of each video, as (videos,)."""
        return self.footage[[rows.start for _, rows in self.by_video()]]

    @property
    def curve_name(self) -> str:
        """The column by which moments are ranked. `weighted` ranks a video's moments as `heat` does."""
        return "lift" if self.target == "lift" else "heat"

    @property
    def curve(self) -> Floats:
        """Each clip's value on its video's `heatmap`, as (clips,)."""
        return self[self.curve_name]

    @property
    def invented(self) -> bool:
        """Whether any video's labels are invented."""
        return any(video.heatmap.invented for video in self.videos)

    @property
    def has_video_labels(self) -> bool:
        """Whether the target is one score for each whole video."""
        return self.target in VIDEO_TARGETS

    def per_label(self, *values: Floats) -> tuple[list[Floats], Indices]:
        """Return (clips,) arrays with one value for each label, and the footage group of each label.

        Where the target labels whole videos, these are the videos' means. Otherwise they are unchanged.
        """
        if not self.has_video_labels:
            return list(values), self.footage
        # A flag that the store does not hold is None, which counts as unset.
        is_blank = self["dark"].astype(bool) | self["covered"].astype(bool)
        return [video_means(column, self.groups, is_blank) for column in values], self.video_footage


def labelled_corpus(curves: Curves, target: Target = "heat") -> Corpus:
    """Return every clip that has a label, before any corpus rule is applied."""
    clips = {name: curves.clips[name].to_numpy() for name in curves.clips.column_names} | curves.targets
    heatmaps = curves.heatmaps
    if target in VIDEO_TARGETS:
        heatmaps = {
            video_id: Heatmap(video_id, "", (0,), (curves.lengths[video_id].seconds,), (score,))
            for video_id, score in curves.scores.get(target, {}).items()
            if video_id in curves.rows
        }
    videos_by_id = {}
    for video_id, heatmap in heatmaps.items():
        seconds, exact = curves.lengths[video_id]
        seconds = seconds if exact else max(seconds, heatmap.length)
        if target == "lift":
            videos_by_id[video_id] = LabelledVideo(video_id, curves.lifts[video_id], seconds, heatmap)
        else:
            videos_by_id[video_id] = LabelledVideo(video_id, heatmap, seconds)
    corpus = Corpus(clips | {"centre_s": curves.centres}, videos_by_id, target)
    return corpus.where(~np.isnan(corpus[target if corpus.has_video_labels else "heat"]))


def stored_targets(store: Store) -> list[Target]:
    """Return the targets for which the store has any label, with whole-video ones first."""
    targets = VIDEO_TARGETS + REPLAY_TARGETS
    labels = store.table(LABELS, targets)
    # Every curve has a lift, though an older store's `labels/` lacks that column.
    columns = {target: "heat" if target == "lift" else target for target in targets}
    return [target for target in targets if labels[columns[target]].null_count < labels.num_rows]


def require_target(store: Store, name: str) -> Target:
    """Return the target of this name. Raise UsageError if the store has no such labels."""
    stored = stored_targets(store)
    if name not in stored:
        advice = (
            f"choose among {', '.join(stored)} with --target" if stored else "add some with `clipgist labels`"
        )
        raise UsageError(f"{store.location} has no {name} labels; {advice}")
    return name


def default_target(store: Store, *, replay_first: bool) -> Target:
    """Return the target to use when none is named. With `replay_first`, a curve wins if any is stored."""
    stored = stored_targets(store)
    if stored and stored[0] in VIDEO_TARGETS and not (replay_first and "heat" in stored):
        return stored[0]
    return curve_target(store)


def curve_target(store: Store) -> ReplayTarget:
    """Return the target that makes a store's curves comparable: `lift`, or `heat` if all are YouTube's."""
    return "heat" if all(is_comparable(entry.heatmap) for entry in read_heatmaps(store).values()) else "lift"


def select_corpus(store: Store, settings: ClipSelection, note: Note) -> tuple[Corpus, dict[str, int]]:
    """Return the clips to learn from, and how many were left out for each reason."""
    curves = Curves(store)
    corpus = labelled_corpus(curves, settings.target)
    if not len(corpus):
        if others := stored_targets(store):
            raise UsageError(f"{store.location} has no {settings.target} labels; it has {', '.join(others)}")
        raise UsageError(
            f"{store.location} has no labelled clips. Keep yt-dlp's .info.json files beside the videos, "
            "or add labels with `clipgist labels`"
        )
    left_out = Counter({"no label": len(curves.centres) - len(corpus)})
    reasons = np.full(len(corpus), "", object)
    for reason, rows in reversed(list(_exclusions(store, corpus, settings, note))):
        reasons[rows] = reason
    left_out.update(reasons[reasons != ""].tolist())
    if (reasons != "").all():
        why = "; ".join(f"{reason} ({plural(count, 'clip')})" for reason, count in (+left_out).items())
        raise UsageError(f"no clip of {store.location} is left to learn from: {why}")
    return corpus.where(reasons == ""), dict(+left_out)


def _exclusions(
    store: Store, corpus: Corpus, settings: ClipSelection, note: Note
) -> Iterator[tuple[str, Any]]:
    """Yield each reason to leave clips out, with their rows. A clip counts under its first reason."""
    files = store.inputs()
    if settings.blacklist:
        files, unused = apply_blacklist(files, read_blacklist(settings.blacklist))
        if unused:
            note(
                f"{settings.blacklist} names videos that are not in the store: "
                f"{abbreviate_list(sorted(unused))}"
            )
        for line in describe_overruns(files, store):
            note(line)
    spans = {file.video_id: file.blacklist for file in files}
    for video, rows in corpus.by_video():
        if reason := settings.objection(video.seconds, sum(video.raw.value)):
            yield reason, rows
        start, end = corpus["start_s"][rows], corpus["end_s"][rows]
        indices = np.arange(rows.start, rows.stop)
        if trim := settings.trim_seconds:
            near = (start < trim) | (end > video.seconds - trim + END_TOLERANCE / SECOND)
            yield f"within {trim:g} s of an end", indices[near]
        for span in spans.get(video.video_id, ()):
            yield "blacklisted", indices[(span.start / SECOND < end) & (start < span.end / SECOND)]
    if settings.skip_flagged:
        yield "a scene cut or a covered lens", corpus["scene_cut"] | corpus["covered"]
    yield "no view count", np.isnan(corpus[settings.target])
