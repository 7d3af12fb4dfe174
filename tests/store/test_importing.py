import numpy as np
import pandas as pd
import pytest

from clipgist import UsageError, import_vectors, open_store
from clipgist.store.vectors import Vectors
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
