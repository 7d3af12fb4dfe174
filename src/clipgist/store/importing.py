"""Imports a user's vectors into a store, where they can be used like its features."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.extraction.spec import CLIPS
from clipgist.in_memory import is_table
from clipgist.messages import abbreviate_list, plural
from clipgist.progress import Progress
from clipgist.results import ShortRepr
from clipgist.settings.base import PathLike, TableLike
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import CARD, card_for, clip_differences
from clipgist.store.pooling import Pairs, Timed, by_clip_id
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS, IMPORTED
from clipgist.store.vector_files import GivenVectors, read_vector_array, read_vector_file, read_vector_table
from clipgist.store.vectors import Matrix
from clipgist.store.without_footage import add_videos, clips_of, has_footage
from clipgist.store.writer import open_writer

MAX_SIZE = 8192
_BASELINES = ("position", "mean")


@dataclass(frozen=True, repr=False)
class ImportSummary(ShortRepr):
    """Says how many clips were given a vector, and which rows could not be used."""

    name: str
    size: int
    """The number of values in a vector."""
    clips: int
    clips_without: int
    """Stored clips for which the file has no vector."""
    unmatched: list[str]
    """Rows that match no stored clip."""
    pooled: bool = False
    """Whether the rows were of moments, so that each clip has the mean of those in it."""
    new_videos: int = 0
    """How many videos were added that have no footage."""


def import_vectors(
    store: PathLike,
    file: TableLike | ArrayLike,
    *,
    name: str,
    clip_ids: Iterable[str] | None = None,
    clip_seconds: float | None = None,
    stride_seconds: float | None = None,
) -> ImportSummary:
    """Add vectors to a store as the features `name`, in place of any that it has under that name.

    If there is no store yet, one is made from the vectors alone, without any video file.

    Args:
        store: The store's folder or prefix.
        file: An .npz, Parquet or CSV file, a DataFrame or an Arrow table. A row is a clip's, keyed by
            `clip_id` or by `video_id` and `start_s`, or a moment's, keyed by `video_id` and `time_s`. A clip
            gets the mean of the moments in it. It may also be an array of shape (clips, dimensions).
        name: What `features=` is to call the vectors.
        clip_ids: The clip of each row of an array. By default, its rows are those of `store.clips()`.
        clip_seconds: The length of a new store's clips. By default it is 10, as for `extract`.
        stride_seconds: The time between the starts of a new store's clips. By default it is 5.

    Raises:
        UsageError: The vectors cannot be read, are not finite, or match no clip. Nothing is changed.
    """
    opened, is_new = _open_or_plan(store, clip_seconds=clip_seconds, stride_seconds=stride_seconds)
    reserved = [*opened.variants, *_BASELINES]
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) or name in reserved:
        raise UsageError(
            f"--name {name!r} must be up to 40 lower-case letters, digits, - and _, "
            f"and none of {', '.join(reserved)}"
        )
    given = _read(file, clip_ids, opened)
    with ExitStack() as stack:
        # A new store is not made until its vectors are known to be good.
        writer = (
            None
            if is_new
            else stack.enter_context(open_writer(opened.location, opened.card, Progress().note))
        )
        plan = _plan(given, opened, is_new=is_new)
        table = _vectors_of_clips(given, plan)
        writer = writer or stack.enter_context(open_writer(opened.location, opened.card, Progress().note))
        if plan.new_durations:
            add_videos(writer, plan.new_durations, plan.new_clips)
        writer.replace(f"{IMPORTED}/{name}", table)
    unused = np.setdiff1d(np.arange(plan.row_count), plan.pairs.rows)
    return ImportSummary(
        name,
        size=table["features"].type.list_size,
        clips=len(table),
        clips_without=len(plan.clips) - len(table),
        unmatched=list(map(plan.row_name, unused.tolist())),
        pooled=plan.is_pooled,
        new_videos=len(plan.new_durations),
    )


@dataclass(frozen=True)
class _Plan:
    """Says which rows go to which clips, and which videos the store must gain for that."""

    clips: pa.Table
    """All the store's clips, with the new ones."""
    pairs: Pairs
    row_count: int
    row_name: Callable[[int], str]
    is_pooled: bool
    new_durations: dict[str, float]
    new_clips: pa.Table


def _open_or_plan(store: PathLike, **clip_settings: float | None) -> tuple[Store, bool]:
    """Return a store, and whether it is yet to be made."""
    location = storage.absolute(os.fspath(store))
    if not storage.stat(f"{location}/{CARD}"):
        return Store(
            location, card_for(ExtractSettings.load(None, sources="-", out="-", **clip_settings))
        ), True
    opened = open_store(store)
    wanted = {setting: value for setting, value in clip_settings.items() if value is not None}
    if differences := clip_differences(opened.card, wanted):
        raise UsageError(
            f"{store} was made with {'; '.join(differences)}. Leave that out, or name a new store"
        )
    return opened, False


def _read(file: TableLike | ArrayLike, clip_ids: Iterable[str] | None, store: Store) -> GivenVectors:
    if clip_ids is not None and (isinstance(file, str | os.PathLike) or is_table(file)):
        raise UsageError("clip_ids is for an array; a file or a table names its clips in a column")
    if isinstance(file, str | os.PathLike):
        return read_vector_file(file)
    if is_table(file):
        return read_vector_table(file)
    source = "<vectors array>"
    matrix = read_vector_array(file, source)
    if clip_ids is None:
        ids = open_store(store.location).table(CLIPS, ["clip_id"])["clip_id"].to_pylist()
        expected = f"the store has {plural(len(ids), 'clip')}; give clip_ids to say which clip each row is of"
    else:
        ids = list(map(str, clip_ids))
        expected = f"clip_ids has {len(ids):,}"
    if len(ids) != len(matrix):
        raise UsageError(f"{source} has {plural(len(matrix), 'row')}, and {expected}")
    return GivenVectors(source, {"clip_id": ids}, [matrix])


def _plan(given: GivenVectors, store: Store, *, is_new: bool) -> _Plan:
    """Pair rows with clips. A store without footage gains each video that the rows name and it lacks."""
    settings = store.card["clips"]
    clips = store.table(CLIPS, CLIP_COLUMNS)
    if "clip_id" in given.keys and not (is_new and given.keys.keys() >= {"video_id", "start_s"}):
        if is_new:
            raise UsageError(
                f"{store.location} is not a store. To make one from vectors alone, give each row's video_id "
                "and time_s in place of clip_id"
            )
        ids = list(map(str, given.keys["clip_id"]))
        return _Plan(clips, by_clip_id(ids, clips), len(ids), ids.__getitem__, False, {}, clips[:0])
    timed = Timed(given)
    is_extracted = has_footage(store)
    stored = set(clips["video_id"].to_pylist())
    durations = {} if is_extracted else {v: timed.duration(v) for v in timed.by_video if v not in stored}
    new_clips = clips_of(durations, settings, given.source)
    clips = pa.concat_tables([clips, new_clips.select(CLIP_COLUMNS)])
    is_pooled = not timed.are_clips(settings, has_footage=is_extracted)
    pairs = timed.within(clips) if is_pooled else timed.starting(clips)
    return _Plan(clips, pairs, len(timed.times), timed.name, is_pooled, durations, new_clips)


def _vectors_of_clips(given: GivenVectors, plan: _Plan) -> pa.Table:
    """Return the table of the clips that take any row, each with the mean of its rows."""
    taken, places, counts = np.unique(plan.pairs.clips, return_inverse=True, return_counts=True)
    weights = sparse.csc_array(
        (1 / counts[places], (places, plan.pairs.rows)), (len(taken), plan.row_count), np.float32
    )
    means: Matrix | None = None
    first = 0
    for batch in given.batches:
        _check(given.source, batch, first, plan)
        if means is None:
            means = np.zeros((len(taken), batch.shape[1]), np.float32)
        part = weights[:, first : first + len(batch)].tocsr()
        touched = np.flatnonzero(np.diff(part.indptr))
        means[touched] += part[touched] @ batch
        first += len(batch)
    if means is None or not len(taken):
        names = [plan.row_name(row) for row in range(plan.row_count)]
        raise UsageError(
            f"no row of {given.source} matches a clip. It has {abbreviate_list(names, 2) or 'none'}; "
            f"the store, {abbreviate_list(plan.clips['clip_id'].to_pylist(), 2) or 'none'}"
        )
    if not plan.is_pooled and counts.max() > 1:
        repeated = plan.clips["clip_id"][int(taken[counts.argmax()])]
        raise UsageError(f"{given.source} has more than one row for {repeated}")
    features = pa.FixedSizeListArray.from_arrays(means.ravel(), means.shape[1])
    return plan.clips.take(taken).append_column("features", features)


def _check(source: str, batch: Matrix, first_row: int, plan: _Plan) -> None:
    """Raise UsageError unless a run of vectors is of a usable size, and finite."""
    if not 0 < batch.shape[1] <= MAX_SIZE:
        raise UsageError(f"{source} has vectors of {batch.shape[1]:,} values; the limit is 1 to {MAX_SIZE:,}")
    if bad := [
        plan.row_name(first_row + row) for row in np.flatnonzero(~np.isfinite(batch).all(axis=1)).tolist()
    ]:
        raise UsageError(
            f"{source} has missing or infinite values for {abbreviate_list(bad)}; leave those rows out"
        )
