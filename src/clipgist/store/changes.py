"""Updates a store for the files that were moved, changed or blacklisted since the last run."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from clipgist import storage
from clipgist.extraction.outcome import FAILED, PARTIAL
from clipgist.extraction.spec import CLIPS, Output
from clipgist.inputs.content import digest_of
from clipgist.inputs.downloads import download_of
from clipgist.inputs.identity import InputFile, sample_of
from clipgist.messages import abbreviate_list, plural
from clipgist.store.part_files import read_part, rows_of
from clipgist.store.reader import Store
from clipgist.store.rows import clip_columns
from clipgist.store.schemas import CLIP_COLUMNS, HEATMAPS, IMPORTED
from clipgist.store.writer import ALL_CLIPS, Writer
from clipgist.video.spans import FOREVER, ClipGrid, Span, microseconds

_APPLIED = b"clipgist.changes"


@dataclass
class Changes:
    """A record of the stored rows that `apply_changes` removed or kept, for telling the user."""

    changed: list[str] = field(default_factory=list)
    """The files whose content changed, and whose features are computed again."""
    renamed: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    """For each table of labels, the videos that lost their rows."""
    outdated_sidecars: list[str] = field(default_factory=list)
    imported: dict[str, int] = field(default_factory=dict)
    """For each name of imported vectors, how many were deleted."""
    blacklisted_clips: int = 0

    def describe(self) -> Iterator[str]:
        """Yield a sentence for each kind of change."""
        if self.renamed:
            yield f"Renamed files keep their rows and ids: {abbreviate_list(self.renamed)}."
        if self.changed:
            yield (
                f"The content of {plural(len(self.changed), 'file')} has changed, "
                f"so the features are computed again: {abbreviate_list(self.changed)}."
            )
        if videos := sorted({video_id for video_ids in self.labels.values() for video_id in video_ids}):
            yield (
                f"Removed the labels ({', '.join(self.labels)}) of {plural(len(videos), 'video')} whose file "
                f"was replaced: {abbreviate_list(videos)}. If they still hold, give them again with "
                "`clipgist labels`."
            )
        if self.outdated_sidecars:
            yield (
                "These info files are older than the footage beside them, and are not used unless they are "
                f"given to `clipgist labels`: {abbreviate_list(self.outdated_sidecars)}."
            )
        for name, count in self.imported.items():
            yield (
                f"Removed {plural(count, 'imported vector')} of {name!r}, whose video's content changed. "
                "Add new ones with `clipgist import`."
            )
        if self.blacklisted_clips:
            yield f"Removed {plural(self.blacklisted_clips, 'stored clip')} that the blacklist leaves out."


def apply_changes(
    writer: Writer, grid: ClipGrid, known: Sequence[InputFile], files: Sequence[InputFile]
) -> Changes:
    """Delete the rows that are no longer valid, and then record the files' new state.

    In that order, a run that is interrupted finds the same changes again.

    Args:
        writer: The store's writer.
        grid: The store's clip length and stride.
        known: The files as the store last recorded them.
        files: This run's files.
    """
    before = {file.file_id: file for file in known}
    after = {file.file_id: file for file in files}
    altered = [(before[f.file_id], f) for f in files if before.get(f.file_id, f) != f]
    changes = Changes()
    if not altered and after.keys() <= before.keys():
        return changes
    changed = [(old, new) for old, new in altered if old.fingerprint and old.content != new.content]
    changes.changed = [new.file_id for _, new in changed]
    changes.renamed = [
        f"{os.path.basename(new.source)} is {new.video_id}"
        for old, new in altered
        if old.content == new.content and os.path.basename(old.source) != os.path.basename(new.source)
    ]
    replaced = _replaced(writer.store, changed)
    unlabelled = _wholly_replaced(before, replaced)
    unlabelled_files = [
        after[file_id] for file_id in sorted(replaced) if after[file_id].video_id in unlabelled
    ]
    marks = _outdated_sidecars(writer.store, before, unlabelled_files)
    if marks:
        before |= {file_id: replace(before[file_id], **mark) for file_id, mark in marks.items()}
        after |= {file_id: replace(after[file_id], **mark) for file_id, mark in marks.items()}
        changes.outdated_sidecars = [after[file_id].sidecar for file_id in marks]
        writer.put_inputs(before.values())  # The rows that show them to be outdated are about to go.
    changes.labels = writer.drop_labels(unlabelled)
    changes.imported = _follow_content(writer, grid, before, after, replaced)

    outdated = {new.file_id for old, new in altered if not old.has_same_rows(new)}
    relisted = [new for old, new in altered if old.blacklist != new.blacklist and new.file_id not in outdated]
    blacklisted = _blacklisted_clips(writer.store, grid, relisted)
    changes.blacklisted_clips = sum(clips.bit_count() for clips in blacklisted.values())
    if outdated:
        writer.drop_videos(outdated)
    if outdated or changes.blacklisted_clips:
        writer.drop_clips(blacklisted | dict.fromkeys(outdated, ALL_CLIPS))
    moved = [new for old, new in altered if (old.source, old.fingerprint) != (new.source, new.fingerprint)]
    if moved:
        writer.move_videos(moved)
    writer.put_inputs((before | after).values())
    return changes


def _replaced(store: Store, changed: Sequence[tuple[InputFile, InputFile]]) -> set[str]:
    """Return the ids of changed files that may hold other footage, not a repaired or longer copy."""
    if not changed:
        return set()
    statuses = {row["file_id"]: row["status"] for row in store.video_rows(["file_id", "status"])}
    with_clips = set(store.table(CLIPS, ["file_id"])["file_id"].unique().to_pylist())

    def is_repaired(old: InputFile, new: InputFile) -> bool:
        status = statuses.get(old.file_id)
        if status == FAILED and old.file_id not in with_clips:
            return True
        if download_of(old.source) == os.path.splitext(new.source)[0]:
            return True
        if new.size <= old.size:
            return new.size == old.size and status == PARTIAL
        if old.digest:
            return digest_of(new.source, old.size) == old.digest
        return old.sample is not None and sample_of(new.source, old.size) == old.sample

    return {new.file_id for old, new in changed if not is_repaired(old, new)}


def _wholly_replaced(before: Mapping[str, InputFile], replaced: Collection[str]) -> set[str]:
    """Return the videos whose files have all been replaced. Replacing one cut keeps a video's labels."""
    remaining = {
        file.video_id for file in before.values() if file.fingerprint and file.file_id not in replaced
    }
    return {before[file_id].video_id for file_id in replaced} - remaining


def _outdated_sidecars(
    store: Store, before: Mapping[str, InputFile], replaced: Sequence[InputFile]
) -> dict[str, dict[str, Any]]:
    """Return the InputFile fields to set for each replaced file whose info file describes its old footage."""
    if not replaced:
        return {}
    sidecar_fingerprints = {
        row["video_id"]: row["sidecar"] for row in rows_of(store.table(HEATMAPS, ["video_id", "sidecar"]))
    }
    labelled_ns = max(entry.modified_ns for entry in storage.walk(f"{store.location}/{HEATMAPS}"))
    marks = {}
    for file in replaced:
        if file.start is not None or file.video_id not in sidecar_fingerprints:
            continue
        if entry := storage.stat(file.sidecar):
            fingerprint = sidecar_fingerprints[file.video_id]
            is_unchanged = (
                entry.fingerprint == fingerprint if fingerprint else entry.modified_ns <= labelled_ns
            )
            if is_unchanged:
                marks[file.file_id] = {
                    "sidecar_digest": digest_of(entry.location),
                    "sidecar_describes": before[file.file_id].content,
                }
    return marks


def _follow_content(
    writer: Writer,
    grid: ClipGrid,
    before: Mapping[str, InputFile],
    after: Mapping[str, InputFile],
    replaced: Collection[str],
) -> dict[str, int]:
    """Move imported vectors to the file that now holds their footage, and delete those that have none.

    Returns:
        How many were deleted under each name.
    """
    arrived = {f.content: f for f in after.values() if f.file_id in replaced or f.file_id not in before}
    new_owners = {file_id: arrived.pop(before[file_id].content, None) for file_id in sorted(replaced)}
    for file_id in after.keys() & before.keys() - new_owners.keys():
        if before[file_id].placement != after[file_id].placement:
            new_owners[file_id] = after[file_id]
    if not new_owners:
        return {}
    # Two files that swapped names must not swap back when a run that was cut short is repeated.
    steps = [
        (before[file_id].content, after[file_id].content, after[file_id].placement)
        for file_id in sorted(new_owners)
    ]
    applied = hashlib.sha256(repr((sorted(new_owners), steps)).encode()).hexdigest().encode()
    deleted: Counter[str] = Counter()
    for name in writer.store.imported():
        for location, keys in writer.store.parts(f"{IMPORTED}/{name}", CLIP_COLUMNS):
            is_applied = (keys.schema.metadata or {}).get(_APPLIED) == applied
            if is_applied or new_owners.keys().isdisjoint(keys["file_id"].to_pylist()):
                continue
            rows = [_inherited(row, grid, new_owners) for row in rows_of(keys)]
            kept = [row is not None for row in rows]
            table = pa.Table.from_pylist(list(filter(None, rows)), keys.schema)
            table = table.append_column(
                "features", read_part(location, ["features"])["features"].filter(kept)
            )
            writer.put_imported(name, table.replace_schema_metadata({_APPLIED: applied}))
            deleted[name] += kept.count(False)
    return dict(+deleted)


def _inherited(
    row: dict[str, Any], grid: ClipGrid, new_owners: Mapping[str, InputFile | None]
) -> dict[str, Any] | None:
    """Return an imported vector's clip columns under its new file, or None if it is to be deleted."""
    if row["file_id"] not in new_owners:
        return row
    owner = new_owners[row["file_id"]]
    if owner is None:
        return None
    start = grid.span(row["clip_number"]).start
    span = Span(start, start + microseconds(row["end_s"] - row["start_s"]))
    return clip_columns(owner, row["clip_number"], span)


def _blacklisted_clips(store: Store, grid: ClipGrid, files: Sequence[InputFile]) -> dict[str, int]:
    """Return each file's stored clips that its blacklist leaves out, as a bit mask by clip number."""
    if not files:
        return {}
    rows = store.video_rows(["file_id", "duration_s"])
    durations = {row["file_id"]: microseconds(row["duration_s"]) for row in rows if row["duration_s"]}
    stored = store.stored(images=False)
    blacklisted = {}
    for file in files:
        clips = stored[file.file_id].get(Output(CLIPS), 0)
        spans = file.blacklist_in_file()
        duration = durations.get(file.file_id, FOREVER)
        numbers = (n for n in range(clips.bit_length()) if grid.span(n, duration).touches(spans))
        blacklisted[file.file_id] = clips & sum(1 << number for number in numbers)
    return blacklisted
