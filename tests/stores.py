"""Reading a store as its users do, without clipgist."""

from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

from clipgist import storage
from tests.references import cosine


def rows(store, table, *columns):
    """The named columns of a table, as sorted tuples."""
    return sorted(
        tuple(row.values()) for row in pq.read_table(store / table, columns=list(columns)).to_pylist()
    )


def vectors(store):
    """{(clip_id, window): features}, having checked that no key comes twice."""
    has_table = "://" in str(store) or Path(store, "gist").is_dir()
    found = rows(store, "gist", "clip_id", "window", "features") if has_table else []
    keyed = {(clip_id, window): np.array(features) for clip_id, window, features in found}
    assert len(keyed) == len(found)
    return keyed


def assert_same(store, expected):
    """Identical keys and facts, and features at cosine 0.9995 or more."""
    ours, theirs = vectors(store), vectors(expected)
    assert ours.keys() == theirs.keys()
    assert min(cosine(ours[key], theirs[key]) for key in ours) >= 0.9995
    for table, columns in (
        ("clips", ("clip_id", "video_id", "start_s", "end_s", "frame_count", "scene_cut", "dark", "covered")),
        ("videos", ("video_id", "status", "reason", "duration_s")),
    ):
        assert rows(store, table, *columns) == rows(expected, table, *columns)


@contextmanager
def disk_full_after(writes):
    """Lets this many files be put in place, and refuses the rest."""
    made = count()

    def limited(put):
        def put_until_full(*arguments, **options):
            if next(made) >= writes:
                raise OSError(28, "No space left on device")
            put(*arguments, **options)

        return put_until_full

    with patch.multiple(storage, put=limited(storage.put), put_draft=limited(storage.put_draft)):
        yield


def snapshot(store):
    """Each file of a store, with its time of last change."""
    return {path: path.stat().st_mtime_ns for path in store.rglob("*") if path.is_file()}
