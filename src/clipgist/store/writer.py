"""Writes a store. Each write is one whole file, so a reader may miss rows but never sees one twice."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields

import pyarrow as pa

from clipgist import storage
from clipgist.errors import ClipgistError, UsageError
from clipgist.extraction.spec import CLIPS
from clipgist.features.base import FAILED, REFUSED, Feature, entry_of, steps_of
from clipgist.inputs.identity import InputFile
from clipgist.messages import strerror
from clipgist.store import lock
from clipgist.store.card import CARD, Card, check_compatible, read_card
from clipgist.store.commits import Commit
from clipgist.store.drafts import STAGING, Draft, Rows
from clipgist.store.part_files import read_part, read_schema, tuples_of
from clipgist.store.reader import INPUTS, Store
from clipgist.store.schemas import FINGERPRINT, IMPORTED, INPUTS_SCHEMA, LABELS, SCHEMAS, VIDEOS
from clipgist.video.sampling import Steps

_FIRST_PART = "part-0.parquet"
ALL_CLIPS = -1
"""Every bit is set, so for `drop_clips` it stands for all of a file's clips."""


class Writer:
    """Changes a store whose lock is held. `open_writer` makes one."""

    def __init__(self, store: Store, check_lock: lock.Check) -> None:
        self.store = store
        self._check_lock = check_lock
        self._gathering: Commit | None = None
        self._publishing: Commit | None = None

    @property
    def uncommitted_bytes(self) -> int:
        """Roughly how large the parts of the next commit are."""
        return self._gathering.size if self._gathering else 0

    def add(self, name: str, rows: Rows) -> None:
        """Add rows to a table. Readers see them after the next commit."""
        self._gathering = self._gathering or Commit(self.store, self._check_lock)
        with _writing(self.store.location):
            self._gathering.add(name, rows)

    def commit(self, tables: Mapping[str, Rows] = {}, *, wait: bool = True) -> None:
        """Add one part to each table that has new rows, from `add` or in `tables`.

        Without `wait`, the parts are published in the background, and the next commit raises any error.
        """
        for name, rows in tables.items():
            self.add(name, rows)
        self.wait()
        self._publishing, self._gathering = self._gathering, None
        if self._publishing:
            self._publishing.start_publishing()
        if wait:
            self.wait()

    def wait(self) -> None:
        """Wait until the last commit is published. If it failed, so does every later one."""
        if self._publishing:
            with _writing(self.store.location):
                self._publishing.wait()
            self._publishing.close()

    def close(self) -> None:
        """Let a commit that is under way end, and drop the rows that were never committed."""
        for commit in (self._publishing, self._gathering):
            if commit:
                commit.close()

    def replace(self, name: str, table: pa.Table) -> None:
        """Swap a table that is always one part, unless that would change nothing."""
        location = f"{self.store.location}/{name}/{_FIRST_PART}"
        if not (storage.stat(location) and read_part(location).equals(table)):
            self._put_table(location, table)

    def put_variant(self, name: str, feature: Feature) -> None:
        """Start a table, in place of whatever had that name."""
        with _writing(location := self.store.location):
            self._check_lock()
            for entry in storage.walk(f"{location}/{name}"):
                storage.delete(entry.location)
            features = self.store.card["features"] | {name: entry_of(feature)}
            self.store = Store(location, json.loads(json.dumps(self.store.card | {"features": features})))
            self._start(new=True)

    def put_image(self, file_id: str, number: int, window: str, png: bytes) -> None:
        """Save a clip's average image."""
        self._put(self.store.image_location(file_id, number, window), png)

    def put_file(self, name: str, table: pa.Table) -> None:
        """Write one of the single Parquet files at the top of the store."""
        self._put_table(f"{self.store.location}/{name}", table)

    def put_inputs(self, files: Collection[InputFile]) -> None:
        """Replace the list of the files that runs have been given."""
        columns = [[getattr(file, field.name) for file in files] for field in fields(InputFile)]
        self.put_file(INPUTS, pa.table(columns, schema=INPUTS_SCHEMA))

    def put_imported(self, name: str, table: pa.Table) -> None:
        """Replace a set of imported vectors. One without rows is deleted, as no study could use it."""
        location = f"{self.store.location}/{IMPORTED}/{name}/{_FIRST_PART}"
        if table.num_rows:
            self._put_table(location, table)
            return
        with _writing(self.store.location):
            self._check_lock()
            storage.delete(location)

    def drop_imported(self, file_ids: Collection[str]) -> dict[str, int]:
        """Remove some files' imported vectors, and count them by name."""
        counts = {}
        for name in self.store.imported():
            for location, keys in self.store.parts(f"{IMPORTED}/{name}", ["file_id"]):
                kept = [file_id not in file_ids for file_id in keys["file_id"].to_pylist()]
                if not all(kept):
                    self.put_imported(name, read_part(location).filter(kept))
                    counts[name] = kept.count(False)
        return counts

    def drop_labels(self, video_ids: Collection[str]) -> dict[str, list[str]]:
        """Remove what label files said of some videos. Returns the videos that each table had rows of."""
        dropped = {}
        for name, schema in SCHEMAS.items() if video_ids else ():
            if "file_id" not in schema.names:
                labelled = self.store.table(name, ["video_id"])["video_id"].unique().to_pylist()
                if doomed := [video_id for video_id in labelled if video_id in video_ids]:
                    self._rewrite(name, ["video_id"], lambda video_id: video_id in video_ids)
                    dropped[name] = doomed
        return dropped

    def drop_videos(self, file_ids: Collection[str]) -> None:
        """Remove some files' rows from `videos`."""
        self._rewrite(VIDEOS, ["file_id"], lambda file_id: file_id in file_ids)

    def drop_unanswered(self, name: str, file_ids: Collection[str]) -> None:
        """Remove the refusals and failures among some files' rows in a table of features."""

        def doomed(file_id: str, status: str) -> bool:
            return status in (REFUSED, FAILED) and file_id in file_ids

        if "status" in self.store.schemas[name].names:
            self._rewrite(name, ["file_id", "status"], doomed)

    def drop_clips(self, clips: Mapping[str, int]) -> None:
        """Remove what was computed for some clips. Each file's are the set bits of its number.

        Imported vectors stay, since they cannot be made again.
        """

        def doomed(file_id: str, number: int) -> bool:
            return bool(clips.get(file_id, 0) >> number & 1)

        self._rewrite(LABELS, ["file_id", "clip_number"], doomed)
        for name, feature in self.store.variants.items():
            if steps := steps_of(feature):
                self._drop_steps(name, steps, clips)
            else:
                self._rewrite(name, ["file_id", "clip_number"], doomed)
        self._rewrite(CLIPS, ["file_id", "clip_number"], doomed)
        for file_id, number, window in self.store.images():
            if doomed(file_id, number):
                with _writing(self.store.location):
                    storage.delete(self.store.image_location(file_id, number, window))

    def _drop_steps(self, name: str, steps: Steps, clips: Mapping[str, int]) -> None:
        """Remove the frames of these files that no remaining clip holds."""
        kept = {
            (clip["file_id"], step)
            for clip, numbers in self.store.clip_steps(steps)
            if clip["file_id"] in clips and not clips[clip["file_id"]] >> clip["clip_number"] & 1
            for step in numbers
        }
        self._rewrite(name, ["file_id", "step"], lambda *key: key[0] in clips and key not in kept)

    def move_videos(self, files: Iterable[InputFile]) -> None:
        """Record where files are now, and when they were last modified."""
        places = {file.file_id: {"source": file.source, "fingerprint": file.fingerprint} for file in files}
        for location, keys in self.store.parts(VIDEOS, ["file_id"]):
            if any(file_id in places for file_id in keys["file_id"].to_pylist()):
                moved = [row | places.get(row["file_id"], {}) for row in read_part(location).to_pylist()]
                self._put_table(location, pa.Table.from_pylist(moved, SCHEMAS[VIDEOS]))

    def _rewrite(self, name: str, keys: Sequence[str], doomed: Callable[..., bool]) -> None:
        # An emptied part stays, since a reader that has listed it would fail if it vanished.
        for location, part in self.store.parts(name, keys):
            keep = pa.array([not doomed(*key) for key in tuples_of(part)], pa.bool_())
            if keep.false_count:
                with self._replacing(location, read_schema(location), self.store.variants.get(name)) as draft:
                    draft.write_kept(location, keep)

    def _start(self, new: bool) -> None:
        """Lay out what a store lacks. An empty part gives each table its schema from the start."""
        if new:
            self._put(f"{self.store.location}/{CARD}", json.dumps(self.store.card, indent=2).encode() + b"\n")
        for name, schema in self.store.schemas.items():
            if not storage.stat(location := f"{self.store.location}/{name}/{_FIRST_PART}"):
                self._put_table(location, schema.empty_table())
        self._add_fingerprint_column()

    def _add_fingerprint_column(self) -> None:
        """Give an older store's `clips` the column that it lacks, so that all parts have one schema."""
        first = f"{self.store.location}/{CLIPS}/{_FIRST_PART}"
        if FINGERPRINT in read_part(first).column_names:
            return
        locations = [location for location, _ in self.store.parts(CLIPS, []) if location != first]
        # The first part is last, since it says that the others are done.
        for location in [*locations, first]:
            parts = [SCHEMAS[CLIPS].empty_table(), read_part(location)]
            self._put_table(location, pa.concat_tables(parts, promote_options="default"))

    def _put_table(self, location: str, table: pa.Table) -> None:
        with self._replacing(location, table.schema) as draft:
            draft.write_table(table)

    @contextmanager
    def _replacing(self, location: str, schema: pa.Schema, feature: Feature | None = None) -> Iterator[Draft]:
        """Give a draft, and put it at a location if the block ends well."""
        with _writing(self.store.location), closing(Draft(self.store, schema, feature)) as draft:
            yield draft
            draft.finish()
            self._check_lock()
            draft.publish(location)

    def _put(self, location: str, data: bytes | memoryview) -> None:
        with _writing(self.store.location):
            self._check_lock()
            storage.put(location, data, staging=f"{self.store.location}/{STAGING}")


@contextmanager
def open_writer(location: str, card: Card, note: Callable[[str], None]) -> Iterator[Writer]:
    """Make or open a store as its only writer."""
    with ExitStack() as stack:
        with _writing(location):
            if read_card(location) is None:
                _refuse_occupied(location, storage.walk(location))
            check_lock = stack.enter_context(lock.hold(location, note))
            stored = read_card(location)
            if stored:
                check_compatible(location, stored, card)
            if not storage.is_remote(location):
                shutil.rmtree(f"{location}/{STAGING}", ignore_errors=True)
            writer = stack.enter_context(closing(Writer(Store(location, stored or card), check_lock)))
            writer._start(new=stored is None)
        yield writer


def _refuse_occupied(location: str, entries: Iterable[storage.Entry]) -> None:
    if storage.stat(location):
        raise UsageError(f"--out {location} is a file; name a folder")
    for entry in entries:
        if os.path.relpath(entry.location, location).split("/")[0] not in (lock.LOCK, STAGING, CARD):
            raise UsageError(
                f"--out {location} holds other files and is not a store; name a new or empty folder"
            )


@contextmanager
def _writing(store: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClipgistError(
            f"cannot write to {store}: {strerror(error)}. What is stored is intact: "
            "mend that, and run the same command again to go on"
        ) from error
