"""Adds labels to a store, from the info files beside its videos or from files that the user names."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.extraction.spec import CLIPS
from clipgist.inputs.identity import InputFile
from clipgist.labels.columns import ROLES
from clipgist.labels.files import find_label_files
from clipgist.labels.given import GivenLabels, read_given
from clipgist.labels.heatmap import CurveType, Heatmap, Mismatch, TimeUnit
from clipgist.labels.lift import RULES, is_comparable
from clipgist.labels.youtube import read_json
from clipgist.messages import abbreviate_list, plural
from clipgist.progress import Progress
from clipgist.results import ShortRepr
from clipgist.settings.base import PathLike, TableLike, table_locations
from clipgist.settings.columns import ColumnsOption, parse_columns
from clipgist.store.annotations import put_annotations, read_splits
from clipgist.store.curves import (
    Curves,
    LengthMismatch,
    StoredHeatmap,
    complete,
    fit_to_video,
    heatmaps_table,
    read_heatmaps,
    video_lengths,
)
from clipgist.store.placing import curves_in_seconds, cut_as_downloaded
from clipgist.store.reader import open_store
from clipgist.store.schemas import CAPTIONS, HEATMAPS, LABELS, RESPONSES
from clipgist.store.writer import Writer, open_writer

_SHOWN = 10
_ACTIONS = {
    "skip": "it is not used",
    "keep": "clips are labelled where the two overlap",
    "stretch": "it is stretched to fit",
}


@dataclass(repr=False)
class LabelSummary(ShortRepr):
    """What a store's labels cover after labelling, and what could not be used."""

    videos: int = 0
    """How many videos have labelled clips."""
    clips: int = 0
    changed: int = 0
    """How many videos' heatmaps were added or replaced."""
    given_videos: int = 0
    """How many videos have clips that a heatmap in the given files labels."""
    replaced: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each video whose heatmap was replaced or removed, its number of labelled clips before and after."""
    known: dict[str, int] = field(default_factory=dict)
    """How many videos have each whole-video target, captions and responses."""
    curve_types: dict[CurveType, int] = field(default_factory=dict)
    """How many videos have each type of curve, unless all are YouTube's replay heatmaps."""
    splits: dict[str, int] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    """The names in the label files that match no video."""
    without_heatmap: list[str] = field(default_factory=list)
    """Given files that hold no label."""
    mismatched: list[LengthMismatch] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def add_labels(
    store: PathLike,
    files: TableLike | Sequence[TableLike] = (),
    *,
    video: str | None = None,
    columns: ColumnsOption = (),
    time_unit: TimeUnit | None = None,
    curve_type: CurveType | None = None,
    on_mismatch: Mismatch | None = None,
) -> LabelSummary:
    """Add or replace a store's labels, without decoding any video.

    A bad file does not raise: it is in the summary's `errors`, as are files that label nothing.

    Args:
        store: The store's folder or prefix.
        files: Label files, folders or zip archives of them, DataFrames or Arrow tables. The info files
            beside the store's videos are always read.
        video: The id or file name of the video that a file without ids belongs to.
        columns: A table's headings by role, as `{"score": "rating"}` or `"score=rating"`.
        time_unit: The unit of curves' times, where their file does not state one.
        curve_type: What the curves measure, which decides their target. By default, their files tell.
        on_mismatch: What to do with a heatmap that is not as long as its video.
    """
    for option, value, choices in (
        ("on-mismatch", on_mismatch, Mismatch),
        ("time-unit", time_unit, TimeUnit),
        ("curve-type", curve_type, CurveType),
    ):
        if value not in (None, *get_args(choices)):
            raise UsageError(f"--{option} is one of {', '.join(get_args(choices))}, not {value!r}")
    try:
        headings = parse_columns(columns, ROLES)
    except ValueError as error:
        raise UsageError(f"--columns: {error}") from error
    names = table_locations(files, "labels")
    if not names and (video or headings or time_unit or curve_type):
        raise UsageError(
            "--video, --columns, --time-unit and --curve-type say how to read a FILE, but none was given"
        )
    opened = open_store(store)
    locations = find_label_files(names, headings)
    with open_writer(opened.location, opened.card, Progress().note) as writer:
        if not locations:
            return attach(writer, None, on_mismatch)
        given = read_given(locations, writer.store.inputs(), headings, video, curve_type)
        summary = LabelSummary(unmatched=given.unmatched, without_heatmap=given.empty, errors=given.errors)
        if given.annotations:
            summary.errors += put_annotations(writer, given.annotations)
        attach(writer, given.heatmaps, on_mismatch, summary, time_unit)
    if not (given.annotations or summary.given_videos or summary.errors):
        summary.errors.append(_why_unlabelled(locations, given))
    return summary


def _why_unlabelled(locations: Sequence[str], given: GivenLabels) -> str:
    """Say why the given files labelled no clip."""
    if given.heatmaps:
        cause = "no heatmap there fits its video and covers a clip"
    elif given.unmatched:
        cause = (
            f"its videos are called {abbreviate_list(given.unmatched, 3)}, and the store's are called "
            f"{abbreviate_list(given.stored_ids, 3) or 'nothing, as it has none'}"
        )
        if given.unmatched[0].removeprefix("video_").isdecimal():
            cause += ". If another file ties those numbers to the videos' names, give both together"
        elif len(given.unmatched) == 1 and all(name.lower().endswith(".json") for name in locations):
            cause += ". To say which video it is of, give --video ID"
    else:
        cause = "no heatmap, score, caption, response or split was found there"
    files = abbreviate_list([storage.printable(location) for location in locations], 3)
    return f"nothing was labelled by {files}: {cause}"


def attach(
    writer: Writer,
    given: Mapping[str, Heatmap] | None = None,
    on_mismatch: Mismatch | None = None,
    summary: LabelSummary | None = None,
    time_unit: TimeUnit | None = None,
) -> LabelSummary:
    """Update `heatmaps/` from the given heatmaps and the videos' info files, and then recompute `labels/`.

    An info file never replaces a heatmap that the user gave, as long as that one fits its video.

    Args:
        writer: The store's writer.
        given: Heatmaps from the user's files, by video id. None if there were no files.
        on_mismatch: What to do with a heatmap that is not as long as its video. It applies to the given
            heatmaps, or to all of them if `given` is None.
        summary: A summary to fill in, in place of a new one.
        time_unit: The unit of the given heatmaps' times, where their file states none.
    """
    store = writer.store
    summary = summary or LabelSummary()
    files = store.inputs()
    before = read_heatmaps(store)
    lengths = video_lengths(store, store.table(CLIPS, ["video_id", "end_s"]))
    attached = dict(before)
    refused = {}
    aligned = {v: fit_to_video(v, entry, lengths[v]) for v, entry in before.items() if v in lengths}
    fitting = {v: entry for v, entry in before.items() if v not in aligned or aligned[v][0]}
    # An info file is read again while its curve's length is off, since it may say how the video was cut.
    settled = {
        v: entry for v, entry in fitting.items() if not (entry.sidecar and v in aligned and aligned[v][1])
    }
    whole_files = {file.video_id: file for file in files if file.start is None}
    in_seconds, errors = curves_in_seconds(given or {}, lengths, whole_files, time_unit, on_mismatch)
    summary.errors += errors
    offered = dict(_sidecars(files, settled, summary))
    offered |= {video_id: (heatmap, None) for video_id, heatmap in in_seconds.items()}
    accepted = []
    for video_id, (heatmap, sidecar) in offered.items():
        old = before.get(video_id)
        action = (old and old.on_mismatch if sidecar else on_mismatch) or "skip"
        if on_mismatch and given is None:
            action = on_mismatch
        try:
            file = None if sidecar else whole_files.get(video_id)
            heatmap = heatmap and cut_as_downloaded(heatmap, file, lengths.get(video_id), action)
        except UsageError as error:
            summary.errors.append(str(error))
            heatmap = None
        if heatmap is None:
            if sidecar and old and old.sidecar:
                del attached[video_id]
            continue
        if old and (
            heatmap.curve_type or not heatmap.whole
        ):  # An export or a table need not repeat what is known of its video.
            views = old.heatmap.views if heatmap.views is None else heatmap.views
            heatmap = replace(heatmap, title=heatmap.title or old.heatmap.title, views=views)
        new = StoredHeatmap(heatmap, sidecar, action)
        if video_id in fitting and video_id in lengths and not sidecar:
            usable, disagreement = fit_to_video(video_id, new, lengths[video_id])
            if disagreement and not usable:  # Good labels do not give way to ones that cannot be used.
                refused[video_id] = disagreement
                continue
        attached[video_id] = new
        if not sidecar:
            accepted.append(video_id)
    if on_mismatch and given is None:
        attached = {video_id: entry._replace(on_mismatch=on_mismatch) for video_id, entry in attached.items()}
    attached = complete(attached)
    clips_before = Counter(store.table(LABELS, ["video_id"])["video_id"].to_pylist())
    writer.replace(HEATMAPS, heatmaps_table(attached))
    curves = Curves(store)
    labels = curves.labels()
    writer.replace(LABELS, labels)
    labelled = Counter(labels["video_id"].to_pylist())
    summary.videos = len(labelled)
    summary.clips = labels.num_rows
    summary.given_videos = sum(
        not np.isnan(curves.targets["heat"][curves.rows[video_id]]).all()
        for video_id in accepted
        if video_id in curves.rows
    )
    summary.changed = sum(entry != before.get(video_id) for video_id, entry in attached.items())
    summary.replaced = {
        video_id: (clips_before[video_id], labelled[video_id])
        for video_id, old in before.items()
        if video_id not in attached
        or (attached[video_id] != old and attached[video_id].heatmap.bins != old.heatmap.bins)
    }
    summary.known = {target: len(scores) for target, scores in curves.scores.items()}
    for name in (CAPTIONS, RESPONSES):
        count = len(store.table(name, ["video_id"])["video_id"].unique())
        if count:
            summary.known[name] = count
    if not all(map(is_comparable, curves.heatmaps.values())):
        summary.curve_types = dict(Counter(h.curve_type for h in curves.heatmaps.values() if h.curve_type))
    summary.splits = dict(Counter(read_splits(store).values()))
    summary.unlabelled = sorted(curves.rows.keys() - labelled.keys())
    summary.mismatched = [*refused.values(), *curves.disagreements]
    return summary


def describe(summary: LabelSummary, *, errors: bool = True) -> Iterator[str]:
    """Yield the lines that report a summary to the user. With `errors=False`, its errors are left out."""
    yield f"Labelled {plural(summary.clips, 'clip')} of {plural(summary.videos, 'video')}."
    for curve_type, count in summary.curve_types.items():
        yield f"{plural(count, f'{curve_type} curve')}: the target, lift, is {RULES[curve_type].words}."
    for counts, heading in ((summary.known, "Videos with"), (summary.splits, "Official splits")):
        if counts:
            yield f"{heading}: " + ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    for names, heading in (
        (
            [f"{v} ({old:,} clips before, {new:,} now)" for v, (old, new) in summary.replaced.items()],
            "Replaced",
        ),
        (summary.unlabelled, "Unlabelled videos"),
        (summary.unmatched, "Labels that match no video"),
        (summary.without_heatmap, "Files with no heatmap or other label"),
    ):
        if names:
            yield f"{heading} ({len(names):,}): {abbreviate_list(names, _SHOWN)}"
    for mismatch in summary.mismatched[:_SHOWN]:
        yield (
            f"The length of {mismatch.video_id}'s heatmap, {mismatch.heatmap_s:,.1f} s, disagrees with "
            f"the video's {mismatch.video_s:,.1f} s: {_ACTIONS[mismatch.action]}.{_advice(mismatch)}"
        )
    if errors:
        yield from summary.errors[:_SHOWN]
    if len(summary.mismatched) > _SHOWN or (errors and len(summary.errors) > _SHOWN):
        yield "There are more: `clipgist labels --json` lists them all."


def _advice(disagreement: LengthMismatch) -> str:
    """Say when each way of using a skipped heatmap is right, since any other use gives wrong labels."""
    if disagreement.action != "skip":
        return ""
    advice = (
        " If both begin at the same moment and nothing was cut out, "
        "run `clipgist labels` with --on-mismatch keep"
    )
    if disagreement.exact:
        advice += "; if the video is all there at another speed, with --on-mismatch stretch"
    return advice + "."


def _sidecars(
    files: Sequence[InputFile], attached: dict[str, StoredHeatmap], summary: LabelSummary
) -> Iterator[tuple[str, tuple[Heatmap | None, str | None]]]:
    """Yield (video id, (heatmap or None, the file's fingerprint)) for each new or changed info file."""
    whole = [
        f for f in files if f.start is None and (f.video_id not in attached or attached[f.video_id].sidecar)
    ]
    entries = storage.for_each(_stat_if_reachable, [file.sidecar for file in whole])
    for file, entry in zip(whole, entries, strict=True):
        old = attached.get(file.video_id)
        if entry and not (old and old.sidecar == entry.fingerprint) and not file.has_outdated_sidecar():
            try:
                yield file.video_id, (next(iter(read_json(entry.location)), None), entry.fingerprint)
            except UsageError as error:
                summary.errors.append(str(error))


def _stat_if_reachable(location: str) -> storage.Entry | None:
    try:
        return storage.stat(location)
    except OSError:
        return None  # The videos of an earlier run may lie in a bucket that this one cannot reach.
