"""Adding labels to a store, from the info files beside its videos or from files that the user names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, get_args

from clipgist import storage
from clipgist.errors import UsageError, plural, some
from clipgist.features.work import CLIPS
from clipgist.inputs.identity import InputFile
from clipgist.labels.annotation import Annotation
from clipgist.labels.files import find_label_files, read_labels
from clipgist.labels.heatmap import Heatmap, Mismatch
from clipgist.labels.matching import Matcher, sidecar_of
from clipgist.labels.youtube import read_json
from clipgist.progress import Progress
from clipgist.settings.base import PathLike, one_or_many
from clipgist.store.annotations import put_annotations, read_splits
from clipgist.store.curves import (
    Attached,
    Curves,
    Disagreement,
    heatmaps_table,
    lay_over,
    read_attached,
    video_lengths,
)
from clipgist.store.reader import open_store
from clipgist.store.schemas import CAPTIONS, HEATMAPS, LABELS, RESPONSES
from clipgist.store.writer import Writer, open_writer

L = TypeVar("L", Heatmap, Annotation)

_SHOWN = 10
_ACTIONS = {
    "skip": "it is not used. To use it, run `clipgist labels` with --on-mismatch keep or stretch",
    "keep": "clips are labelled where the two overlap",
    "stretch": "it is stretched to fit",
}


@dataclass
class LabelSummary:
    videos: int = 0
    """How many have labelled clips."""
    clips: int = 0
    changed: int = 0
    """How many videos' heatmaps were added or replaced."""
    replaced: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each video whose heatmap gave way to another, its labelled clips before and now."""
    known: dict[str, int] = field(default_factory=dict)
    """How many videos have each target of whole videos, captions and responses."""
    splits: dict[str, int] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    """Labels that match no video."""
    without_heatmap: list[str] = field(default_factory=list)
    """Given files that hold no label."""
    mismatched: list[Disagreement] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def add_labels(
    store: PathLike, files: PathLike | Sequence[PathLike] = (), *, on_mismatch: Mismatch | None = None
) -> LabelSummary:
    """Add or replace labels, without decoding. A bad file does not raise: it is in the `errors`."""
    if on_mismatch not in (None, *get_args(Mismatch)):
        raise UsageError(f"--on-mismatch is one of {', '.join(get_args(Mismatch))}, not {on_mismatch!r}")
    opened, summary = open_store(store), LabelSummary()
    given: list[Heatmap | Annotation] = []
    for location in find_label_files(one_or_many(files)):
        try:
            given += (found := read_labels(location))
            summary.without_heatmap += [] if found else [storage.printable(location)]
        except UsageError as error:
            summary.errors.append(str(error))
    with open_writer(opened.location, opened.card, Progress().note) as writer:
        if annotations := [one for one in given if isinstance(one, Annotation)]:
            matcher = Matcher(opened.inputs())
            claims = _claims(annotations, lambda one: matcher.named(one.names), summary)
            summary.errors += put_annotations(writer, claims)
        heatmaps = [one for one in given if isinstance(one, Heatmap)]
        return attach(writer, heatmaps if files else None, on_mismatch, summary)


def attach(
    writer: Writer,
    given: Sequence[Heatmap] | None = None,
    on_mismatch: Mismatch | None = None,
    summary: LabelSummary | None = None,
) -> LabelSummary:
    """Bring `heatmaps/` and `labels/` up to date. A sidecar never replaces a given heatmap that fits."""
    store, summary = writer.store, summary or LabelSummary()
    files, before = store.inputs(), read_attached(store)
    lengths = video_lengths(store, store.table(CLIPS, ["video_id", "end_s"]))
    attached, refused = dict(before), {}
    fitting = {v: one for v, one in before.items() if v not in lengths or lay_over(v, one, lengths[v])[0]}
    offered = dict(_sidecars(files, fitting, summary)) | dict(_given(files, given or (), summary))
    for video_id, (heatmap, sidecar) in offered.items():
        old = before.get(video_id)
        if heatmap is None:
            if old and old.sidecar:
                del attached[video_id]
            continue
        if old and not heatmap.whole:  # A table need not repeat what is known of its video.
            views = old.heatmap.views if heatmap.views is None else heatmap.views
            heatmap = replace(heatmap, title=heatmap.title or old.heatmap.title, views=views)
        new = Attached(heatmap, sidecar, (old and old.on_mismatch if sidecar else on_mismatch) or "skip")
        if video_id in fitting and video_id in lengths and not sidecar:
            usable, disagreement = lay_over(video_id, new, lengths[video_id])
            if disagreement and not usable:  # Good labels do not give way to ones that cannot be used.
                refused[video_id] = disagreement
                continue
        attached[video_id] = new
    if on_mismatch and given is None:
        attached = {video_id: one._replace(on_mismatch=on_mismatch) for video_id, one in attached.items()}
    had = Counter(store.table(LABELS, ["video_id"])["video_id"].to_pylist())
    writer.replace(HEATMAPS, heatmaps_table(attached))
    curves = Curves(store)
    writer.replace(LABELS, labels := curves.labels())
    labelled = Counter(labels["video_id"].to_pylist())
    summary.videos, summary.clips = len(labelled), labels.num_rows
    summary.changed = sum(one != before.get(video_id) for video_id, one in attached.items())
    summary.replaced = {
        video_id: (had[video_id], labelled[video_id])
        for video_id, old in before.items()
        if video_id not in attached or attached[video_id].heatmap.value != old.heatmap.value
    }
    summary.known = {target: len(scores) for target, scores in curves.scores.items()} | {
        name: count
        for name in (CAPTIONS, RESPONSES)
        if (count := len(store.table(name, ["video_id"])["video_id"].unique()))
    }
    summary.splits = dict(Counter(read_splits(store).values()))
    summary.unlabelled = sorted(curves.rows.keys() - labelled.keys())
    summary.mismatched = [*refused.values(), *curves.disagreements]
    return summary


def describe(summary: LabelSummary, *, errors: bool = True) -> Iterator[str]:
    yield f"Labelled {plural(summary.clips, 'clip')} of {plural(summary.videos, 'video')}."
    for counts, what in ((summary.known, "Videos with"), (summary.splits, "Official splits")):
        if counts:
            yield f"{what}: " + ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    for names, what in (
        (
            [f"{v} ({old:,} clips before, {new:,} now)" for v, (old, new) in summary.replaced.items()],
            "Replaced",
        ),
        (summary.unlabelled, "Unlabelled videos"),
        (summary.unmatched, "Labels that match no video"),
        (summary.without_heatmap, "Files with no heatmap or other label"),
    ):
        if names:
            yield f"{what} ({len(names):,}): {some(names, _SHOWN)}"
    for one in summary.mismatched[:_SHOWN]:
        yield (
            f"The length of {one.video_id}'s heatmap, {one.heatmap_s:,.1f} s, disagrees with the video's "
            f"{one.video_s:,.1f} s: {_ACTIONS[one.action]}."
        )
    yield from summary.errors[:_SHOWN] if errors else ()
    if max(len(summary.mismatched), len(summary.errors) * errors) > _SHOWN:
        yield "There are more: `clipgist labels --json` lists them all."


def _sidecars(
    files: Sequence[InputFile], attached: dict[str, Attached], summary: LabelSummary
) -> Iterator[tuple[str, tuple[Heatmap | None, str | None]]]:
    """The heatmaps of the info files that are new or changed, or None where one has none."""
    whole = [
        f for f in files if f.start is None and (f.video_id not in attached or attached[f.video_id].sidecar)
    ]
    entries = storage.for_each(_look_for, [sidecar_of(file.source) for file in whole])
    for file, entry in zip(whole, entries, strict=True):
        old = attached.get(file.video_id)
        if entry and not (old and old.sidecar == entry.fingerprint):
            try:
                yield file.video_id, (next(iter(read_json(entry.location)), None), entry.fingerprint)
            except UsageError as error:
                summary.errors.append(str(error))


def _look_for(location: str) -> storage.Entry | None:
    try:
        return storage.stat(location)
    except OSError:
        return None  # The videos of an earlier run may lie in a bucket that this one cannot reach.


def _given(
    files: Sequence[InputFile], given: Sequence[Heatmap], summary: LabelSummary
) -> Iterator[tuple[str, tuple[Heatmap, str | None]]]:
    for video_id, (first, *others) in _claims(given, Matcher(files).videos, summary).items():
        if rival := next((other for other in others if other.value != first.value), None):
            summary.errors.append(
                f"{first.origin} and {rival.origin} give {video_id} different heatmaps; give only one of them"
            )
        else:
            yield video_id, (first, None)


def _claims(given: Sequence[L], match: Callable[[L], list[str]], summary: LabelSummary) -> dict[str, list[L]]:
    """The labels that each video was given."""
    claims: defaultdict[str, list[L]] = defaultdict(list)
    unmatched = {}
    for one in given:
        videos = match(one)
        if len(videos) > 1:
            summary.errors.append(
                f"{one.origin}: {one.name!r} could be any of the videos {some(videos)}; "
                "name it by one of those"
            )
        elif videos:
            claims[videos[0]].append(one)
        else:
            unmatched[one.name] = True
    summary.unmatched += unmatched
    return claims
