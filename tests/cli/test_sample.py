import numpy as np
import pandas as pd
import pytest

from clipgist.labels.files import read_labels
from clipgist.synthetic import samples
from tools.processes import invoke


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(samples, "_SECONDS", 1)
    monkeypatch.setattr(samples, "_SLIDE_SECONDS", 1)


def files(folder):
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*.*")}


def test_a_sample_is_drawn_once_and_never_over_other_files(tmp_path):
    assert invoke("sample", "video", "--out", tmp_path).exit_code == 0
    drawn = files(tmp_path)
    assert drawn.keys() == {"ABOUT.txt", "slides.mp4"}
    again = invoke("sample", "video", "--out", tmp_path)
    assert (again.exit_code, "already holds" in again.stdout) == (0, True)
    other = invoke("sample", "replays", "--out", tmp_path)
    assert (other.exit_code, "holds other files" in other.stderr) == (2, True)
    assert files(tmp_path) == drawn


def test_a_run_that_fails_leaves_the_folder_empty(tmp_path, monkeypatch):
    def fill_the_disk(path, *_, **__):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(samples, "write_video", fill_the_disk)
    result = invoke("sample", "video", "--out", tmp_path)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "space left" in result.stderr


def test_the_audience_has_a_falling_export_for_each_video_but_the_new_one(tmp_path):
    assert invoke("sample", "audience", "--out", tmp_path / "new/folder").exit_code == 0
    folder = tmp_path / "new/folder"
    names = [f"walk-{number}" for number in range(1, 7)]
    videos, exports = ({form.format(name) for name in names} for form in ("videos/{}.mp4", "exports/{}.csv"))
    assert files(folder).keys() == {"ABOUT.txt", "new-walk.mp4", *videos, *exports}
    for export in exports:
        position, retention = pd.read_csv(folder / export).to_numpy().T
        assert np.corrcoef(position, retention)[0, 1] < -0.7


def test_the_replays_are_marked_as_invented(tmp_path):
    assert invoke("sample", "replays", "--out", tmp_path).exit_code == 0
    curves = [read_labels(str(path.with_suffix(".info.json")))[0] for path in tmp_path.glob("videos/*.mp4")]
    assert [curve.invented for curve in curves] == [True] * 6
