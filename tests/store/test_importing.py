import numpy as np
import pandas as pd
import pytest

from clipgist import UsageError, import_vectors, open_store, remove
from clipgist.store import vector_files
from clipgist.store.vectors import Vectors
from tests.stores import rows
from tools.processes import invoke
from tools.synthetic import info, write_store

IDS, VALUES = ["b@5.000", "a@0.000", "c@0.000"], np.array([[1.5, -2], [3, 4], [5, 6]])


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "store", [info(name, 15, [0, 1]) for name in "ab"], signal=0)


@pytest.mark.parametrize("form", ["npz", "lists.parquet", "wide.parquet", "ids.csv", "times.csv"])
def test_every_form_gives_the_same_vectors(tmp_path, store, form):
    path, wide = tmp_path / f"v.{form}", pd.DataFrame(VALUES, columns=["x", "y"])
    writers = {
        "npz": lambda: np.savez(path, clip_id=IDS, features=VALUES),
        "lists.parquet": lambda: pd.DataFrame({"clip_id": IDS, "features": list(VALUES)}).to_parquet(path),
        "wide.parquet": lambda: wide.assign(
            video_id=list("bac"), start_s=[5.01, 0, 0], weighted=2
        ).to_parquet(path),
        "ids.csv": lambda: (
            wide[["y", "x"]].assign(clip_id=IDS, heat=1).to_csv(path, index_label="Unnamed: 0")
        ),
        "times.csv": lambda: path.write_text("Video ID;Start;x;y\nb;0:05;1,5;-2\na;0;3;4\nc;0;5;6\n"),
    }
    writers[form]()
    result = invoke("import", store, path, "--name", "mine")
    assert "2 values for 2 clips" in result.stdout
    assert "1 row that match no clip: c" in result.stdout
    vectors = Vectors(open_store(store))
    assert vectors.main == ["gist:full", "mine"]
    np.testing.assert_array_equal(vectors.matrix("mine", IDS[:2]), VALUES[:2])


@pytest.mark.parametrize(
    ("arrays", "name", "message"),
    [
        ({"clip_id": IDS, "features": VALUES}, "../up", "--name"),
        ({"clip_id": IDS, "features": VALUES}, "gist", "--name"),
        ({"clip_id": IDS, "features": VALUES * np.nan}, "v", "missing or infinite values for b@5.000"),
        ({"clip_id": IDS, "features": VALUES.astype(object)}, "v", "needs `features`"),
        ({"clip_id": IDS, "features": VALUES[:2]}, "v", "not one row for each clip"),
        ({"clip_id": IDS[:1] * 3, "features": VALUES}, "v", "more than one row for b@5.000"),
        ({"clip_id": list("xyz"), "features": VALUES}, "v", "no row of .* matches a clip"),
        ({"features": VALUES}, "v", "needs clip_id, or video_id and start_s"),
    ],
)
def test_what_cannot_be_imported_is_refused(tmp_path, store, arrays, name, message):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        import_vectors(store, tmp_path / "v.npz", name=name)
    assert open_store(store).imported() == []


def moments(step, seconds=20, key="time_s", videos="ab"):
    """Rows whose one feature is their time."""
    times = np.arange(0, seconds, step, dtype=float)
    return pd.concat([pd.DataFrame({"video_id": video, key: times, "x": times}) for video in videos])


def imported(store, video="a"):
    clips = open_store(store).clips().to_pandas().query("video_id == @video")
    return Vectors(open_store(store)).matrix("x", clips.clip_id)[:, 0].tolist()


@pytest.mark.parametrize("form", ["parquet", "csv", "npz"])
@pytest.mark.parametrize("key", ["time_s", "start_s"])
def test_a_store_is_made_from_vectors_alone(tmp_path, monkeypatch, form, key):
    monkeypatch.setattr(vector_files, "_BATCH_ROWS", 7)
    table, path = moments(1, key=key).sample(frac=1, random_state=0), tmp_path / f"v.{form}"
    if form == "npz":
        np.savez(path, video_id=list(table.video_id), features=table[["x"]], **{key: table[key]})
    else:
        getattr(table, f"to_{form}")(path, index=False)
    result = invoke("import", tmp_path / "new", path, "--name", "x")
    assert "2 videos without footage" in result.stdout
    assert imported(tmp_path / "new") == pytest.approx([4.5, 9.5, 14.5])
    assert rows(tmp_path / "new", "videos", "video_id", "duration_s") == [("a", 20), ("b", 20)]


@pytest.mark.parametrize(
    ("step", "clip", "expected"),
    [(0.5, 10, [4.75, 14.75]), (4, 10, [4, 14]), (8, 4, [0, 8, 8, 16, 16, 16]), (1, 60, [9.5])],
)
def test_a_clip_has_the_mean_of_its_moments_or_else_the_nearest(tmp_path, step, clip, expected):
    import_vectors(tmp_path / "new", moments(step), name="x", clip_seconds=clip, stride_seconds=clip)
    assert imported(tmp_path / "new") == pytest.approx(expected)


def test_moments_are_pooled_to_extracted_clips_and_add_no_video_there(store):
    summary = import_vectors(store, moments(1, 15, videos="ac"), name="x")
    assert (summary.clips, summary.clips_without, summary.new_videos, len(summary.unmatched)) == (2, 2, 0, 15)
    assert imported(store) == pytest.approx([4.5, 9.5])


def test_a_store_without_footage_grows_and_shrinks(tmp_path):
    import_vectors(store := tmp_path / "new", moments(1), name="x", clip_seconds=4, stride_seconds=4)
    assert import_vectors(store, moments(2, videos="abc"), name="x").new_videos == 1
    assert imported(store, "c") == pytest.approx([1, 5, 9, 13, 17])
    with pytest.raises(UsageError, match="was made with --clip-seconds 4, not 2"):
        import_vectors(store, moments(1), name="x", clip_seconds=2)
    assert remove(store, "a").imported == {"x": 5}
    assert "2 ok" in invoke("status", store).stdout


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (moments(1).assign(x=np.nan), "missing or infinite values for a at 0 s"),
        (moments(1, videos="aa"), "more than one row for a at 0 s"),
        (moments(1).assign(time_s=-1), "time_s of a must be a number of seconds"),
        (moments(20), "makes a 0 s long"),
        (pd.DataFrame({"clip_id": IDS, "x": 1}), "is not a store. To make one"),
    ],
)
def test_bad_vectors_make_no_store(tmp_path, table, message):
    with pytest.raises(UsageError, match=message):
        import_vectors(tmp_path / "new", table, name="x")
    assert not (tmp_path / "new").exists()
