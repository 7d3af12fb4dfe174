"""Parts are written and read a row group at a time, and those of grids are joined from workers' pages."""

import io
import threading

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipgist import ClipgistError, open_store, storage
from clipgist.extraction.spec import Clip
from clipgist.features.frames import Frames
from clipgist.features.gist import Gist
from clipgist.settings.extract import ExtractSettings
from clipgist.store import commits, splicing, thrift
from clipgist.store.card import card_for
from clipgist.store.commits import CommitSchedule
from clipgist.store.grids import stored_grids
from clipgist.store.writer import ALL_CLIPS, open_writer
from clipgist.video.spans import Span
from tests.stores import disk_full_after, rows
from tools.made_up_run import MadeUpRun

FRAMES = Frames("model", None, 2)
GRID = FRAMES.schema().field("features")
CARD = card_for(ExtractSettings(sources="-", out="-"))


def grid(number, position):
    return np.random.default_rng([number, position]).random(GRID.type.list_size).astype(np.float16)


def add_clip(writer, number):
    """Adds the grids of a clip as a worker sends them. Clips 0 to 3 are of file `a`, and the rest of `b`."""
    file_id = "ab"[number > 3]
    keys = {"video_id": file_id, "file_id": file_id, "clip_id": str(number), "clip_number": number}
    frames = [keys | {"position": position, "features": grid(number, position)} for position in (1, 0)]
    clip = splicing.with_pages(Clip(file_id, number, Span(0, 1), 1, None, rows={"f": frames}), {"f": FRAMES})
    assert all(isinstance(row["features"], splicing.Pages) for row in clip.rows["f"])
    writer.add("frames", clip.rows["f"])


def assert_grids(store, numbers):
    found = dict(stored_grids(open_store(store), "frames", [str(number) for number in range(9)]))
    assert list(found) == [str(number) for number in numbers]
    for clip_id, grids in found.items():
        np.testing.assert_array_equal(grids.reshape(2, -1), [grid(int(clip_id), place) for place in (0, 1)])


@pytest.fixture
def three_clips_a_group(monkeypatch):
    monkeypatch.setattr(commits, "_ROWS_A_GROUP", 5)


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.integers(1, 4), max_size=17),
    st.sampled_from([1, 7, 5000]),
    st.sampled_from([pa.float16(), pa.float32()]),
    st.integers(0, 99),
)
def test_a_spliced_file_reads_as_one_that_pyarrow_wrote(group_sizes, size, value_type, seed):
    random = np.random.default_rng(seed)
    schema = pa.schema({"id": pa.string(), "time": pa.float64(), "features": pa.list_(value_type, size)})
    writer = splicing.SplicingWriter(file := io.BytesIO(), schema)
    expected = []
    for count in group_sizes:
        vectors = random.choice([0, 1.5, -3, 65504], (count, size)).astype(value_type.to_pandas_dtype())
        group = [
            {"id": f"é{random.integers(3)}", "time": random.random(), "features": one} for one in vectors
        ]
        expected += group
        first = group[0] | {"features": splicing.encode_pages(vectors[0], schema.field("features"))}
        writer.write_rows([first, *group[1:]])
    writer.close()
    spliced = pq.ParquetFile(file)
    assert spliced.read().equals(pa.Table.from_pylist(expected, schema))
    assert (spliced.metadata.num_rows, spliced.num_row_groups) == (len(expected), len(group_sizes))


@pytest.mark.parametrize("groups", [1, 14, 15, 16])
def test_a_footer_is_written_back_byte_for_byte(groups):
    table = pa.table({"a": [-1.5, None] * groups, "b": ["x", "é" * 200] * groups, "c": [[True], []] * groups})
    sorting = [pq.SortingColumn(0, descending=True)]
    pq.write_table(
        table, file := io.BytesIO(), row_group_size=2, write_page_index=True, sorting_columns=sorting
    )
    footer = file.getvalue()[-8 - pq.read_metadata(file).serialized_size : -8]
    assert thrift.dumps(thrift.loads(footer)) == footer


def test_grids_are_read_by_the_documented_recipes(tmp_path, three_clips_a_group):
    with open_writer(str(tmp_path), CARD, print) as writer:
        writer.put_variant("frames", FRAMES)
        for number in range(7):
            add_clip(writer, number)
        assert rows(tmp_path, "frames", "clip_id") == []
        writer.commit()
    parts = [pq.ParquetFile(path) for path in sorted(tmp_path.glob("frames/*"))]
    assert parts[0].schema_arrow == parts[1].schema_arrow
    assert (len(parts), parts[1].num_row_groups) == (2, 3)
    assert [len(rows) for _, rows in writer.store.parts("frames", ["features"])] == [0, 6, 6, 2]
    assert_grids(tmp_path, range(7))
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "frames")["features"][13], grid(6, 0))
    query = f"select features from '{tmp_path}/frames/*.parquet' where clip_id = '4' and position = 1"
    np.testing.assert_array_equal(duckdb.sql(query).fetchall(), [[grid(4, 1)]])


@pytest.mark.parametrize("written_by", ["splicing", "pyarrow"])
def test_removing_clips_keeps_the_others_grids(tmp_path, three_clips_a_group, written_by):
    with open_writer(str(tmp_path), CARD, print) as writer:
        writer.put_variant("frames", FRAMES)
        for number in range(9):
            add_clip(writer, number)
        writer.commit()
        if written_by == "pyarrow":
            part = max(tmp_path.glob("frames/*"))
            pq.write_table(pq.read_table(part), part, row_group_size=6, write_page_index=True)
        writer.drop_clips({"a": ALL_CLIPS})
        assert_grids(tmp_path, range(4, 9))
        writer.drop_clips({"b": ALL_CLIPS})
    assert (rows(tmp_path, "frames", "clip_id"), list(tmp_path.glob("_staging/*"))) == ([], [])


def test_a_part_goes_to_a_bucket_in_pieces(bucket, three_clips_a_group, monkeypatch):
    monkeypatch.setattr(storage, "_FLUSH_BYTES", 1 << 19)
    with open_writer(store := f"{bucket}/large-parts", CARD, print) as writer:
        writer.put_variant("frames", FRAMES)
        for number in range(9):
            add_clip(writer, number)
        writer.commit()
        assert_grids(store, range(9))
        assert sum(len(rows) for _, rows in writer.store.parts("frames", ["features"])) == 18
        writer.drop_clips({"a": ALL_CLIPS})
    assert_grids(store, range(4, 9))


def test_rows_that_were_never_committed_leave_nothing(tmp_path, three_clips_a_group):
    with open_writer(str(tmp_path), CARD, print) as writer:
        writer.put_variant("frames", FRAMES)
        for number in range(4):
            add_clip(writer, number)
    assert (rows(tmp_path, "frames", "clip_id"), list(tmp_path.glob("_staging/*"))) == ([], [])


def test_nothing_is_published_after_a_commit_that_failed_in_the_background(tmp_path):
    with open_writer(str(tmp_path), CARD, print) as writer:
        with disk_full_after(0):
            writer.commit({"clips": [{"clip_id": "a"}]}, wait=False)
            with pytest.raises(ClipgistError, match="No space left"):
                writer.wait()
        with pytest.raises(ClipgistError, match="No space left"):
            writer.commit({"videos": [{"file_id": "a"}]})
    assert rows(tmp_path, "videos", "file_id") == rows(tmp_path, "clips", "clip_id") == []


def test_rows_are_taken_while_a_commit_is_published(tmp_path, monkeypatch):
    with open_writer(str(tmp_path), CARD, print) as writer:
        released, put_draft = threading.Event(), storage.put_draft
        monkeypatch.setattr(storage, "put_draft", lambda *given: released.wait(60) and put_draft(*given))
        writer.commit({"clips": [{"clip_id": "a"}]}, wait=False)
        writer.add("clips", [{"clip_id": "b"}])
        assert rows(tmp_path, "clips", "clip_id") == []
        released.set()
        writer.commit(wait=False)
    assert rows(tmp_path, "clips", "clip_id") == [("a",), ("b",)]


def test_a_kill_loses_at_most_two_minutes_or_a_gigabyte():
    now = 0
    schedule = CommitSchedule(lambda: now)
    commit_times = []
    while now < 3600:
        now += 1
        commit_times += [now] if schedule.take_turn(0) else []
    assert (commit_times[:3], max(np.diff(commit_times))) == ([2, 4, 6], 120)
    assert len(commit_times) < 50
    assert schedule.take_turn(1 << 30)


def test_a_fast_run_makes_one_part_however_many_rows_it_has(tmp_path):
    MadeUpRun(Gist(), [400, 400], rate=1e6, windows="1,10,full").write(tmp_path)
    store = open_store(tmp_path)
    assert (len(store.part_locations("gist")), len(store.part_locations("clips"))) == (2, 2)
    assert store.gist("10")["clip_id"].equals(store.clips()["clip_id"])
    assert store.windows() == {"1": 800, "10": 800, "full": 800}
