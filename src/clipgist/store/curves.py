"""Aligns a store's heatmaps and scores with its clips. The labels table is always computed from these."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clipgist.extraction.outcome import OK
from clipgist.extraction.spec import CLIPS
from clipgist.labels.heatmap import Heatmap, Length, Mismatch
from clipgist.labels.lift import lift_of, lift_over, with_trends
from clipgist.settings.corpus import REPLAY_TARGETS, VIDEO_TARGETS
from clipgist.store.annotations import read_scores
from clipgist.store.part_files import rows_of, tuples_of
from clipgist.store.reader import Store
from clipgist.store.schemas import CLIP_COLUMNS, HEATMAPS, LABELS, SCHEMAS

# The column of `heatmaps/` that holds each stored field of a heatmap.
_COLUMNS = {field.name: field.name for field in fields(Heatmap) if field.compare} | {
    "start_s": "bin_start_s",
    "end_s": "bin_end_s",
}


class StoredHeatmap(NamedTuple):
    """A video's stored heatmap, with where it came from and how a wrong length is handled."""

    heatmap: Heatmap
    sidecar: str | None
    """The fingerprint of the info file beside the video. None where the user gave the heatmap."""
    on_mismatch: Mismatch


@dataclass(frozen=True)
class LengthMismatch:
    """A heatmap whose length differs from its video's, in seconds, and what was done about it."""

    video_id: str
    heatmap_s: float
    video_s: float
    action: Mismatch
    exact: bool = True
    """Whether `video_s` is the video's length. If not, it is where its last clip ends."""


def read_heatmaps(store: Store) -> dict[str, StoredHeatmap]:
    """Read the `heatmaps/` table, by video id."""
    attached = {}
    for row in rows_of(store.table(HEATMAPS)):
        values: dict[str, Any] = {
            name: tuple(row[column]) if isinstance(row[column], list) else row[column]
            for name, column in _COLUMNS.items()
        }
        attached[row["video_id"]] = StoredHeatmap(Heatmap(**values), row["sidecar"], row["on_mismatch"])
    return complete(attached)


def curve_types(store: Store) -> set[str | None]:
    """Return the types of a store's curves. The curves are read only if the store does not record those."""
    types = set(store.table(HEATMAPS, ["curve_type"])["curve_type"].to_pylist())
    return {entry.heatmap.curve_type for entry in read_heatmaps(store).values()} if None in types else types


def curve_titles(store: Store) -> dict[str, str | None]:
    """Return the title that came with each video's curve, by video id."""
    return dict(tuples_of(store.table(HEATMAPS, ["video_id", "title"])))


def complete(attached: Mapping[str, StoredHeatmap]) -> dict[str, StoredHeatmap]:
    """Give a type and a trend to the curves that lack them: new ones, and those of an older store."""
    curves = with_trends({video_id: entry.heatmap for video_id, entry in attached.items()})
    return {video_id: entry._replace(heatmap=curves[video_id]) for video_id, entry in attached.items()}


def heatmaps_table(heatmaps: dict[str, StoredHeatmap]) -> pa.Table:
    """Return the `heatmaps/` table that holds these heatmaps, in order of video id."""
    rows = [
        {"video_id": video_id, "sidecar": entry.sidecar, "on_mismatch": entry.on_mismatch}
        | {column: getattr(entry.heatmap, name) for name, column in _COLUMNS.items()}
        for video_id, entry in sorted(heatmaps.items())
    ]
    return pa.Table.from_pylist(rows, SCHEMAS[HEATMAPS])


def video_lengths(store: Store, clips: pa.Table) -> dict[str, Length]:
    """Return the length of every video that has a clip or was read in full.

    For a video that was not read in full, it is the end of its last clip and is marked as inexact. `clips`
    has the columns `video_id` and `end_s`, in order of time.
    """
    ends = zip(clips["video_id"].to_pylist(), clips["end_s"].to_pylist(), strict=True)
    lengths = {video_id: Length(end, exact=False) for video_id, end in ends}
    whole = {file.file_id for file in store.inputs() if file.start is None}
    for row in store.video_rows(["video_id", "file_id", "status", "duration_s"]):
        if row["file_id"] in whole and row["status"] == OK and row["duration_s"]:
            lengths[row["video_id"]] = Length(row["duration_s"], exact=True)
    return lengths


def fit_to_video(
    video_id: str, attached: StoredHeatmap, length: Length
) -> tuple[Heatmap | None, LengthMismatch | None]:
    """Fit a heatmap to its video's length, as its `on_mismatch` says.

    Returns:
        The heatmap to label with, or None if it is skipped; and the mismatch in length, or None if there is
            none.
    """
    heatmap = attached.heatmap
    action = attached.on_mismatch
    excess = heatmap.excess(length.seconds)
    if not excess or (excess > 0 and not length.exact):
        return heatmap, None
    if action == "stretch" and not length.exact:
        action = "skip"
    if action == "skip" and excess < 0 and not heatmap.whole:
        action = "keep"
    disagreement = LengthMismatch(video_id, heatmap.length, length.seconds, action, length.exact)
    if action == "stretch":
        heatmap = heatmap.scaled(length.seconds / heatmap.length)
    return None if action == "skip" else heatmap, disagreement


class Curves:
    """A store's usable heatmaps, and its clips' labels.

    Attributes:
        clips: The table of clips, in order of video and time.
        rows: Each video's slice of that table.
        centres: The middle of each clip in seconds, of shape (clips,).
        targets: Each target's labels, of shape (clips,), with NaN for a clip that has none.
        heatmaps: The heatmap of each video that has a usable one.
        lifts: Those heatmaps with their lift in place of their values.
        scores: The scores of whole videos, by target and then by video id.
        lengths: Each video's length.
        disagreements: The heatmaps whose length is not their video's.
    """

    def __init__(self, store: Store) -> None:
        self.clips = store.table(CLIPS)
        self.lengths = video_lengths(store, self.clips)
        self.heatmaps: dict[str, Heatmap] = {}
        self.disagreements: list[LengthMismatch] = []
        for video_id, attached in read_heatmaps(store).items():
            if video_id in self.lengths:
                heatmap, disagreement = fit_to_video(video_id, attached, self.lengths[video_id])
                if heatmap:
                    self.heatmaps[video_id] = heatmap
                if disagreement:
                    self.disagreements.append(disagreement)
        self.lifts = {video_id: lift_of(heatmap) for video_id, heatmap in self.heatmaps.items()}
        starts = self.clips["start_s"].to_numpy()
        ends = self.clips["end_s"].to_numpy()
        self.centres = (starts + ends) / 2
        ids = np.array(self.clips["video_id"].to_pylist(), object)
        firsts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]][: len(ids)]).tolist()
        self.rows: dict[str, slice] = {
            ids[first]: slice(first, stop)
            for first, stop in zip(firsts, [*firsts[1:], len(ids)], strict=False)
        }
        self.scores = read_scores(store)
        self.targets = {name: np.full(len(ids), np.nan) for name in (*REPLAY_TARGETS, *VIDEO_TARGETS)}
        for video_id, rows in self.rows.items():
            for target, scores in self.scores.items():
                self.targets[target][rows] = scores.get(video_id, np.nan)
            if heatmap := self.heatmaps.get(video_id):
                heat = heatmap.over(starts[rows], ends[rows])
                self.targets["heat"][rows] = heat
                self.targets["weighted"][rows] = heatmap.weighted(heat)
                self.targets["lift"][rows] = lift_over(self.lifts[video_id], starts[rows], ends[rows])

    def labels(self) -> pa.Table:
        """Return the `labels/` table, which has a row for each clip with at least one label."""
        targets = [pa.array(values, mask=np.isnan(values)) for values in self.targets.values()]
        table = pa.table([*self.clips.select(CLIP_COLUMNS).columns, *targets], schema=SCHEMAS[LABELS])
        return table.filter(~np.isnan(list(self.targets.values())).all(axis=0))
